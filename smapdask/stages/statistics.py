"""What the voxels of each class look like, as integers that add up over blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels.grey import class_histograms
from smapdask.kernels.lattice import Lattice
from smapdask.model import GreyScale, Mixture
from smapdask.stages.mixtures import MOST_COMPONENTS, MOST_SAMPLES, fit_mixture
from smapdask.stages.sites import sparse_sites

JOINT_SITES = 1 << 17
MOST_BINS = 256


@dataclass(frozen=True)
class ClassStatistics:
    """Attributes:
    histograms: Counts (channel, label 0..K, code) of all voxels.
    joint: Rows of (position, label, a code for each channel) at sparse sites. A joint
        histogram of several channels would be too large; with one channel this is empty.
    """

    histograms: np.ndarray
    joint: np.ndarray

    def __add__(self, other: "ClassStatistics") -> "ClassStatistics":
        joint = np.concatenate([self.joint, other.joint])
        return ClassStatistics(self.histograms + other.histograms, joint)

    @property
    def counts(self) -> np.ndarray:
        """Voxels with each label 0..K."""
        return self.histograms[0].sum(axis=1)

    def moments(self, scales: Sequence[GreyScale]) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations (class, channel); NaN for an empty class."""
        codes = np.arange(self.histograms.shape[2])
        values = np.stack([scale.decode(codes) for scale in scales])[:, None]
        with np.errstate(invalid="ignore"):
            shares = self.histograms[:, 1:] / self.counts[1:, None]
        means = (shares * values).sum(axis=2)
        return means.T, np.sqrt((shares * (values - means[..., None]) ** 2).sum(axis=2)).T

    def mixtures(
        self, scales: Sequence[GreyScale], most_components: int = MOST_COMPONENTS
    ) -> list[Mixture | None]:
        """Step 5 of the report. None stands for a class with too few voxels to fit."""
        least_spreads = np.array([scale.least_spread for scale in scales])
        fitted: list[Mixture | None] = []
        for label, mean in enumerate(self.moments(scales)[0], start=1):
            codes, counts = self._binned(label) if len(scales) == 1 else self._thinned(label)
            if counts.sum() < len(scales):
                fitted.append(None)
                continue
            points = np.stack([scale.decode(row) for scale, row in zip(scales, codes, strict=True)])
            mixture = fit_mixture(points, counts, least_spreads, most_components)
            # The mean of all the voxels is known exactly, so equation 25 sees no sampling noise.
            fitted.append(replace(mixture, means=mixture.means + mean - mixture.mean))
        return fitted

    def _binned(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        histogram = self.histograms[0, label]
        codes = np.flatnonzero(histogram)
        counts = histogram[codes]
        if len(codes) > MOST_BINS:
            # Bins follow the cube root of the density: narrow at peaks, yet present in tails.
            reach = np.cbrt(counts).cumsum()
            bins = np.unique((reach * (MOST_BINS / reach[-1])).astype(int), return_inverse=True)[1]
            sums, counts = np.bincount(bins, counts * codes), np.bincount(bins, counts)
            return (sums / counts)[None], counts
        return codes[None], counts

    def _thinned(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.joint[self.joint[:, 1] == label]
        # A hash of the position picks nearly the same voxels from one iteration to the next.
        rank = rows[:, 0].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        rows = rows[np.argsort(rank)[:MOST_SAMPLES]]
        return rows[:, 2:].T, np.ones(len(rows))


def measure_classes(
    codes: np.ndarray,
    labels: Lattice,
    origin: Triple,
    core: Box,
    shape: Triple,
    classes: int,
    scales: Sequence[GreyScale],
) -> ClassStatistics:
    """The statistics of the `core` of a block that starts at `origin`, in a volume of `shape`."""
    levels, inner = max(scale.levels for scale in scales), core.slices(origin)
    histograms = np.stack(
        [class_histograms(channel, labels.padded, classes, levels, inner) for channel in codes]
    )
    joint = np.empty((0, 2 + len(codes)), np.int64)
    if len(codes) > 1:
        sites = sparse_sites(shape, JOINT_SITES, core)
        z, y, x = sites - np.array(origin)[:, None]
        positions = np.ravel_multi_index(tuple(sites), shape)
        joint = np.column_stack([positions, labels.labels[z, y, x], *codes[:, z, y, x]])
    return ClassStatistics(histograms, joint)
