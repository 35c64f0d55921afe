"""Estimates theta at one scale: step 4(a)ii of the 3D SMAP report, which gives no formula.

theta1 and theta2 climb the pseudo-likelihood of the data, the sum over sites of
log sum_k exp(l(k)) p(k | neighbours). theta0 follows from how often a site inherits its
parent's class. All counts are weighted by the posterior, because hard labels would confirm
themselves, and are integers, so that their sum over blocks does not depend on order.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from smapdask.geometry import Level
from smapdask.kernels.costs import NAT, ODDS
from smapdask.kernels.labelling import MAX_THETA, parent_stencil
from smapdask.kernels.lattice import FULL_WEIGHT, Lattice
from smapdask.model import Theta

SITES = 1 << 15  # of each scale
UNIT = 1 << 12  # fixed point of expectations
LONGEST_STEP = 1.0
DAMPING = 0.6  # the labels answer a change of theta, so a full step overshoots
# Settled neighbours screen the parents, which drives theta1 to 0. But the first labels of a
# scale have only their parents to lean on.
LEAST_COARSE_SHARE = 1 / 6
THETA0_RANGE = (0.02, 10.0)


def stencils(level: Level) -> np.ndarray:
    """Weights (site, z, y, x) of the coarse neighbours, and of the same-scale ones by distance."""
    same_scale = np.rint(FULL_WEIGHT * np.array([0, *level.closeness]))
    return np.array([parent_stencil(level.factors), same_scale], np.int8)


@dataclass(frozen=True)
class TransitionCounts:
    """Sums over sites of v v^T, where v = (1, P(class = parent's), score of theta1, of theta2)."""

    moments: np.ndarray = field(default_factory=lambda: np.zeros((4, 4), int))

    def __add__(self, other: TransitionCounts) -> TransitionCounts:
        return TransitionCounts(self.moments + other.moments)


def count_transitions(
    costs: np.ndarray,
    sites: np.ndarray,
    parents: Lattice,
    labels: Lattice,
    weights: np.ndarray,
    theta: Theta,
) -> TransitionCounts:
    """Soft counts at `sites` (3, n) of a block, whose costs are (classes, n)."""
    costs, sites = costs[:, costs[0] != 0].astype(np.int64), sites[:, costs[0] != 0]
    flat = np.ravel_multi_index(tuple(sites + 1), labels.padded.shape)
    classes = np.arange(1, len(costs) + 1, dtype=np.uint8)[:, None]
    coarse = _support(parents, flat, classes, weights[0])
    same_scale = _support(labels, flat, classes, weights[1])
    prior_costs = -(
        round(NAT * theta.theta1) * coarse // FULL_WEIGHT
        + round(NAT * theta.theta2) * same_scale // FULL_WEIGHT
    )
    prior, posterior = _odds(prior_costs), _odds(prior_costs + costs)
    inherited = _expected(posterior, parents.padded.reshape(-1)[flat] == classes)
    scores = [
        (_expected(posterior, support) - _expected(prior, support)) // FULL_WEIGHT
        for support in (coarse, same_scale)
    ]
    vectors = np.stack([np.full(len(flat), UNIT), inherited, *scores])
    return TransitionCounts(np.einsum("an,bn->ab", vectors, vectors))


def updated(theta: Theta, counts: TransitionCounts, classes: int) -> Theta:
    moments = counts.moments / UNIT**2
    sites = moments[0, 0]
    if classes < 2 or not sites:
        return theta
    inherited = (moments[0, 1] + 1) / (sites + 2)
    theta0 = math.log((classes - 1) * inherited / (1 - inherited))
    # Newton's step, with the outer product of the scores as the information (BHHH). The ridge
    # keeps a scale with few sites, or with no boundary, near the values that it has.
    current = np.array([theta.theta1, theta.theta2])
    gradient, information = moments[0, 2:], moments[2:, 2:] + 4 * np.eye(2)
    peak = current + np.linalg.solve(information, gradient)
    if peak[0] < LEAST_COARSE_SHARE * peak[1]:
        ray = np.array([LEAST_COARSE_SHARE, 1])
        peak = ray * (ray @ information @ peak) / (ray @ information @ ray)
    step = DAMPING * (np.clip(peak, 0, MAX_THETA) - current)
    theta1, theta2 = (current + step / max(np.abs(step).max() / LONGEST_STEP, 1)).tolist()
    return Theta(float(np.clip(theta0, *THETA0_RANGE)), theta1, theta2)


def change(before: Theta, after: Theta) -> float:
    return max(abs(before.theta1 - after.theta1), abs(before.theta2 - after.theta2))


def _support(
    lattice: Lattice, flat: np.ndarray, classes: np.ndarray, stencil: np.ndarray
) -> np.ndarray:
    labels = lattice.padded.reshape(-1)
    support = (labels[flat] == classes) * stencil[0]
    for stride, weight in zip(lattice.padded.strides, stencil[1:], strict=True):
        for neighbour in (flat - stride, flat + stride):
            support += (labels[neighbour] == classes) * weight
    return support.astype(np.int64)


def _odds(costs: np.ndarray) -> np.ndarray:
    return ODDS.take(costs - costs.min(axis=0), mode="clip").astype(np.int64)


def _expected(odds: np.ndarray, values: np.ndarray) -> np.ndarray:
    return UNIT * (odds * values).sum(axis=0) // odds.sum(axis=0)
