"""Stencils that are mirror-symmetric along each axis, on rings of flat planes.

A ring is (planes, fields, sites) of int16. Its last plane stays zero, and stands for those beyond
the image; plane z is at z modulo the others. A plane has a margin of zeros before and after, and
at least REACH zeros after each row. Weights are (dz, dy, dx) for offsets from 0, and each applies
to all the mirror images of its offset. Two planes are done at once, as they share most loads.
"""

from typing import Any

import numpy as np

from smapdask.kernels.jit import bare_kernel, inlined
from smapdask.kernels.lanes import (
    LANES,
    REGISTER,
    Address,
    Lanes,
    high,
    load,
    load_register,
    onwards,
    spread,
    store,
)

REACH = 3
SIZES = {1: 2, 2: 5, 3: 14}  # for each reach, the squared length of the longest offset
NEAR, MIDDLE, FAR = SIZES.values()
STRIP = 2048
COLUMN = STRIP + 2 * LANES  # a whole vector more at each end, so that loads stay on cache lines
COLUMNS = 2 * (REACH + 1)
LARGEST_FIELD = 8191  # four of them add up within int16

OFFSETS = np.indices((REACH + 1,) * 3)
IMAGES = 2 ** (OFFSETS > 0).sum(axis=0)
LENGTHS = (OFFSETS**2).sum(axis=0)
# Products round down. Every second one is negated twice, so that the roundings cancel.
SIGNS = (-1) ** (OFFSETS[0] + OFFSETS[1])

Planes = tuple[Address, ...]  # from z - 3 to z + 4
Sums = tuple[Lanes, ...]  # one for each dx


def quantised(weights: np.ndarray, largest_field: float) -> tuple[np.ndarray, float, float]:
    """Weights whose sum cannot overflow, what one unit of that sum is worth, and its bound."""
    weights = np.pad(weights, (0, REACH + 1 - len(weights)))
    bound = max(np.abs(weights * IMAGES).sum() * largest_field, 1e-9)
    scale = min(32000 / bound, 0.49 / max(np.abs(weights).max(), 1e-9))
    return (weights * SIGNS * scale * 65536).reshape(-1), 1 / scale, bound


@inlined
def _place_of(ring: np.ndarray, z: int, depth: int) -> int:
    planes, fields, sites = ring.shape
    return (z % (planes - 1) if 0 <= z < depth else planes - 1) * fields * sites


@inlined
def places_around(ring: np.ndarray, z: int, depth: int) -> tuple[int, ...]:
    """The flat indices of the planes that z and z + 1 reach."""
    return (
        _place_of(ring, z - 3, depth),
        _place_of(ring, z - 2, depth),
        _place_of(ring, z - 1, depth),
        _place_of(ring, z, depth),
        _place_of(ring, z + 1, depth),
        _place_of(ring, z + 2, depth),
        _place_of(ring, z + 3, depth),
        _place_of(ring, z + 4, depth),
    )


@inlined
def _planes(field: Address, places: tuple[int, ...]) -> Planes:
    a, b, c, d, e, f, g, h = places
    front = onwards(field, a), onwards(field, b), onwards(field, c), onwards(field, d)
    return (*front, onwards(field, e), onwards(field, f), onwards(field, g), onwards(field, h))


@inlined
def _rows(plane: Address, site: int, pitch: int, dy: int) -> Lanes:
    total = load_register(plane, site - dy * pitch)
    return total + load_register(plane, site + dy * pitch) if dy else total


@inlined
def _folded(planes: Planes, site: int, pitch: int, own: int, dz: int, dy: int) -> Lanes:
    """The sum of the mirror images of the offset (dz, dy, 0), from plane z + `own`."""
    total = _rows(planes[REACH + own - dz], site, pitch, dy)
    return total + _rows(planes[REACH + own + dz], site, pitch, dy) if dz else total


@inlined
def _term(
    total: Lanes, fold: Lanes, weights: Address, size: int, dz: int, dy: int, dx: int
) -> Lanes:
    if dz * dz + dy * dy + dx * dx > size:
        return total
    product = high(fold, spread(weights, (dz * 4 + dy) * 4 + dx))
    return total - product if (dz + dy) & 1 else total + product


@inlined
def _add_fold(sums: Sums, fold: Lanes, weights: Address, size: int, dz: int, dy: int) -> Sums:
    return (
        _term(sums[0], fold, weights, size, dz, dy, 0),
        _term(sums[1], fold, weights, size, dz, dy, 1),
        _term(sums[2], fold, weights, size, dz, dy, 2),
        _term(sums[3], fold, weights, size, dz, dy, 3),
    )


