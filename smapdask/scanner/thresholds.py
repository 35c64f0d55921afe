"""Where to cut a set of values in two."""

from typing import NamedTuple

import numpy as np

BINS = 128
LEAST_RANGE = 0.1


class Cut(NamedTuple):
    threshold: float
    strength: float


def otsu_cut(values: np.ndarray) -> Cut | None:
    """The cut that removes the most squared deviation, which is its strength."""
    if len(values) < 2:
        return None
    counts, edges = _histogram(values)
    offsets = edges[:-1] - np.average(edges[:-1], weights=counts)
    below, moment = counts.cumsum()[:-1], (counts * offsets).cumsum()[:-1]
    sizes = below * (counts.sum() - below)
    gains = np.where(sizes > 0, moment**2 * counts.sum() / np.maximum(sizes, 1), 0)
    return Cut(float(edges[gains.argmax() + 1]), float(gains.max())) if gains.any() else None


def _histogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.quantile(values, [1e-4, 1 - 1e-4], method="nearest")
    margin = max(LEAST_RANGE - (high - low), 0) / 2
    return np.histogram(values, BINS, (low - margin, high + margin))
