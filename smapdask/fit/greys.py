"""The sample as the search for classes sees it: a few channels of comparable floats."""

from dataclasses import dataclass, field

import numpy as np

from smapdask.geometry import Level, triple
from smapdask.kernels.blur import blur_shares, blurred, gaussian_weights

MOST_CHANNELS = 4  # of more, the combinations that hold the most structure are kept
PAIRS = 100_000


@dataclass(frozen=True)
class Greys:
    """Values (c, z, y, x) whose first channel has a variance near 1, and 0 where not `valid`."""

    values: np.ndarray
    valid: np.ndarray
    level: Level
    threads: int = 1
    _shares: dict[float, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, codes: np.ndarray, level: Level) -> Greys:
        """Several channels are turned so that their noise is alike and independent."""
        valid, rows = codes[0] != 0, codes.reshape(len(codes), -1)
        sites = np.flatnonzero(valid)
        sites = sites[:: len(sites) // PAIRS | 1]
        seen = rows[:, sites].astype(float)
        middle, turn = seen.mean(axis=1, keepdims=True), np.eye(len(codes))
        if len(codes) > 1 and len(sites) > 1:
            beside = rows[:, np.minimum(sites + 1, valid.size - 1)]
            steps = (seen - beside) * (beside[0] != 0)
            whiten = np.linalg.inv(np.linalg.cholesky(np.cov(steps) + np.eye(len(codes)) / 6))
            axes = np.linalg.eigh(np.cov(whiten @ seen))[1]
            turn = axes.T[::-1][:MOST_CHANNELS] @ whiten
        turn /= max((turn[0] @ seen).std(), 1e-9)
        values = turn.astype(np.float32) @ (rows - middle.astype(np.float32))
        return cls(values.reshape(-1, *valid.shape) * valid, valid, level)

    def smoothed(self, values: np.ndarray, sigma: float) -> np.ndarray:
        """A Gaussian mean over the valid voxels, of values that are 0 at the others."""
        weights = [gaussian_weights(sigma * closeness) for closeness in self.level.closeness]
        if sigma not in self._shares:
            self._shares[sigma] = blur_shares(self.valid, weights)
        means = blurred(values, weights, self.threads)
        means *= self._shares[sigma]
        return means

    def forget(self) -> None:
        """Free what `smoothed` keeps for its next call."""
        self._shares.clear()

    def binned(self) -> Greys:
        """On the next coarser level, where noise is weaker and blur is narrower."""
        level, factors = self.level.coarser(), self.level.factors
        pads = [
            (0, n * f - size)
            for n, f, size in zip(level.shape, factors, self.valid.shape, strict=True)
        ]
        stack = np.pad([self.valid, *self.values], [(0, 0), *pads]).astype(np.float32)
        z, y, x = factors
        counts, *sums = np.sum(
            [stack[:, a::z, b::y, c::x] for a, b, c in np.ndindex(factors)], axis=0
        )
        # The mean nearby stands in for missing voxels, or their parents would be the noisiest.
        near, whole = [gaussian_weights(1.0)] * 3, np.float32(z * y * x)
        missing = (whole - counts) * (counts > 0) / np.maximum(blurred(counts, near), 1e-6)
        values = np.array([(each + missing * blurred(each, near)) / whole for each in sums])
        return Greys(values, counts > 0, level)

    def unbinned(self, labels: np.ndarray) -> np.ndarray:
        """Labels of `binned()` on this level."""
        for axis, factor in enumerate(self.level.factors):
            labels = labels.repeat(factor, axis)
        return labels[*map(slice, triple(self.valid.shape))] * self.valid
