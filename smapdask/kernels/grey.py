"""Grey values to integer codes, and codes or labels to the entries of a table."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from smapdask.kernels.jit import bare_kernel, clamped, inlined, kernel, plain

STRIP = 4096
ALL_VALID = np.empty(0, bool)


def encode(
    values: np.ndarray,
    low: float,
    step: float,
    levels: int,
    codes: np.ndarray,
    valid: np.ndarray = ALL_VALID,
) -> None:
    """Fill uint16 `codes` with 1..levels, and with 0 where a value is not finite or `valid`."""
    flags = plain(valid).reshape(-1).view(np.uint8)
    if values.dtype == np.uint8 and (low, step, levels) == (0, 1, 256):
        _shift(*_as_rows(values), flags, codes.reshape(-1))
        return
    # Three specialisations serve all types. Wide types lose their offset before float32.
    if values.dtype not in (np.uint8, np.uint16, np.float32):
        if values.dtype.itemsize > 2:
            finite, values = np.isfinite(values), np.clip(values - float(low), -step, step * levels)
            values, low = np.where(finite, values, np.nan), 0.0
        values = values.astype(np.float32)
    limits = np.array([low, 1 / step, levels], np.float32)
    _encode(*_as_rows(values), flags, limits, codes.reshape(-1))


def _as_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Flat values, where each row starts in them, and its length. A crop is not copied."""
    is_crop = values.ndim == 3 and values.strides[2] == values.itemsize and min(values.strides) > 0
    if values.flags.c_contiguous or not (
        is_crop and values.flags.writeable and values.flags.aligned
    ):
        return plain(values).reshape(-1), np.arange(0, values.size, STRIP), STRIP
    (depth, height, width), steps = values.shape, np.floor_divide(values.strides, values.itemsize)
    starts = (np.arange(depth)[:, None] * steps[0] + np.arange(height) * steps[1]).ravel()
    return as_strided(values, (starts.max() + width,), (values.itemsize,)), starts, width


@bare_kernel
def _shift(
    values: np.ndarray, starts: np.ndarray, width: int, valid: np.ndarray, codes: np.ndarray
) -> None:
    for n in range(starts.size):
        row, target = values[starts[n] :], codes[n * width : (n + 1) * width]
        for i in range(target.size):
            target[i] = row[i] + 1
        _clear(valid[n * width : (n + 1) * width], target)


@bare_kernel
def _encode(
    values: np.ndarray,
    starts: np.ndarray,
    width: int,
    valid: np.ndarray,
    limits: np.ndarray,
    codes: np.ndarray,
) -> None:
    low, per_step, top = limits[0], limits[1], limits[2]
    for n in range(starts.size):
        row, target = values[starts[n] :], codes[n * width : (n + 1) * width]
        for i in range(target.size):
            value = np.float32(row[i])
            code = clamped((value - low) * per_step + np.float32(1.5), np.float32(1), top)
            target[i] = np.int32(code) if value - value == 0 else 0
        _clear(valid[n * width : (n + 1) * width], target)


@inlined
def _clear(valid: np.ndarray, codes: np.ndarray) -> None:
    for i in range(valid.size):
        codes[i] *= valid[i]


def looked_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table.take(indices)`, which would first widen them all to 64 bits. They are not checked."""
    values = np.empty(indices.shape, table.dtype)
    _look_up(plain(table), plain(indices).reshape(-1), values.reshape(-1))
    return values


@kernel
def _look_up(table: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    for i in range(indices.size):
        values[i] = table[np.uint64(indices[i])]
