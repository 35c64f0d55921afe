"""Fits a model on the sample, so that the first pass over the volume is usually the last."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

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
SWEEPS_BEFORE_BOUNDARY = 1  # its first step does all that a second sweep would
# Early rounds only improve the labels and the scanner; the last one's steps are kept.
EARLY_ROUNDS = (*[Effort((1, 1), 10_000)] * 2, Effort((1, 1, 3), 12_000), Effort((1, 1, 3), 16_000))
LAST_ROUND = Effort((1, 1, 3, 3), 36_000)
SHELL_ROUNDS = 2  # with more, the outer classes grow at the cost of real thin layers
STIFFNESSES = (1.0, 1.4)


class Calibrated(NamedTuple):
    """A model, the class means to expect of the volume, and its `labels` of the sample."""

    model: Model
    expectation: Expectation | None = None
    labels: np.ndarray | None = None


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
    start = start._replace(model=replace(model, sweeps=SWEEPS_BEFORE_BOUNDARY))

    if start.labels is None:
        labels, model = _first_labels(sample, start, refit=True)
    else:
        labels, model = start.labels, _first_labels(sample, start, refit=False)[1]
    calibration = SelfCalibration(
        runner.on_threads(), sample, model, labels, start.kept_apart, options.seed
    )
    calibration.remove_shells()
    calibration.refit_mixtures(start.components)
    smap, model = partial(smap_labels, level), calibration.model
    # Coarse scales average noise away, but erase what is thinner than their sites.
    depths = [replace(model, thetas=model.thetas[:n]) for n in sorted({1, len(model.thetas)})]
    variants = [model], depths if len(depths) > 1 else ()
    for index, effort in enumerate(EARLY_ROUNDS):
        calibration.round(smap, effort, variants[index] if index < len(variants) else ())
        if calibration.is_settled:
            break
        if index < SHELL_ROUNDS:
            calibration.remove_shells()
    if options.method == "rjmcmc":
        couplings = [replace(calibration.model, stiffness=each) for each in STIFFNESSES]
        calibration.round(partial(marginal_labels, level, options.seed), LAST_ROUND, couplings)
    else:
        calibration.round(smap, LAST_ROUND)
    return _expecting(sample, calibration.labels, calibration.model)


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
