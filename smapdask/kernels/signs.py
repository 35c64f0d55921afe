"""Where a field that is interpolated between the nodes of a lattice is positive."""

import numpy as np

from smapdask.kernels.jit import helper, kernel


@helper
def _mixed(first: np.float32, second: np.float32, way: np.float32) -> np.float32:
    return first * (np.float32(1) - way) + second * way


@kernel
def mark_positive(
    nodes: np.ndarray,
    cells: tuple[np.ndarray, ...],
    ways: tuple[np.ndarray, ...],
    marks: np.ndarray,
) -> None:
    """Set those of the zeroed `marks` (z, y, x) where the trilinear field is over 0.

    Along each axis, `cells` has the rising node before each voxel, and `ways` how far it is to the
    next. Only the few cells in which the sign changes are worked out voxel by voxel.
    """
    (zs, ys, xs), (_, height, width) = cells, nodes.shape
    plane, row = np.empty((height, width), np.float32), np.empty(width, np.float32)
    starts = np.zeros(width, np.int64)  # the first voxel of each cell
    for x in range(xs.size):
        starts[xs[x] + 1 :] = x + 1
    for z in range(zs.size):
        for y in range(height):
            for i in range(width):
                plane[y, i] = _mixed(nodes[zs[z], y, i], nodes[zs[z] + 1, y, i], ways[0][z])
        for y in range(ys.size):
            low, top, own, since = plane[ys[y]], plane[ys[y] + 1], marks[z, y], 0
            for i in range(width):
                row[i] = _mixed(low[i], top[i], ways[1][y])
            for i in range(width - 1):
                if (row[i] > 0) != (row[i + 1] > 0):
                    if row[i] > 0:
                        own[since : starts[i]] = True
                    for x in range(starts[i], starts[i + 1]):
                        own[x] = _mixed(row[i], row[i + 1], ways[2][x]) > 0
                    since = starts[i + 1]
            if row[width - 1] > 0:
                own[since:] = True
