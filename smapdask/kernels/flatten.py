"""Takes shading and drift out of grey codes."""

import numpy as np

from smapdask.kernels.jit import clamped, helper, kernel

TERMS = 5  # powers 0 to 4 along each axis
GAIN_RANGE = (0.4, 2.5)


@helper
def _horner(coefficients: np.ndarray, position: float) -> float:
    total = 0.0
    for power in range(TERMS - 1, -1, -1):
        total = total * position + coefficients[power]
    return total


@kernel
def flatten(
    codes: np.ndarray,
    drift: np.ndarray,
    fields: np.ndarray,
    zs: np.ndarray,
    ys: np.ndarray,
    xs: np.ndarray,
    pivot: np.float32,
    top: np.float32,
) -> None:
    """In place, undo code - pivot = offset + gain (true - pivot): for the slice, then the field.

    `drift` has a row of (offset, gain) for each plane. `fields` holds the coefficients
    (offset or gain, x, y, z) of polynomials in the positions `zs`, `ys` and `xs`.
    """
    planar, row = np.empty((2, TERMS, TERMS)), np.empty((2, TERMS), np.float32)
    least, most = np.float32(GAIN_RANGE[0]), np.float32(GAIN_RANGE[1])
    for z in range(zs.size):
        for kind, a, b in np.ndindex(2, TERMS, TERMS):
            planar[kind, a, b] = _horner(fields[kind, a, b], zs[z])
        shift, scale = np.float32(pivot + drift[z, 0]), np.float32(1 / drift[z, 1])
        for y in range(ys.size):
            for kind, a in np.ndindex(2, TERMS):
                row[kind, a] = _horner(planar[kind, a], ys[y])
            f0, f1, f2, f3, f4 = row[0]
            g0, g1, g2, g3, g4 = row[1]
            line = codes[z, y]
            for i in range(xs.size):
                x = xs[i]
                offset = f0 + x * (f1 + x * (f2 + x * (f3 + x * f4)))
                gain = clamped(g0 + x * (g1 + x * (g2 + x * (g3 + x * g4))), least, most)
                code = pivot + ((np.float32(line[i]) - shift) * scale - offset) / gain
                code = clamped(code, np.float32(1), top)
                line[i] = np.int32(code + np.float32(0.5)) & -np.int32(line[i] != 0)
