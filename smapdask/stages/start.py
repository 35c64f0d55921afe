"""First classes for a sample, without labels.

Voxels away from edges are divided one cut at a time. A valley in the histogram of local means
is the best evidence for a cut, whatever the size of the phases, so a rare phase is not
passed over. A valley in the local spread comes next, and Otsu's cut is the last resort.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Level
from smapdask.stages.features import Features, local_features
from smapdask.stages.valleys import Cut, deepest_valley, otsu_cut

# (smoothing in voxels, share of the voxels kept as flat): the usual case, heavy noise, and
# structure so thin that it is all edge.
VIEWS = ((1.0, 0.5), (2.0, 0.5), (0.5, 1.0))
CLEAR_SIGNIFICANCE = 6.0


class Evidence(IntEnum):
    NONE = 0
    OTSU = 1
    SPREAD_VALLEY = 2
    MEAN_VALLEY = 3


class Division(NamedTuple):
    evidence: Evidence
    strength: float
    parts: tuple[np.ndarray, ...] = ()


def first_labels(codes: np.ndarray, level: Level, classes: int) -> np.ndarray:
    """Labels 1..classes for some voxels of the sample's `codes`, and 0 for the rest."""
    attempts = []
    for sigma, flat_share in VIEWS:
        features = local_features(codes, level, sigma, flat_share)
        groups, divisions = _divide(features, classes)
        valleys = [d.strength for d in divisions if d.evidence >= Evidence.SPREAD_VALLEY]
        clear = sum(strength >= CLEAR_SIGNIFICANCE for strength in valleys)
        attempts.append(((len(groups), clear, len(valleys)), features, groups))
        if clear == classes - 1:
            break
    _, features, groups = max(attempts, key=lambda attempt: attempt[0])
    labels = np.zeros(level.shape, np.uint8)
    for label, group in enumerate(groups, start=1):
        labels.reshape(-1)[features.sites[group]] = label
    return labels


def _divide(features: Features, classes: int) -> tuple[list[np.ndarray], list[Division]]:
    everything = np.arange(len(features.sites))
    groups, made = [(everything, _best_division(features, everything))], list[Division]()
    while len(groups) < classes:
        index = max(range(len(groups)), key=lambda index: groups[index][1][:2])
        if groups[index][1].evidence == Evidence.NONE:
            break
        made.append(groups.pop(index)[1])
        groups += [(part, _best_division(features, part)) for part in made[-1].parts]
    return [group for group, _ in groups], made


def _best_division(features: Features, group: np.ndarray) -> Division:
    means = features.means[:, group]
    views = list(means)
    if len(means) > 1 and len(group) > 1:
        views += list(np.linalg.eigh(np.cov(means))[1].T @ means)
    valley: Callable[[np.ndarray], Cut | None] = partial(
        deepest_valley, independence=features.independence
    )
    for evidence, find, candidates in (
        (Evidence.MEAN_VALLEY, valley, views),
        (Evidence.SPREAD_VALLEY, valley, [features.log_spread[group]]),
        (Evidence.OTSU, otsu_cut, views),
    ):
        cuts = [(cut, values) for values in candidates if (cut := find(values))]
        if cuts:
            cut, values = max(cuts, key=lambda found: found[0].strength)
            above = values >= cut.threshold
            return Division(evidence, cut.strength, (group[~above], group[above]))
    return Division(Evidence.NONE, 0)
