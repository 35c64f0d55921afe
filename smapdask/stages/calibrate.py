"""Fits a model on the sample, so that the first pass over the volume is usually the last."""

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Level
from smapdask.model import GreyScale, Mixture, Model, Theta
from smapdask.runtime.runner import Runner
from smapdask.stages.refine import by_rising_mean, refine
from smapdask.stages.samples import EncodedSample
from smapdask.stages.start import first_labels
from smapdask.volume import Volume

SWEEPS = 2
MOST_PASSES = 20
PAPER_THETA_ROUNDS = 6  # the report's I
MILD_THETA = Theta(3.0, 0.3, 1.0)


def start_thetas(scales: int, paper: bool) -> tuple[Theta, ...]:
    """Step 1 of the report, or values nearer to where the estimates usually end."""
    return tuple(Theta(5.0 ** (1 - n), 4.0, 2.0) if paper else MILD_THETA for n in range(scales))


def first_model(sample: EncodedSample, classes: int, thetas: tuple[Theta, ...]) -> Model:
    """One Gaussian a class, from the start's labels."""
    codes, grey_scales = sample.codes, sample.scales
    groups = _one_group_a_value(codes, sample.valid, classes)
    if groups is None:
        labels = first_labels(codes, sample.level, classes)
        groups = [codes[:, labels == label] for label in range(1, labels.max() + 1)]
    if len(groups) < classes:
        raise InputError(f"cannot find {classes} classes: the image has at most {len(groups)}")
    mixtures = by_rising_mean([_gaussian(group, grey_scales) for group in groups])
    return Model(grey_scales, mixtures, thetas, SWEEPS)


def calibrate(sample: EncodedSample, model: Model, paper: bool) -> Model:
    levels: list[Level] = [sample.level]
    for _ in model.thetas:
        levels.append(levels[-1].coarser())
    labels = Volume(np.empty(sample.level.shape, np.uint8), "zyx")
    rounds = PAPER_THETA_ROUNDS if paper else 1
    return refine(Runner(), sample.scan, levels, model, labels, MOST_PASSES, rounds, True).model


def _one_group_a_value(
    codes: np.ndarray, valid: np.ndarray, classes: int
) -> list[np.ndarray] | None:
    """For an image of no more values than classes, such as one that is already segmented."""
    if max(np.count_nonzero(np.bincount(channel[valid])) for channel in codes) > classes:
        return None
    keys = codes[:, valid].T.copy().view(f"V{2 * len(codes)}")
    distinct = np.unique(keys).view(np.uint16).reshape(-1, len(codes))
    if len(distinct) < classes:
        raise InputError(
            f"cannot find {classes} classes: the image has only {len(distinct)} distinct values"
        )
    return list(distinct[:, :, None]) if len(distinct) == classes else None


def _gaussian(codes: np.ndarray, scales: tuple[GreyScale, ...]) -> Mixture:
    values = np.stack([scale.decode(row) for scale, row in zip(scales, codes, strict=True)])
    floor = np.diag([scale.least_spread**2 for scale in scales])
    covariance = np.atleast_2d(np.cov(values, bias=True)) + floor
    return Mixture(np.ones(1), values.mean(axis=1)[None], covariance[None])
