"""Stencils that are mirror-symmetric along each axis, on rings of flat planes.

A ring is (planes, fields, sites) of int16. Its last plane stays zero, and stands for those beyond
the image; plane z is at z modulo the others. A plane has a margin of zeros before and after, and
at least REACH zeros after each row. Weights are (dz, dy, dx) for offsets from 0, and each applies
to all the mirror images of its offset.
"""

import numpy as np

from smapdask.kernels.jit import bare_kernel, inlined
from smapdask.kernels.lanes import LANES, Lanes, filled, high, load, spread, store

REACH = 3
SIZES = {1: 2, 2: 5, 3: 14}  # for each reach, the squared length of the longest offset
NEAR, MIDDLE, FAR = SIZES.values()
STRIP = 2048
COLUMN = STRIP + 2 * LANES
LARGEST_FIELD = 8191  # four of them add up within int16

OFFSETS = np.indices((REACH + 1,) * 3)
IMAGES = 2 ** (OFFSETS > 0).sum(axis=0)
LENGTHS = (OFFSETS**2).sum(axis=0)
# Products round down. Every second one is negated twice, so that the roundings cancel.
SIGNS = (-1) ** (OFFSETS[0] + OFFSETS[1])

Places = tuple[int, int, int, int, int, int, int]


def quantised(weights: np.ndarray, largest_field: float) -> tuple[np.ndarray, float, float]:
    """Weights whose sum cannot overflow, what one unit of that sum is worth, and its bound."""
    weights = np.pad(weights, (0, REACH + 1 - len(weights)))
    bound = max(np.abs(weights * IMAGES).sum() * largest_field, 1e-9)
    scale = min(32000 / bound, 0.49 / max(np.abs(weights).max(), 1e-9))
    return (weights * SIGNS * scale * 65536).reshape(-1), 1 / scale, bound


@inlined
def place_of(ring: np.ndarray, z: int, depth: int, field: int) -> int:
    """The flat index of a field's first site."""
    planes, fields, sites = ring.shape
    return ((z % (planes - 1) if 0 <= z < depth else planes - 1) * fields + field) * sites


@inlined
def places_around(ring: np.ndarray, z: int, depth: int, field: int) -> Places:
    return (
        place_of(ring, z - 3, depth, field),
        place_of(ring, z - 2, depth, field),
        place_of(ring, z - 1, depth, field),
        place_of(ring, z, depth, field),
        place_of(ring, z + 1, depth, field),
        place_of(ring, z + 2, depth, field),
        place_of(ring, z + 3, depth, field),
    )


@inlined
def _folded(ring: np.ndarray, places: Places, site: int, pitch: int, dz: int, dy: int) -> Lanes:
    """The sum of the mirror images of the offset (dz, dy, 0)."""
    low, top, rows = places[REACH - dz] + site, places[REACH + dz] + site, dy * pitch
    total = load(ring, low - rows)
    if dy:
        total = total + load(ring, low + rows)
    if dz:
        total = total + load(ring, top - rows)
    if dz and dy:
        total = total + load(ring, top + rows)
    return total


@inlined
def _term(
    total: Lanes, fold: Lanes, weights: np.ndarray, size: int, dz: int, dy: int, dx: int
) -> Lanes:
    if dz * dz + dy * dy + dx * dx > size:
        return total
    product = high(fold, spread(weights, (dz * 4 + dy) * 4 + dx))
    return total - product if (dz + dy) & 1 else total + product


@inlined
def _add_row(
    sums: tuple[Lanes, ...], fold: Lanes, weights: np.ndarray, size: int, dz: int, dy: int
) -> tuple[Lanes, ...]:
    return (
        _term(sums[0], fold, weights, size, dz, dy, 0),
        _term(sums[1], fold, weights, size, dz, dy, 1),
        _term(sums[2], fold, weights, size, dz, dy, 2),
        _term(sums[3], fold, weights, size, dz, dy, 3),
    )


