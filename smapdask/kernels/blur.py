"""Separable filters on small float32 volumes, several times faster than SciPy's."""

import numpy as np

from smapdask.kernels.jit import kernel, plain

STRIP = 2048


def gaussian_weights(sigma: float, reach: float = 2.5) -> np.ndarray:
    if sigma <= 0:
        return np.ones(1)
    radius = max(round(reach * sigma), 1)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def blurred(values: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """Filter the last three axes with odd, symmetric `weights`. Beyond the edges are zeros."""
    shape, values = values.shape, plain(values, np.float32)
    for axis, along in zip((-3, -2, -1), weights, strict=True):
        if along.size > 1 and shape[axis] > 1:
            stride = int(np.prod(shape[axis:][1:]))
            rows = values.reshape(-1, shape[axis] * stride)
            values = _filtered(rows, stride, along.astype(np.float32)).reshape(shape)
    return values


@kernel
def _filtered(rows: np.ndarray, stride: int, weights: np.ndarray) -> np.ndarray:
    result, length = np.zeros_like(rows), rows.shape[1]
    for row in range(len(rows)):
        source, target = rows[row], result[row]
        for start in range(0, length, STRIP):
            for tap in range(weights.size):
                shift, weight = (tap - weights.size // 2) * stride, weights[tap]
                for i in range(max(start, -shift), min(start + STRIP, length, length - shift)):
                    target[np.uint64(i)] += weight * source[np.uint64(i + shift)]
    return result
