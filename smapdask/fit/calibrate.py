"""Fits a model on the sample, so that the first pass over the volume is usually the last."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from smapdask.boundary.train import Effort
from smapdask.config.options import Options
from smapdask.fit.engines import (
    THETA_TOLERANCE,
    class_statistics,
    estimate_thetas,
    marginal_labels,
    smap_labels,
)
from smapdask.fit.first_model import Start
from smapdask.fit.sample import EncodedSample
from smapdask.fit.self_calibration import SelfCalibration
from smapdask.geometry import Level
from smapdask.model import Mixture, Model, by_rising_mean, decoded
from smapdask.runtime.runner import Runner
from smapdask.scanner.imaging import class_sizes
from smapdask.smap import transitions
from smapdask.smap.refine import Expectation, mean_change

MOST_PASSES = 20
PAPER_THETA_ROUNDS = 6  # the SMAP paper's I
FIRST_PASSES = 3
# Early rounds only improve the labels and the scanner; the last one's steps are kept.
EARLY_ROUNDS = (*[Effort((1, 1), 10_000)] * 2, Effort((1, 1, 3), 12_000), Effort((1, 1, 3), 16_000))
DEPTH_ROUND = 2  # the first with a far step, which does most of what coarse scales could
# A second far step saves 0.2% of the errors of two classes, and 1.7% of those of more.
LAST_ROUND_OF_TWO, LAST_ROUND = Effort((1, 1, 3, 1), 36_000), Effort((1, 1, 3, 3), 36_000)
NOISY = 1.2  # the least contrast over the noise; with more, coarse scales gained on no scan
SHELL_ROUNDS = 1  # with more, the outer classes grow at the cost of real thin layers
STIFFNESSES = (1.0, 1.4)


class Calibrated(NamedTuple):
    """A model, the class means to expect of the volume, and its `labels` of the sample.

    `wander` is half the range of each fraction over the rounds.
    """

    model: Model
    expectation: Expectation | None = None
    labels: np.ndarray | None = None
    wander: np.ndarray | float = 0.0


def calibrate(runner: Runner, sample: EncodedSample, start: Start, options: Options) -> Calibrated:
    model, level = start.model, sample.level
    if start.is_exact:
        return Calibrated(model)
    if options.paper:
        return Calibrated(
            as_published(sample.level, model, sample.codes, sample.scribbles is not None)
        )
    if model.classes == 1 or _has_a_divided_class(model):
        return _expecting(sample, *_first_labels(sample, start, refit=False))
    # The boundary stage's first step does all that a sweep would.
    is_noisy = np.sort(model.class_distances, axis=1)[:, 1].min() < NOISY
    start = start._replace(model=replace(model, sweeps=1) if is_noisy else _shallow(model))
    runner = runner.on_threads()
    begin = partial(SelfCalibration, runner, sample, kept_apart=start.kept_apart, seed=options.seed)
    if start.labels is None:
        labels, model = _first_labels(sample, start, refit=True)
        calibration = begin(model, labels)
    else:  # then only the thetas are new, and the scanner needs none
        jobs: list[Callable[[], Any]] = [
            partial(_first_labels, sample, start, refit=False),
            partial(begin, start.model, start.labels),
        ]
        (_, model), calibration = runner.map(operator.call, jobs)
        calibration.model = model
    calibration.remove_shells()
    calibration.refit_mixtures(start.components)
    smap = partial(smap_labels, level)
    for index, effort in enumerate(EARLY_ROUNDS):
        model = calibration.model
        is_choosing = is_noisy and index == DEPTH_ROUND
        variants = [_shallow(model), model] if is_choosing else [model] * (index == 0)
        calibration.round(smap, effort, variants)
        if calibration.is_settled:
            break
        if index < SHELL_ROUNDS:
            calibration.remove_shells()
    effort = LAST_ROUND_OF_TWO if model.classes == 2 else LAST_ROUND
    if options.method == "rjmcmc":
        couplings = [replace(calibration.model, stiffness=each) for each in STIFFNESSES]
        calibration.round(partial(marginal_labels, level, options.seed), effort, couplings)
    else:
        calibration.round(smap, effort)
    wander = np.ptp(calibration.fractions, axis=0) / 2
    return _expecting(sample, calibration.labels, calibration.model)._replace(wander=wander)


def _shallow(model: Model) -> Model:
    """With no scale between the voxels and the coarsest, which spares a pass over the volume."""
    return replace(model, thetas=model.thetas[:1], sweeps=0)


def as_published(
    level: Level, model: Model, codes: np.ndarray, keep_order: bool, passes: int = MOST_PASSES
) -> Model:
    """Steps 2 to 6 of the SMAP paper, until equation 25 holds and theta has settled."""
    for _ in range(passes - 1):
        labels, estimated = estimate_thetas(level, model, codes, PAPER_THETA_ROUNDS)
        statistics = class_statistics(model, codes, labels)
        shifts = statistics.moments(model.grey_scales)[0] - [each.mean for each in model.mixtures]
        moved = transitions.change(model.thetas[0], estimated.thetas[0])
        if mean_change(model, np.nan_to_num(shifts)) <= 1 and moved < THETA_TOLERANCE:
            break
        mixtures = statistics.refitted(model)
        model = replace(estimated, mixtures=mixtures if keep_order else by_rising_mean(mixtures))
    return model


def _expecting(sample: EncodedSample, labels: np.ndarray, model: Model) -> Calibrated:
    """The class means of the sample, and how far its tiles let them stray from the volume's."""
    sizes, sums = [], []
    for place in sample.places:
        tile, values = labels[place.slices()].ravel(), sample.codes[:, *place.slices()]
        sizes.append(class_sizes(tile, model.classes)[:, None])
        values = values.reshape(len(values), -1).astype(np.float32)
        sums.append([values @ (tile == k + 1).astype(np.float32) for k in range(model.classes)])
    total = np.maximum(np.sum(sizes, axis=0), 1)
    means = np.sum(sums, axis=0, dtype=float) / total
    errors = np.sqrt(((np.array(sums) - np.array(sizes) * means) ** 2).sum(axis=0)) / total
    steps = np.array([scale.step for scale in sample.scales])
    return Calibrated(model, Expectation(decoded(sample.scales, means.T).T, errors * steps), labels)


def _first_labels(sample: EncodedSample, start: Start, refit: bool) -> tuple[np.ndarray, Model]:
    model = start.model
    for _ in range(FIRST_PASSES):
        if refit:
            means = np.array([mixture.mean for mixture in model.mixtures])
            spreads = np.array([mixture.covariance for mixture in model.mixtures])
            if not start.by_spread:
                # Otherwise a wide class swallows the blurred edges of a narrow one.
                spreads[:] = spreads.mean(axis=0)
            gaussians = map(Mixture, np.ones((len(means), 1)), means[:, None], spreads[:, None])
            model = replace(model, mixtures=tuple(gaussians))
        labels, model = estimate_thetas(sample.level, model, sample.codes)
        if refit:
            model = replace(
                model, mixtures=class_statistics(model, sample.codes, labels).refitted(model, 1)
            )
    return labels, model


def _has_a_divided_class(model: Model) -> bool:
    """Scribbles can join a dark and a bright phase. Such a class has no one grey to simulate."""
    for mixture in model.mixtures:
        main = mixture.weights > 0.1
        reach = np.sqrt(mixture.covariances[main].diagonal(0, 1, 2)).max(axis=0)
        if (np.ptp(mixture.means[main], axis=0) > 3 * reach).any():
            return True
    return False
