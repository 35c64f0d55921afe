"""Grey values to integer codes, and histograms of the codes by class."""

import numpy as np

from smapdask.kernels.jit import clamped, kernel, plain


def encode(values: np.ndarray, low: float, step: float, levels: int, codes: np.ndarray) -> None:
    """Fill uint16 `codes` with 1..levels, and with 0 where a value is not finite."""
    if values.dtype == np.uint8 and (low, step, levels) == (0, 1, 256):
        _shift(plain(values).reshape(-1), codes.reshape(-1))
        return
    # Three specialisations serve all types. Wide types lose their offset before float32.
    if values.dtype not in (np.uint8, np.uint16, np.float32):
        if values.dtype.itemsize > 2:
            finite, values = np.isfinite(values), np.clip(values - float(low), -step, step * levels)
            values, low = np.where(finite, values, np.nan), 0.0
        values = values.astype(np.float32)
    limits = np.array([low, 1 / step, levels], np.float32)
    _encode(plain(values).reshape(-1), limits, codes.reshape(-1))


@kernel
def _shift(values: np.ndarray, codes: np.ndarray) -> None:
    for i in range(values.size):
        codes[i] = values[i] + 1


@kernel
def _encode(values: np.ndarray, limits: np.ndarray, codes: np.ndarray) -> None:
    low, per_step, top = limits[0], limits[1], limits[2]
    for i in range(values.size):
        value = np.float32(values[i])
        code = clamped((value - low) * per_step + np.float32(1.5), np.float32(1), top)
        codes[i] = np.int32(code) if value - value == 0 else 0


def class_histograms(
    codes: np.ndarray, labels: np.ndarray, classes: int, levels: int, bounds: np.ndarray
) -> np.ndarray:
    """Counts (label 0..classes, code 0..levels) within the `bounds` of `codes`.

    `labels` is the padded lattice of the same block.
    """
    counts = np.zeros((2, classes + 1, levels + 1), np.int64)
    _count(codes, labels, bounds, counts)
    return counts.sum(axis=0)


@kernel
def _count(codes: np.ndarray, labels: np.ndarray, bounds: np.ndarray, counts: np.ndarray) -> None:
    left, right = bounds[2, 0], bounds[2, 1]
    # Two tables in turn, so that a run of one value does not wait on its own last store.
    flat, columns = counts.reshape(-1), np.uint32(counts.shape[2])
    table = np.uint32(counts.shape[1] * counts.shape[2])
    cells = np.empty(right - left, np.uint32)
    for z in range(bounds[0, 0], bounds[0, 1]):
        for y in range(bounds[1, 0], bounds[1, 1]):
            code, label = codes[z, y, left:right], labels[z + 1, y + 1, left + 1 :]
            for x in range(cells.size):
                cells[x] = label[x] * columns + code[x] + np.uint32(x & 1) * table
            for x in range(cells.size):
                flat[cells[x]] += 1
