"""Where a weighted set of values could be cut into classes."""

import numpy as np

from smapdask.kernels.blur import gaussian_weights

BINS = 128
CLEAR_DIP = 0.6
VALLEY_SMOOTHING = gaussian_weights(2.0, 4)


class Histogram:
    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        low, high = float(values.min()), float(values.max())
        self.counts, self.edges = np.histogram(values, BINS, (low, high + 1e-6), weights=weights)

    def otsu(self, classes: int, power: float = 1) -> np.ndarray:
        """The cuts that leave the least variance. A low `power` lets rare values count for more."""
        counts = self.counts**power
        sizes, sums = (np.append(0, each.cumsum()) for each in (counts, counts * np.arange(BINS)))
        sizes, sums = sizes - sizes[:, None], sums - sums[:, None]
        gains = np.where(sizes > 1e-9, sums**2 / np.maximum(sizes, 1e-9), -np.inf)
        best, choices = gains[0], []
        for _ in range(classes - 1):
            totals = best[:, None] + gains
            # Across a gap every cut is as good as the next, and the middle one is the safest.
            ties = totals >= totals.max(axis=0)
            choices.append((ties.argmax(axis=0) + BINS - ties[::-1].argmax(axis=0)) // 2)
            best = totals.max(axis=0)
        cuts = [BINS]
        for choice in reversed(choices):
            cuts.append(choice[cuts[-1]])
        return self.edges[cuts[:0:-1]]

    def valley(self) -> np.ndarray:
        """The one cut at the deepest dip between two peaks, or none."""
        roots, rims = self._dips()
        floor = np.flatnonzero(rims - roots == (rims - roots).max())
        return self.edges[floor[[len(floor) // 2]]] if (rims > roots).any() else np.empty(0)

    def valleys(self) -> np.ndarray:
        """A cut in the middle of each clear dip."""
        roots, rims = self._dips()
        ends = np.flatnonzero(np.diff(roots < CLEAR_DIP * rims))
        return self.edges[(ends[::2] + ends[1::2]) // 2 + 1]

    def _dips(self) -> tuple[np.ndarray, np.ndarray]:
        """The roots of the counts, and the level to which water would fill them."""
        roots = np.sqrt(np.convolve(self.counts, VALLEY_SMOOTHING, "same"))
        return roots, np.minimum(*(np.maximum.accumulate(roots[::way])[::way] for way in (1, -1)))

    def tails(self) -> np.ndarray:
        """Halfway from the median to either end."""
        median = np.interp(self.counts.sum() / 2, np.append(0, self.counts.cumsum()), self.edges)
        return (median + self.edges[[0, -1]]) / 2