@inlined
def _add_offset(both: tuple[Sums, Sums], job: Any, dz: int, dy: int) -> tuple[Sums, Sums]:
    planes, site, pitch, weights, size = job
    return (
        _add_fold(both[0], _folded(planes, site, pitch, 0, dz, dy), weights, size, dz, dy),
        _add_fold(both[1], _folded(planes, site, pitch, 1, dz, dy), weights, size, dz, dy),
    )


@inlined
def _add_rows(both: tuple[Sums, Sums], job: Any, dy: int) -> tuple[Sums, Sums]:
    """Written out, so that every offset is a constant and the sums stay in registers."""
    both = _add_offset(_add_offset(both, job, 0, dy), job, 1, dy)
    return _add_offset(_add_offset(both, job, 2, dy), job, 3, dy)


@inlined
def _apply(
    planes: Planes,
    pitch: int,
    weights: Address,
    size: int,
    needed: np.ndarray,
    wanted: np.ndarray,
    columns: Address,
    result: Address,
) -> None:
    """Along z and y into a row of `columns` for each plane and dx, then along x."""
    for n in range(needed.size * (LANES // REGISTER)):
        i = needed[np.uint64(n // (LANES // REGISTER))] + n % (LANES // REGISTER) * REGISTER
        job, zero = (planes, i, pitch, weights, size), load_register(columns, 0) & 0
        both = _add_rows(((zero, zero, zero, zero), (zero, zero, zero, zero)), job, 0)
        both = _add_rows(_add_rows(_add_rows(both, job, 1), job, 2), job, 3)
        for dx in range(REACH + 1):
            if dx * dx <= size:
                store(columns, 2 * dx * COLUMN + LANES + i, both[0][dx])
                store(columns, (2 * dx + 1) * COLUMN + LANES + i, both[1][dx])
    for n in range(wanted.size):
        i = wanted[n]
        for plane in range(2):
            centre = plane * COLUMN + LANES + i
            total = load(columns, centre)
            for dx in range(1, REACH + 1):
                if dx * dx <= size:
                    at = centre + 2 * dx * COLUMN
                    total = total + load(columns, at - dx) + load(columns, at + dx)
            store(result, plane * STRIP + i, total)


@bare_kernel
def apply_stencil(
    field: Address,
    places: tuple[int, ...],
    pitch: int,
    weights: Address,
    reach: int,
    needed: np.ndarray,
    wanted: np.ndarray,
    columns: Address,
    result: Address,
) -> None:
    """Into `result` (plane, STRIP), at the vectors that start `wanted` sites along a `field`.

    The `field` is in a ring's first plane. A lane is right if its neighbours along x lie in the
    `needed` vectors.
    """
    planes = _planes(field, places)
    if reach == 1:
        _apply(planes, pitch, weights, NEAR, needed, wanted, columns, result)
    elif reach == 2:
        _apply(planes, pitch, weights, MIDDLE, needed, wanted, columns, result)
    else:
        _apply(planes, pitch, weights, FAR, needed, wanted, columns, result)


@bare_kernel
def add_orbits(
    ring: np.ndarray,
    depth: int,
    field: int,
    depths: np.ndarray,
    sites: np.ndarray,
    pitch: int,
    orbits: np.ndarray,
    unit: float,
    row: np.ndarray,
    sums: np.ndarray,
) -> None:
    """What each shared weight multiplies at a few sites, added to their rows of `sums`.

    `orbits` gives the column for each offset, or -1. `row` is room for 16 vectors. The ring holds
    every plane.
    """
    (_, fields, size), worth = ring.shape, np.float32(unit)
    for i in range(sites.size):
        site, own = field * size + sites[i] - REACH, sums[i]
        for dz in range(len(orbits)):
            low, top = depths[i] - dz, depths[i] + dz
            below = onwards(ring, (low if low >= 0 else depth) * fields * size)
            above = onwards(ring, (top if dz and top < depth else depth) * fields * size)
            for dy in range(len(orbits)):
                fold = _rows(below, site, pitch, dy) + _rows(above, site, pitch, dy)
                store(row, (dz * 4 + dy) * LANES, fold)
        for dz in range(len(orbits)):
            for dy in range(len(orbits)):
                centre = (dz * 4 + dy) * LANES + REACH
                for dx in range(len(orbits)):
                    column = orbits[dz, dy, dx]
                    if column >= 0:
                        total = row[np.uint64(centre - dx)] + row[np.uint64(centre + dx)] * (dx > 0)
                        own[np.uint64(column)] += np.float32(total) * worth
