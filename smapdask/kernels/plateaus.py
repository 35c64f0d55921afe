"""The flat insides of the classes, and what their greys leave unexplained there."""

from typing import Any

import numpy as np

from smapdask.kernels.jit import bare_kernel, clamped, kernel, larger

STRIP = 2048


@kernel
def nearest_centres(means: np.ndarray, centres: np.ndarray, noises: np.ndarray) -> np.ndarray:
    """1..K for `means` (c, sites), in units of each channel's noise; 0 where the first is 0."""
    labels = np.zeros(means.shape[1], np.uint8)
    least, distances = np.empty(STRIP, np.float32), np.empty(STRIP, np.float32)
    for start in range(0, labels.size, STRIP):
        own, first = labels[start : start + STRIP], means[0, start:]
        least[:] = np.inf
        for k in range(len(centres)):
            distances[:] = 0
            for c in range(len(means)):
                row, centre, per_noise = means[c, start:], centres[k, c], np.float32(1 / noises[c])
                for i in range(own.size):
                    distances[i] += ((row[i] - centre) * per_noise) ** 2
            for i in range(own.size):
                is_nearer = (distances[i] < least[i]) & (first[i] != 0)
                own[i] ^= (own[i] ^ np.uint8(k + 1)) & np.uint8(-np.int8(is_nearer))
                least[i] = -larger(-least[i], -distances[i])
    return labels


def insides(labels: np.ndarray, axes: Any) -> np.ndarray:
    """The labels, with 0 beside another one along those of the three `axes` that are true."""
    padded = np.pad(labels, 1)
    inside = padded.copy()
    for stride in np.compress(axes, padded.strides).tolist():
        _clear_edges(padded.reshape(-1), stride, inside.reshape(-1))
    return inside[1:-1, 1:-1, 1:-1].copy()


@bare_kernel
def _clear_edges(labels: np.ndarray, stride: int, inside: np.ndarray) -> None:
    """Put 0 in `inside` where a label `stride` away in the flat `labels` is another one."""
    own, target, after = labels[stride:], inside[stride:], labels[2 * stride :]
    for i in range(after.size):
        differs = (labels[i] != own[i]) & (labels[i] != 0)
        differs |= (after[i] != own[i]) & (after[i] != 0)
        target[i] &= np.uint8(np.uint8(differs) - np.uint8(1))


@kernel
def clipped_residuals(
    codes: np.ndarray, labels: np.ndarray, centres: np.ndarray, reach: np.float32
) -> np.ndarray:
    """Of flat `codes` from the `centres` of their labels 0..K."""
    residuals = np.empty(codes.size, np.float32)
    for i in range(codes.size):
        residuals[i] = centres[labels[i]]
    for i in range(codes.size):
        residuals[i] = clamped(np.float32(codes[i]) - residuals[i], -reach, reach)
    return residuals
