"""Takes uneven brightness out of grey codes. `fields` are float32 (offset or gain - 1, z, y, x)."""

import numpy as np

from smapdask.kernels.jit import bare_kernel, clamped, larger

GAIN_RANGE = (0.3, 3.0)


@bare_kernel
def add_interpolated(
    table: np.ndarray,
    zs: np.ndarray,
    ys: np.ndarray,
    lefts: np.ndarray,
    shares: np.ndarray,
    row: np.ndarray,
    fields: np.ndarray,
) -> None:
    """Add the `table` (field, cells), interpolated at the fractional cells `zs` and `ys`.

    Along x a voxel lies `shares` of the way from its cell in `lefts` to the next. Without any
    shares, each has a cell of its own. `row` is room for a row of cells and one more.
    """
    first, count = lefts[0], min(lefts[-1] + 2, table.shape[3]) - lefts[0]
    for field in range(len(table)):
        for z in range(zs.size):
            for y in range(ys.size):
                a, b, target = int(zs[z]), int(ys[y]), fields[field, z, y]
                for i in range(count + 1):
                    row[i] = 0
                for dz, dy in ((0, 0), (0, 1), (1, 0), (1, 1)):
                    weight = np.float32((1 - abs(zs[z] - a - dz)) * (1 - abs(ys[y] - b - dy)))
                    if weight > 0:
                        cells = table[field, a + dz, b + dy, first:]
                        for i in range(count):
                            row[i] += weight * cells[i]
                if table.shape[3] == 1:
                    for x in range(target.size):
                        target[x] += row[0]
                elif not shares.size:
                    for x in range(target.size):
                        target[x] += row[x]
                else:
                    for x in range(target.size):
                        left = np.uint32(lefts[x] - first)
                        target[x] += row[left] + shares[x] * (row[left + np.uint32(1)] - row[left])


@bare_kernel
def flatten(
    codes: np.ndarray, z0: int, y0: int, fields: np.ndarray, unit: float, pivot: float, top: int
) -> None:
    """Undo code - pivot = unit offset + gain (true - pivot), in the rows from (z0, y0) on."""
    least, most, one = np.float32(GAIN_RANGE[0]), np.float32(GAIN_RANGE[1]), np.float32(1)
    scale, middle, highest = np.float32(unit), np.float32(pivot), np.float32(top)
    for z in range(fields.shape[1]):
        flat = codes[z0 + z].reshape(-1)[y0 * codes.shape[2] :]
        offsets, gains = fields[0, z].reshape(-1), fields[1, z].reshape(-1)
        for i in range(offsets.size):
            excess = np.float32(flat[i]) - middle - scale * offsets[i]
            code = clamped(middle + excess / clamped(one + gains[i], least, most), one, highest)
            flat[i] = np.int32(code + np.float32(0.5)) & -np.int32(flat[i] != 0)


@bare_kernel
def limit_by_earlier(
    codes: np.ndarray, means: np.ndarray, top: np.float32, delay: float, way: int
) -> None:
    """Lower the `codes` by what their local `means` have risen over `delay` planes, up to `top`.

    Planes follow each other in the direction `way` along z. This uses up the means.
    """
    depth, whole, part, one = len(codes), int(delay), np.float32(delay % 1), np.float32(1)
    rows, planes = codes.reshape((depth, -1)), means.reshape((depth, -1))
    start = 0 if way > 0 else depth - 1
    for n in range(depth):
        row, own = rows[start + way * n], planes[start + way * n]
        for i in range(own.size):
            own[i] = own[i] if (row[i] != 0) & (own[i] < top) else top
        near = planes[start + way * max(n - whole, 0)]
        far = planes[start + way * max(n - whole - 1, 0)]
        for i in range(own.size):
            rise = larger(own[i] - ((one - part) * near[i] + part * far[i]), np.float32(0))
            row[i] = np.int32(np.rint(larger(np.float32(row[i]) - rise, one))) & -np.int32(
                row[i] != 0
            )
