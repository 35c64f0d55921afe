"""What the voxels of each class look like, as integers that add up over blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtri

from smapdask.geometry import Box, Triple
from smapdask.kernels.gaussians import log_terms
from smapdask.kernels.histograms import class_histograms
from smapdask.kernels.jit import plain
from smapdask.kernels.lattice import Lattice
from smapdask.measure.label_counts import Measurements
from smapdask.model import GreyScale, Mixture, Model, decoded
from smapdask.runtime.sites import SiteValues, sparse_sites
from smapdask.smap.likelihood import components
from smapdask.smap.mixtures import MOST_COMPONENTS, MOST_SAMPLES, fit_mixture
from smapdask.smap.strangers import Strangers, find_strangers

JOINT_SITES = 1 << 17
MOST_BINS = 256
UNFIT_CHANCE = 6e-5  # four standard deviations in one channel


@dataclass(frozen=True)
class ClassStatistics:
    """The greys of each class, and all else that a pass sums over its blocks.

    Attributes:
        histograms: Counts (channel, label 0..K, code) of all voxels.
        joint: The label, then a code for each channel, at sparse sites. A joint
            histogram of several channels would be too large; with one channel this is empty.
        flaws: Counts of the voxels with each of `scan.FLAWS`.
        measurements: Of final labels only.
    """

    histograms: np.ndarray
    joint: SiteValues
    flaws: np.ndarray = field(default_factory=lambda: np.zeros(1, int))
    measurements: Measurements | None = None
    strangers: Strangers = field(default_factory=Strangers)

    def __add__(self, other: ClassStatistics) -> ClassStatistics:
        return ClassStatistics(
            self.histograms + other.histograms,
            self.joint + other.joint,
            self.flaws + other.flaws,
            self.measurements and other.measurements and self.measurements + other.measurements,
            self.strangers + other.strangers,
        )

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

    def refitted(
        self,
        model: Model,
        most_components: int = MOST_COMPONENTS,
        starts: Sequence[Mixture | None] = (),
    ) -> tuple[Mixture, ...]:
        """Step 5 of the SMAP paper. A class with too few voxels keeps the mixture that it has."""
        scales, fitted = model.grey_scales, list(model.mixtures)
        least_spreads = np.array([scale.least_spread for scale in scales])
        for label, mean in enumerate(self.moments(scales)[0], start=1):
            codes, counts = self._binned(label) if len(scales) == 1 else self._thinned(label)
            if counts.sum() >= len(scales):
                mixture = fit_mixture(
                    decoded(scales, codes),
                    counts,
                    least_spreads,
                    most_components,
                    starts[label - 1] if starts else None,
                )
                # The mean of all voxels is known exactly, so equation 25 sees no sampling noise.
                fitted[label - 1] = replace(mixture, means=mixture.means + mean - mixture.mean)
        return tuple(fitted)

    def unfit_share(self, model: Model) -> float:
        """Of the valid voxels, those that are far from every component of every class."""
        if len(self.histograms) == 1:
            counts = self.histograms[0, 1:].sum(axis=0)
            codes = np.arange(len(counts))[None]
        else:
            codes, counts = self.joint.values[1:], self.joint.values[0] != 0
        log_scales, means, whitening = components(model)
        parts = 0 * log_scales, means, whitening
        nearest = -2 * log_terms(decoded(model.grey_scales, codes), *parts).max(axis=0)
        return float(
            counts[nearest > chdtri(len(codes), UNFIT_CHANCE)].sum() / max(counts.sum(), 1)
        )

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
        members = self.joint.values[0] == label
        # A hash of the position picks nearly the same voxels from one iteration to the next.
        rank = self.joint.positions[members].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        codes = self.joint.values[1:, members][:, np.argsort(rank)[:MOST_SAMPLES]]
        return codes, np.ones(codes.shape[1])


def measure_classes(
    model: Model, codes: np.ndarray, labels: Lattice, origin: Triple, core: Box, shape: Triple
) -> ClassStatistics:
    """The statistics of the `core` of a block that starts at `origin`, in a volume of `shape`."""
    levels, bounds = max(scale.levels for scale in model.grey_scales), core.bounds(origin)
    codes, classes = plain(codes), model.classes
    histograms = np.stack(
        [class_histograms(channel, labels.padded, classes, levels, bounds) for channel in codes]
    )
    sites = sparse_sites(shape, JOINT_SITES, core) if len(codes) > 1 else np.empty((3, 0), int)
    names, values = (
        SiteValues.pick(part, origin, sites, shape) for part in (labels.labels[None], codes)
    )
    joint = SiteValues(names.positions, np.vstack([names.values, values.values]))
    strangers = find_strangers(model, codes, histograms, origin, core, shape)
    return ClassStatistics(histograms, joint, strangers=strangers)
