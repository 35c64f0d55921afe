"""The model that calibration starts from."""

from typing import NamedTuple

import numpy as np

from smapdask.errors import InputError
from smapdask.fit import chains
from smapdask.fit.choice import Choice
from smapdask.fit.cuts import Histogram
from smapdask.fit.sample import EncodedSample
from smapdask.kernels.grey import looked_up
from smapdask.model import Mixture, Model, Theta, by_rising_mean, decoded
from smapdask.scanner.imaging import class_sizes
from smapdask.smap.mixtures import MOST_SAMPLES, fit_mixture

SWEEPS = 2
MILD_THETA = Theta(3.0, 0.3, 1.0)
RARE_SHARE = 0.1
MOST_VOXELS = 100_000  # of a class, for its first Gaussian


class Start(NamedTuple):
    """A first model, and what is known of how it came about.

    Attributes:
        by_spread: Whether some classes differ in spread rather than in mean.
        is_exact: Whether the image has just one value a class, as one that is already segmented.
        labels: The winning candidate's, of the sample.
        components: For each class, the sampler's Gaussians in it, if it has any.
    """

    model: Model
    by_spread: bool = False
    is_exact: bool = False
    labels: np.ndarray | None = None
    components: tuple[Mixture | None, ...] = ()

    def kept_apart(self, means: np.ndarray) -> np.ndarray:
        """`means` (class, channel), with no rare class nearer to the others than it began.

        Blur only lessens a rare class's contrast. Left free, it slides into the peak beside it.
        """
        if self.labels is None:
            return means
        first = np.array([mixture.mean for mixture in self.model.mixtures])
        shares = class_sizes(self.labels, len(first)) / np.count_nonzero(self.labels)
        is_outermost = (first == first.min(axis=0)) | (first == first.max(axis=0))
        slides = (means - first) * (first - shares @ first) < 0
        return np.where(slides & is_outermost & (shares < RARE_SHARE)[:, None], first, means)


def start_thetas(scales: int, paper: bool) -> tuple[Theta, ...]:
    """Step 1 of the SMAP paper, or values nearer to where the estimates usually end."""
    return tuple(Theta(5.0 ** (1 - n), 4.0, 2.0) if paper else MILD_THETA for n in range(scales))


def from_choice(sample: EncodedSample, choice: Choice, thetas: tuple[Theta, ...]) -> Start:
    start = from_labels(sample, choice.labels, thetas)
    assert start.labels is not None
    parts = chains.components(choice.endings, start.labels) if choice.endings else []
    return start._replace(by_spread=choice.best.by_spread, components=tuple(parts))


def from_thresholds(sample: EncodedSample, classes: int, thetas: tuple[Theta, ...]) -> Start:
    greys, valid = sample.codes.mean(axis=0), sample.valid
    cuts = Histogram(greys[valid], np.ones(np.count_nonzero(valid))).otsu(classes)
    return from_labels(sample, (cuts.searchsorted(greys) + 1).astype(np.uint8) * valid, thetas)


def from_labels(sample: EncodedSample, labels: np.ndarray, thetas: tuple[Theta, ...]) -> Start:
    floors, found = np.array([scale.least_spread for scale in sample.scales]), {}
    for label in range(1, labels.max() + 1):
        if len(sites := np.flatnonzero(labels == label)):
            codes = sample.codes.reshape(len(floors), -1)[
                :, sites[:: len(sites) // MOST_VOXELS | 1]
            ]
            found[_gaussian(decoded(sample.scales, codes), floors)] = label
    mixtures, ranks = by_rising_mean(list(found)), np.zeros(labels.max() + 1, np.uint8)
    ranks[[found[each] for each in mixtures]] = np.arange(len(found)) + 1
    return Start(Model(sample.scales, mixtures, thetas, SWEEPS), labels=looked_up(ranks, labels))


def distinct_values(sample: EncodedSample, most: int) -> np.ndarray:
    """The codes (value, channel, 1) of an image that has at `most` so many; else none."""
    codes, none = sample.codes, np.empty((0, len(sample.codes), 1), np.uint16)
    for part in (codes.reshape(len(codes), -1)[:, ::101], codes):
        if max(np.count_nonzero(np.bincount(each.ravel())[1:]) for each in part) > most:
            return none
    keys = codes[:, sample.valid].T.copy().view(f"V{2 * len(codes)}")
    distinct = np.unique(keys).view(np.uint16).reshape(-1, len(codes), 1)
    return distinct if len(distinct) <= most else none


def from_values(sample: EncodedSample, most: int, thetas: tuple[Theta, ...]) -> Start | None:
    """For an image with just one value a class, and at `most` so many."""
    if not len(distinct := distinct_values(sample, most)):
        return None
    # Exact values stay certain against any neighbours, even one step apart.
    floors = np.array([scale.step / 20 for scale in sample.scales])
    mixtures = by_rising_mean([_gaussian(decoded(sample.scales, one), floors) for one in distinct])
    return Start(Model(sample.scales, mixtures, thetas, SWEEPS), is_exact=True)


def from_scribbles(
    sample: EncodedSample, scribbles: np.ndarray, classes: int, thetas: tuple[Theta, ...]
) -> Start:
    mixtures, floors = [], np.array([scale.least_spread for scale in sample.scales])
    for label in range(1, classes + 1):
        codes = sample.codes[:, scribbles == label]
        if not codes.size:
            raise InputError(f"the scribbles of class {label} lie only on voxels that are left out")
        points = decoded(sample.scales, codes[:, :: codes.shape[1] // MOST_SAMPLES + 1])
        mixtures.append(fit_mixture(points, np.ones(points.shape[1]), floors))
    means = np.array([mixture.mean for mixture in mixtures])
    spreads = np.sqrt(np.mean([mixture.covariance.diagonal() for mixture in mixtures], axis=0))
    apart = np.linalg.norm((means[:, None] - means) / spreads, axis=2) + np.eye(classes)
    return Start(Model(sample.scales, tuple(mixtures), thetas, SWEEPS), bool(apart.min() < 0.4))


def _gaussian(values: np.ndarray, floors: np.ndarray) -> Mixture:
    covariance = np.atleast_2d(np.cov(values, bias=True)) + np.diag(floors**2)
    return Mixture(np.ones(1), values.mean(axis=1)[None], covariance[None])
