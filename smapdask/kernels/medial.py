"""Finds the voxels near the medial axis of a phase: the only ones whose balls can be the largest.

Lengths are in units of the voxel's shortest edge.
"""

import itertools
import math

import numpy as np

from smapdask.kernels.jit import inlined, kernel, larger
from smapdask.kernels.walls import DISTANCE_SHIFT, REACH, SQUARE

LARGEST_RADIUS = REACH - 1  # most neighbours of such a centre still find their walls
AROUND = np.array(list(itertools.product((0, -1, 1), repeat=3)))  # no step comes first

# Off the medial axis, the distance rises by at least 0.89 a step towards some one of the 26
# neighbours. Near a wall, the gaps between the grid's distances hide part of that rise.
RISE, HIDDEN_RISE, LEAST_RISE = 0.85, 0.8, 0.45


@kernel
def medial_voxels(keys: np.ndarray, spacing: np.ndarray, least: float) -> tuple[np.ndarray, bool]:
    """Rows of z, y, x within the border of `keys`, which are from `nearest_walls`.

    Their walls are further than `least`. Also returns whether some are beyond `LARGEST_RADIUS`.
    """
    depth, height, width = keys.shape
    radii, rises = np.empty((3, height, width), np.float32), np.empty(width - 2, np.float32)
    slopes = np.empty(len(AROUND), np.float32)
    for n, (dz, dy, dx) in enumerate(AROUND):
        square = (dz * spacing[0]) ** 2 + (dy * spacing[1]) ** 2 + (dx * spacing[2]) ** 2
        slopes[n] = 1 / math.sqrt(max(square, 1))
    # Only the pages that are written take memory.
    voxels = np.empty(((depth - 2) * (height - 2) * (width - 2) + 1, 3), np.int32)
    is_medial, count, has_larger = np.empty(width - 2, np.uint8), 0, False
    for z in range(depth):
        _radii(keys[z].reshape(-1), radii[z % 3].reshape(-1))
        for y in range(1, height - 1 if z >= 2 else 0):
            own = radii[(z - 1) % 3, y, 1:-1]
            has_larger |= _any_above(own, LARGEST_RADIUS)
            if _any_above(own, least):
                _steepest_rises(radii, z - 1, y, slopes, rises)
                _mark(own, rises, least, is_medial)
                for x in range(width - 2):
                    if is_medial[x]:
                        voxels[count, 0], voxels[count, 1], voxels[count, 2] = z - 2, y - 1, x
                        count += 1
    return voxels[:count], has_larger


@inlined
def _radii(keys: np.ndarray, radii: np.ndarray) -> None:
    for i in range(keys.size):
        square = np.float32(np.int32(max(keys[i], np.int32(0)) >> DISTANCE_SHIFT))
        radii[i] = math.sqrt(square * np.float32(1 / SQUARE))


@inlined
def _any_above(radii: np.ndarray, limit: float) -> bool:
    count = np.int32(0)
    for i in range(radii.size):
        count = np.int32(count + (radii[i] > np.float32(limit)))
    return bool(count)


@inlined
def _steepest_rises(
    radii: np.ndarray, z: int, y: int, slopes: np.ndarray, rises: np.ndarray
) -> None:
    own = radii[z % 3, y, 1:]
    for x in range(rises.size):
        rises[x] = 0
    for n in range(0, len(AROUND), 3):
        row = radii[(z + AROUND[n, 0]) % 3, y + AROUND[n, 1]]
        straight, aslant = slopes[n], slopes[n + 1]
        for x in range(rises.size):
            sideways = (larger(row[x], row[x + 2]) - own[x]) * aslant
            rises[x] = larger(rises[x], larger((row[x + 1] - own[x]) * straight, sideways))


@inlined
def _mark(radii: np.ndarray, rises: np.ndarray, least: float, is_medial: np.ndarray) -> None:
    """The voxels whose ball is not inside that of a neighbour, or nearly so."""
    for x in range(radii.size):
        limit = np.float32(RISE) - np.float32(HIDDEN_RISE) / radii[x]
        is_sought = (radii[x] > np.float32(least)) & (radii[x] <= np.float32(LARGEST_RADIUS))
        is_medial[x] = is_sought & (rises[x] <= larger(limit, np.float32(LEAST_RISE)))
