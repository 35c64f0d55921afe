"""First classes for a sample, without labels.

Voxels are divided one cut at a time, by the best evidence that any group still offers. Among
voxels away from edges, a valley in the histogram of local means is the best, whatever the size
of the phases. A phase too rare or thin to make a peak shows as a tail that noise cannot
explain. Phases of one mean have a valley in the local spread. Otsu's cut is the last resort.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from smapdask.fit.features import Features
from smapdask.fit.sample import EncodedSample
from smapdask.scanner.thresholds import Cut, deepest_valley, otsu_cut, upper_tail

SMOOTHINGS = (1.0, 2.0)  # in voxels: the usual case, and heavy noise
CLEAR_SIGNIFICANCE = 8.0
MOST_CANDIDATES = 20


class Sign(IntEnum):
    NONE = 0
    OTSU = 1
    FAINT_VALLEY = 2
    TAIL = 3
    SPREAD_VALLEY = 4
    MEAN_VALLEY = 5


class Division(NamedTuple):
    evidence: Sign
    strength: float
    parts: tuple["Group", ...] = ()


class Group(NamedTuple):
    """Indices into the features. A tail has no flat voxels, so all of its own speak for it."""

    members: np.ndarray
    typical: np.ndarray
    is_tail: bool = False


class FirstLabels(NamedTuple):
    """Attributes:
    labels: 1..K for some typical voxels of the sample, and 0 for the rest.
    by_spread: Whether some classes differ in spread rather than in mean.
    tails: For each class, whether it was found as a tail.
    """

    labels: np.ndarray
    by_spread: bool
    tails: list[bool]


def first_labels(sample: EncodedSample, classes: int) -> FirstLabels:
    return _best_attempt(sample, classes, Sign.OTSU)


def candidate_phases(sample: EncodedSample, most: int = MOST_CANDIDATES) -> np.ndarray:
    """First labels for as many groups as there is real evidence for."""
    return _best_attempt(sample, most, Sign.FAINT_VALLEY).labels


def _best_attempt(sample: EncodedSample, classes: int, least: Sign) -> FirstLabels:
    attempts = []
    for sigma in SMOOTHINGS:
        features = sample.features(sigma)
        groups, evidence = _divide(features, classes, least)
        real = sum(kind > Sign.OTSU for kind in evidence)
        attempts.append(((len(groups), real), features, groups, evidence))
        if real == classes - 1:
            break
    _, features, groups, evidence = max(attempts, key=lambda attempt: attempt[0])
    labels = np.zeros(sample.level.shape, np.uint8)
    for label, group in enumerate(groups, start=1):
        labels.reshape(-1)[features.sites[group.typical]] = label
    return FirstLabels(labels, Sign.SPREAD_VALLEY in evidence, [group.is_tail for group in groups])


def _divide(features: Features, classes: int, least: Sign) -> tuple[list[Group], list[Sign]]:
    everything = Group(np.arange(len(features.sites)), np.flatnonzero(features.flatness))
    groups, used = [(everything, _best_division(features, everything))], []
    while len(groups) < classes:
        index = max(range(len(groups)), key=lambda index: groups[index][1][:2])
        division = groups[index][1]
        if division.evidence < least:
            break
        used.append(division.evidence)
        groups[index : index + 1] = [
            (part, _best_division(features, part)) for part in division.parts
        ]
    return [group for group, _ in groups], used


def _best_division(features: Features, group: Group) -> Division:
    views, offers = _projections(features.means, group.typical), [Division(Sign.NONE, 0)]

    def offer(evidence: Sign, values: np.ndarray, cut: Cut | None) -> None:
        if cut is None:
            return
        if evidence >= Sign.SPREAD_VALLEY and cut.strength < CLEAR_SIGNIFICANCE:
            evidence = Sign.FAINT_VALLEY
        lower, upper = (
            Group(
                group.members[side[group.members]],
                group.typical[side[group.typical]],
                group.is_tail,
            )
            for side in (values < cut.threshold, values >= cut.threshold)
        )
        if evidence == Sign.TAIL:
            upper = Group(upper.members, upper.members, is_tail=True)
        offers.append(Division(evidence, cut.strength, (lower, upper)))

    flattest = group.typical[features.flatness[group.typical] == 2]
    for values in views:
        offer(Sign.OTSU, values, otsu_cut(values[group.typical]))
        if not group.is_tail:
            for flat in (group.typical, flattest):
                offer(
                    Sign.MEAN_VALLEY,
                    values,
                    deepest_valley(values[flat], features.independence),
                )
            for sign in (1, -1):
                # Voxels between two phases are edges, so only the outermost group can have a tail.
                signed = sign * values
                if signed[group.members].max() == signed.max():
                    offer(
                        Sign.TAIL,
                        signed,
                        upper_tail(signed[group.typical], signed[group.members], len(signed)),
                    )
    if not group.is_tail:
        spread = features.log_spread
        offer(
            Sign.SPREAD_VALLEY,
            spread,
            deepest_valley(spread[group.typical], features.independence),
        )
    return max(offers, key=lambda division: division[:2])


def _projections(means: np.ndarray, typical: np.ndarray) -> list[np.ndarray]:
    """Each channel, and the group's principal axes."""
    if len(means) == 1 or len(typical) < 2:
        return list(means)
    return [*means, *np.linalg.eigh(np.cov(means[:, typical]))[1].T @ means]