@inlined
def _add_planes(
    sums: tuple[Lanes, ...],
    ring: np.ndarray,
    places: Places,
    site: int,
    pitch: int,
    weights: np.ndarray,
    size: int,
    dz: int,
) -> tuple[Lanes, ...]:
    """Written out, so that every offset is a constant and the sums stay in registers."""
    sums = _add_row(sums, _folded(ring, places, site, pitch, dz, 0), weights, size, dz, 0)
    sums = _add_row(sums, _folded(ring, places, site, pitch, dz, 1), weights, size, dz, 1)
    sums = _add_row(sums, _folded(ring, places, site, pitch, dz, 2), weights, size, dz, 2)
    return _add_row(sums, _folded(ring, places, site, pitch, dz, 3), weights, size, dz, 3)


@inlined
def _apply(
    ring: np.ndarray,
    places: Places,
    first: int,
    count: int,
    pitch: int,
    weights: np.ndarray,
    size: int,
    columns: np.ndarray,
    result: np.ndarray,
) -> None:
    """On at most STRIP sites: along z and y into a row of `columns` for each dx, then along x."""
    zero = filled(0)
    # A whole vector more at each end, so that loads stay on cache lines.
    for i in range(0, count + 2 * LANES, LANES):
        site = first + i - LANES
        sums = _add_planes((zero, zero, zero, zero), ring, places, site, pitch, weights, size, 0)
        sums = _add_planes(sums, ring, places, site, pitch, weights, size, 1)
        sums = _add_planes(sums, ring, places, site, pitch, weights, size, 2)
        sums = _add_planes(sums, ring, places, site, pitch, weights, size, 3)
        for dx in range(REACH + 1):
            if dx * dx <= size:
                store(columns, dx * COLUMN + i, sums[dx])
    for i in range(0, count, LANES):
        total = load(columns, i + LANES)
        for dx in range(1, REACH + 1):
            centre = dx * COLUMN + i + LANES
            if dx * dx <= size:
                total = total + load(columns, centre - dx) + load(columns, centre + dx)
        store(result, i, total)


@bare_kernel
def apply_stencil(
    ring: np.ndarray,
    places: Places,
    first: int,
    count: int,
    pitch: int,
    weights: np.ndarray,
    reach: int,
    columns: np.ndarray,
    result: np.ndarray,
) -> None:
    if reach == 1:
        _apply(ring, places, first, count, pitch, weights, NEAR, columns, result)
    elif reach == 2:
        _apply(ring, places, first, count, pitch, weights, MIDDLE, columns, result)
    else:
        _apply(ring, places, first, count, pitch, weights, FAR, columns, result)


@bare_kernel
def add_orbits(
    ring: np.ndarray,
    depth: int,
    field: int,
    planes: np.ndarray,
    sites: np.ndarray,
    pitch: int,
    orbits: np.ndarray,
    unit: float,
    row: np.ndarray,
    sums: np.ndarray,
) -> None:
    """What each shared weight multiplies at a few sites, added to their rows of `sums`.

    `orbits` gives the column for each offset, or -1. `row` is room for one vector.
    """
    for i in range(sites.size):
        places = places_around(ring, planes[i], depth, field)
        for dz in range(len(orbits)):
            for dy in range(len(orbits)):
                if orbits[dz, dy, 0] >= 0:
                    fold = _folded(ring, places, sites[i] - REACH, pitch, dz, dy)
                    store(row, (dz * 4 + dy) * LANES, fold)
        for dz in range(len(orbits)):
            for dy in range(len(orbits)):
                centre = (dz * 4 + dy) * LANES + REACH
                for dx in range(len(orbits)):
                    column = orbits[dz, dy, dx]
                    if column >= 0:
                        total = row[np.uint64(centre - dx)] + row[np.uint64(centre + dx)] * (dx > 0)
                        sums[i, np.uint64(column)] += np.float32(total) * np.float32(unit)
