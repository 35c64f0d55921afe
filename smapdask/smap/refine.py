"""Steps 5 and 6 of the 3D SMAP report: re-estimate and repeat until equation 25 holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from smapdask.model import Model, by_rising_mean
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan
from smapdask.smap.passes import smap_pass
from smapdask.smap.statistics import ClassStatistics
from smapdask.volume import Volume

GREY_LEVELS = 255  # epsilon 3 is one of these, spread over the bulk of the image's values
STANDARD_ERRORS = 3


class Expectation(NamedTuple):
    """The sample's class means (class, channel), and their standard errors."""

    means: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class Refined:
    """The outcome of the last pass.

    Attributes:
        model: The one that gave the labels.
        statistics: Of those labels.
        changes: The left side of equation 25 after each pass, in units of epsilon 3.
    """

    model: Model
    statistics: ClassStatistics
    changes: list[float]

    @property
    def converged(self) -> bool:
        return self.changes[-1] <= 1


def refine(
    runner: Runner,
    scan: Scan,
    model: Model,
    outputs: Sequence[Volume],
    most_passes: int,
    keep_order: bool = False,
    expectation: Expectation | None = None,
    is_outdated: Callable[[ClassStatistics], bool] = lambda _: False,
) -> Refined:
    """Label the scan again and again, unless a pass shows that the model `is_outdated`.

    With an `expectation` the mixtures are only shifted: a boundary stage has learned their shape.
    """
    changes: list[float] = []
    while True:
        statistics, thetas = smap_pass(runner, scan, model, outputs)
        means = statistics.moments(model.grey_scales)[0]
        expected, errors = expectation or ([mixture.mean for mixture in model.mixtures], 0)
        shifts = np.nan_to_num(means - expected)
        changes.append(mean_change(model, np.maximum(np.abs(shifts) - STANDARD_ERRORS * errors, 0)))
        if is_outdated(statistics) or changes[-1] <= 1 or len(changes) == most_passes:
            return Refined(model, statistics, changes)
        if expectation:
            moves = zip(model.mixtures, shifts, strict=True)
            mixtures = tuple(replace(each, means=each.means + shift) for each, shift in moves)
            expectation = expectation._replace(means=expectation.means + shifts)
        else:
            mixtures = statistics.refitted(model)
            mixtures = mixtures if keep_order else by_rising_mean(mixtures)
        model = replace(model, mixtures=mixtures, thetas=thetas)


def mean_change(model: Model, shifts: np.ndarray) -> float:
    """Equation 25, on each class's overall mean, since its components come and go."""
    spans = np.array([scale.span for scale in model.grey_scales])
    return float(GREY_LEVELS * np.abs(shifts / spans).max(axis=1).sum())
