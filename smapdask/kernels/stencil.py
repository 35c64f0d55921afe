"""Stencils that are mirror-symmetric along each axis, on rings of flat planes.

A ring is (planes, fields, sites) of int16 and holds plane z at `z % planes`. A plane has
REACH rows of zeros above and below and REACH zeros after each row. Weights are (dz, dy, dx)
for offsets from 0; each applies to all 8 mirror images, so an offset of 0 counts twice.
"""

import numpy as np

from smapdask.kernels.jit import helper, kernel

REACH = 3
STRIP = 1024
LANE = STRIP + 2 * REACH + 26  # one column sum for each dx; whole cache lines apart
LARGEST_FIELD = 8191  # four of them add up within int16


@helper
def _folded(low: np.ndarray, high: np.ndarray, site: int, rows: int) -> np.float32:
    before, after = np.uint64(site - rows), np.uint64(site + rows)
    return np.float32(np.int16(low[before] + low[after] + high[before] + high[after]))


@helper
def _add_wide(
    low: np.ndarray,
    high: np.ndarray,
    first: int,
    count: int,
    pitch: int,
    w: np.ndarray,
    lanes: np.ndarray,
) -> None:
    w00, w01, w02, w03 = w[0, 0], w[0, 1], w[0, 2], w[0, 3]
    w10, w11, w12, w13 = w[1, 0], w[1, 1], w[1, 2], w[1, 3]
    w20, w21, w22, w23 = w[2, 0], w[2, 1], w[2, 2], w[2, 3]
    w30, w31, w32, w33 = w[3, 0], w[3, 1], w[3, 2], w[3, 3]
    for i in range(count):
        y0, y1 = _folded(low, high, first + i, 0), _folded(low, high, first + i, pitch)
        y2, y3 = _folded(low, high, first + i, 2 * pitch), _folded(low, high, first + i, 3 * pitch)
        lanes[i] += (w00 * y0 + w10 * y1) + (w20 * y2 + w30 * y3)
        lanes[np.uint64(i + LANE)] += (w01 * y0 + w11 * y1) + (w21 * y2 + w31 * y3)
        lanes[np.uint64(i + 2 * LANE)] += (w02 * y0 + w12 * y1) + (w22 * y2 + w32 * y3)
        lanes[np.uint64(i + 3 * LANE)] += (w03 * y0 + w13 * y1) + (w23 * y2 + w33 * y3)


@helper
def _add_narrow(
    low: np.ndarray,
    high: np.ndarray,
    first: int,
    count: int,
    pitch: int,
    w: np.ndarray,
    lanes: np.ndarray,
) -> None:
    w00, w01, w02, w10, w11, w12 = w[0, 0], w[0, 1], w[0, 2], w[1, 0], w[1, 1], w[1, 2]
    w20, w21, w22 = w[2, 0], w[2, 1], w[2, 2]
    for i in range(count):
        y0, y1 = _folded(low, high, first + i, 0), _folded(low, high, first + i, pitch)
        y2 = _folded(low, high, first + i, 2 * pitch)
        lanes[i] += w00 * y0 + w10 * y1 + w20 * y2
        lanes[np.uint64(i + LANE)] += w01 * y0 + w11 * y1 + w21 * y2
        lanes[np.uint64(i + 2 * LANE)] += w02 * y0 + w12 * y1 + w22 * y2


@helper
def add_columns(
    ring: np.ndarray,
    field: int,
    z: int,
    first: int,
    count: int,
    pitch: int,
    weights: np.ndarray,
    lanes: np.ndarray,
) -> None:
    """The z and y parts of a stencil of radius 2 or 3, for `count` sites and their margins."""
    for dz in range(len(weights)):
        if weights[dz, 0, 0]:  # all zero along an axis without neighbours
            low, high = ring[(z - dz) % len(ring), field], ring[(z + dz) % len(ring), field]
            if len(weights) > REACH:
                _add_wide(low, high, first - REACH, count + 2 * REACH, pitch, weights[dz], lanes)
            else:
                _add_narrow(low, high, first - REACH, count + 2 * REACH, pitch, weights[dz], lanes)


@helper
def finish_rows(lanes: np.ndarray, sums: np.ndarray) -> None:
    """The x part, into `sums`. It leaves `lanes` zeroed for the next stencil."""
    for i in range(sums.size):
        total = lanes[np.uint64(i + REACH)] * np.float32(2)
        for dx in range(1, REACH + 1):
            centre = i + REACH + dx * LANE
            total += lanes[np.uint64(centre - dx)] + lanes[np.uint64(centre + dx)]
        sums[i] = total
    lanes[:] = 0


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
