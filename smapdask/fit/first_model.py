"""The model that calibration starts from."""

from typing import NamedTuple

import numpy as np

from smapdask.errors import InputError
from smapdask.fit.sample import EncodedSample
from smapdask.fit.start import first_labels
from smapdask.model import Mixture, Model, Theta, by_rising_mean, decoded
from smapdask.smap.mixtures import MOST_SAMPLES, fit_mixture

SWEEPS = 2
MILD_THETA = Theta(3.0, 0.3, 1.0)


class Start(NamedTuple):
    """Attributes:
    by_spread: Whether some classes differ in spread rather than in mean.
    is_exact: Whether the image has just one value a class, as one that is already segmented.
    tails: The indices of the classes that were found as tails.
    """

    model: Model
    by_spread: bool = False
    is_exact: bool = False
    tails: tuple[int, ...] = ()

    def with_tails_kept_apart(self, means: np.ndarray) -> np.ndarray:
        """`means` (class, channel), with no tail nearer to the other classes than it began.

        Blur only lessens a tail's contrast. Left free, it slides into the peak that it hangs on.
        """
        first, means = np.array([mixture.mean for mixture in self.model.mixtures]), means.copy()
        for k in self.tails:
            outwards = first[k] - np.delete(first, k, axis=0).mean(axis=0)
            means[k] = np.where((means[k] - first[k]) * outwards < 0, first[k], means[k])
        return means


def start_thetas(scales: int, paper: bool) -> tuple[Theta, ...]:
    """Step 1 of the report, or values nearer to where the estimates usually end."""
    return tuple(Theta(5.0 ** (1 - n), 4.0, 2.0) if paper else MILD_THETA for n in range(scales))


def first_model(sample: EncodedSample, classes: int, thetas: tuple[Theta, ...]) -> Start:
    if sample.scribbles is not None:
        return _from_scribbles(sample, sample.scribbles, classes, thetas)
    groups, by_spread, tails = _one_group_a_value(sample, classes), False, [False] * classes
    is_exact = groups is not None
    if groups is None:
        labels, by_spread, tails = first_labels(sample, classes)
        groups = [sample.codes[:, labels == label] for label in range(1, labels.max() + 1)]
    if len(groups) < classes:
        raise InputError(f"cannot find {classes} classes: the image has at most {len(groups)}")
    # Exact values stay certain against any neighbours, even one step apart.
    floors = [scale.step / 20 if is_exact else scale.least_spread for scale in sample.scales]
    found = [_gaussian(decoded(sample.scales, group), np.array(floors)) for group in groups]
    mixtures = by_rising_mean(found)
    indices = tuple(
        mixtures.index(each) for each, is_tail in zip(found, tails, strict=True) if is_tail
    )
    return Start(Model(sample.scales, mixtures, thetas, SWEEPS), by_spread, is_exact, indices)


def _from_scribbles(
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


def _one_group_a_value(sample: EncodedSample, classes: int) -> list[np.ndarray] | None:
    codes, valid = sample.codes, sample.valid
    if max(np.count_nonzero(np.bincount(channel[valid])) for channel in codes) > classes:
        return None
    keys = codes[:, valid].T.copy().view(f"V{2 * len(codes)}")
    distinct = np.unique(keys).view(np.uint16).reshape(-1, len(codes))
    if len(distinct) < classes:
        raise InputError(
            f"cannot find {classes} classes: the image has only {len(distinct)} distinct values"
        )
    return list(distinct[:, :, None]) if len(distinct) == classes else None


def _gaussian(values: np.ndarray, floors: np.ndarray) -> Mixture:
    covariance = np.atleast_2d(np.cov(values, bias=True)) + np.diag(floors**2)
    return Mixture(np.ones(1), values.mean(axis=1)[None], covariance[None])
