"""Uneven brightness: sums from which it is fitted, and taking it out of grey codes.

`fields` are float32 (offset or gain - 1, z, y, x).
"""

import numpy as np

from smapdask.kernels.jit import clamped, kernel

GAIN_RANGE = (0.3, 3.0)


@kernel
def add_cell_sums(
    greys: np.ndarray,
    residuals: np.ndarray,
    used: np.ndarray,
    by_plane: np.ndarray,
    in_plane: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add 1, m, m m, r and m r of each `used` voxel to integer `sums` (fold, cell, 5).

    `by_plane` (2, z) and `in_plane` (2, y, x) hold parts of the cell, which add, and of the fold.
    """
    for z in range(used.shape[0]):
        for y in range(used.shape[1]):
            for x in range(used.shape[2]):
                if used[z, y, x]:
                    m, r = np.int64(greys[z, y, x]), np.int64(residuals[z, y, x])
                    fold = (by_plane[1, z] + in_plane[1, y, x]) & 1
                    cell = by_plane[0, z] + in_plane[0, y, x]
                    sums[fold, cell, 0] += 1
                    sums[fold, cell, 1] += m
                    sums[fold, cell, 2] += m * m
                    sums[fold, cell, 3] += r
                    sums[fold, cell, 4] += m * r


@kernel
def add_interpolated(rows: np.ndarray, zs: np.ndarray, ys: np.ndarray, fields: np.ndarray) -> None:
    """Add `rows` (field, knot, knot, x), interpolated at the fractional knots `zs` and `ys`."""
    for field in range(len(rows)):
        for z in range(zs.size):
            for y in range(ys.size):
                a, b, target = int(zs[z]), int(ys[y]), fields[field, z, y]
                for dz, dy in ((0, 0), (0, 1), (1, 0), (1, 1)):
                    weight = np.float32((1 - abs(zs[z] - a - dz)) * (1 - abs(ys[y] - b - dy)))
                    if weight > 0:
                        row = rows[field, a + dz, b + dy]
                        for x in range(target.size):
                            target[x] += weight * row[x]


@kernel
def flatten(codes: np.ndarray, fields: np.ndarray, pivot: np.float32, top: np.float32) -> None:
    """In place, undo code - pivot = offset + gain (true - pivot), for contiguous `codes`."""
    flat, offsets, gains = codes.reshape(-1), fields[0].reshape(-1), fields[1].reshape(-1)
    least, most, one = np.float32(GAIN_RANGE[0]), np.float32(GAIN_RANGE[1]), np.float32(1)
    for i in range(flat.size):
        true = (np.float32(flat[i]) - pivot - offsets[i]) / clamped(one + gains[i], least, most)
        code = clamped(pivot + true, one, top)
        flat[i] = np.int32(code + np.float32(0.5)) & -np.int32(flat[i] != 0)
