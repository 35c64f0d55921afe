"""Stencils that are mirror-symmetric along each axis, on rings of flat planes.

A ring is (planes, fields, sites) of int16 and holds plane z at `z % planes`. A plane has
REACH rows of zeros above and below and REACH zeros after each row. Weights are (dz, dy, dx)
for offsets from 0; each applies to all 8 mirror images, so an offset of 0 counts twice.
"""

import numpy as np

from smapdask.kernels.jit import helper, kernel

REACH = 3
LANE = 1088  # a strip with its margins: whole vectors, so no loop has a scalar tail
STRIP = LANE - 2 * REACH
LARGEST_FIELD = 8191  # four of them add up within int16


@helper
def _folded(low: np.ndarray, high: np.ndarray, site: int, rows: int) -> np.int16:
    before, after = np.uint64(site - rows), np.uint64(site + rows)
    return np.int16(low[before] + low[after] + high[before] + high[after])


def quantised(weights: np.ndarray, largest_field: int) -> tuple[np.ndarray, float]:
    """int16 weights whose sum cannot overflow, and what one unit of that sum is worth."""
    reach = max(8 * np.abs(weights).sum() * largest_field, 1e-9)
    scale = min(32000 / reach, 0.49 / max(np.abs(weights).max(), 1e-9))
    return np.rint(weights * scale * 65536).astype(np.int16), 1 / scale


@helper
def _high(weight: np.int16, value: np.int16) -> np.int16:
    """The upper half of a product: one instruction for 16 lanes. It rounds down."""
    return np.int16((np.int32(weight) * np.int32(value)) >> 16)


@helper
def _add_rows(folds: np.ndarray, w: np.ndarray, count: int, lane: np.ndarray) -> None:
    """lane += sum over dy of w[dy] folds[dy]. Every second term is negated twice, so that the
    roundings cancel.
    """
    w0, w1, w2 = w[0], np.int16(-w[1]), w[2]
    w3 = np.int16(-w[REACH]) if w.size > REACH else np.int16(0)
    for i in range(count):
        near = _high(w0, folds[i]) - _high(w1, folds[np.uint64(i + LANE)])
        far = _high(w2, folds[np.uint64(i + 2 * LANE)]) - _high(w3, folds[np.uint64(i + 3 * LANE)])
        lane[i] += near + far


@helper
def add_columns(
    ring: np.ndarray,
    field: int,
    z: int,
    first: int,
    count: int,
    pitch: int,
    weights: np.ndarray,
    work: np.ndarray,
) -> None:
    """The z and y parts of a stencil of radius 2 or 3, for `count` sites and their margins.

    `work` holds a lane of column sums for each dx, then a lane of folded rows for each dy.
    """
    folds, sites = work[(REACH + 1) * LANE :], count + 2 * REACH
    # A 2D image has no planes to either side.
    for dz in range(len(weights) if len(ring) > REACH + 1 else 1):
        low, high = ring[(z - dz) % len(ring), field], ring[(z + dz) % len(ring), field]
        for dy in range(len(weights)):
            fold = folds[dy * LANE :]
            for i in range(sites):
                fold[i] = _folded(low, high, first - REACH + i, dy * pitch)
        for dx in range(len(weights)):
            _add_rows(folds, weights[dz, :, dx], sites, work[dx * LANE :])


@helper
def finish_rows(work: np.ndarray, unit: np.float32, sums: np.ndarray) -> None:
    """The x part, into `sums`. It leaves the column sums zeroed for the next stencil."""
    for i in range(sums.size):
        total = np.int16(2 * work[np.uint64(i + REACH)])
        for dx in range(1, REACH + 1):
            centre = i + REACH + dx * LANE
            total = np.int16(total + work[np.uint64(centre - dx)] + work[np.uint64(centre + dx)])
        sums[i] = unit * np.float32(total)
    work[: (REACH + 1) * LANE] = 0


@kernel
def mirror_sums(
    ring: np.ndarray, field: int, planes: np.ndarray, sites: np.ndarray, pitch: int, radius: int
) -> np.ndarray:
    """What each weight of a stencil multiplies, as (site, dz, dy, dx), at a few sites."""
    sums = np.empty((sites.size, radius + 1, radius + 1, radius + 1), np.float32)
    for i in range(sites.size):
        for dz in range(radius + 1):
            low = ring[(planes[i] - dz) % len(ring), field]
            high = ring[(planes[i] + dz) % len(ring), field]
            for dy in range(radius + 1):
                for dx in range(radius + 1):
                    left = _folded(low, high, sites[i] - dx, dy * pitch)
                    sums[i, dz, dy, dx] = left + _folded(low, high, sites[i] + dx, dy * pitch)
    return sums
