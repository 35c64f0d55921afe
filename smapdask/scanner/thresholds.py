"""Where to cut a set of values in two."""

from typing import NamedTuple

import numpy as np

from smapdask.kernels.blur import gaussian_weights

BINS = 128
BIN_SMOOTHING = 2.0
_SMOOTHING = gaussian_weights(BIN_SMOOTHING, 4)
BINS_AVERAGED = 2 * BIN_SMOOTHING  # roughly; it shrinks the counting error of a height
LEAST_DEPTH = 0.15  # of the lower of the two peaks
LEAST_SIGNIFICANCE = 4.0  # standard errors
FEWEST_VALUES = 16
TAIL_WIDTHS = 6.0  # standard deviations of the peak
LEAST_TAIL_SHARE = 3e-4
LEAST_WIDTH = 0.02  # the unit is the noise, so smaller differences are rounding


class Cut(NamedTuple):
    threshold: float
    strength: float


def deepest_valley(values: np.ndarray, independence: float) -> Cut | None:
    """The most significant dip between two peaks of the histogram, if there is a real one."""
    if len(values) < FEWEST_VALUES:
        return None
    counts, edges = _histogram(values)
    heights = np.convolve(counts * independence * BINS_AVERAGED, _SMOOTHING, "same")
    peaks = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    depths = peaks - heights
    significance = depths * (depths > LEAST_DEPTH * peaks) / np.sqrt(np.maximum(peaks, 1e-9))
    if significance.max() < LEAST_SIGNIFICANCE:
        return None
    # An empty stretch is one long valley: cut in its middle.
    floor = np.flatnonzero(significance == significance.max())
    return Cut(float(edges[floor[len(floor) // 2]]), float(significance.max()))


def upper_tail(flat: np.ndarray, values: np.ndarray, total: int) -> Cut | None:
    """The `values` that lie too far above the peak of the `flat` ones to be its noise."""
    if len(flat) < FEWEST_VALUES:
        return None
    peak, shoulder = np.quantile(flat, [0.5, 0.933])
    width = max((shoulder - peak) / 1.5, LEAST_WIDTH)
    far = values[values > peak + TAIL_WIDTHS * width]
    if len(far) < max(LEAST_TAIL_SHARE * total, FEWEST_VALUES):
        return None
    halfway = (peak + np.quantile(far, 0.9)) / 2
    return Cut(float(min(max(halfway, peak + 5 * width), np.median(far))), len(far))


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
    margin = max(5 * LEAST_WIDTH - (high - low), 0) / 2
    return np.histogram(values, BINS, (low - margin, high + margin))
