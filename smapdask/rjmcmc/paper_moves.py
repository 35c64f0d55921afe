"""The paper's moves M and V, and its jumps with CA1, CA2 and SRUR."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smapdask.rjmcmc import srur
from smapdask.rjmcmc.conjugate import Gaussians
from smapdask.rjmcmc.moves import Probes
from smapdask.rjmcmc.passes import Allocator
from smapdask.rjmcmc.target import Target

WALK_VARIANCE = 25  # in grey levels, as are the paper's other steps
JUMP_VARIANCE = 5
WALKS_A_JUMP = 2  # of each of M and V: the paper's 0.004 against 0.002


class Perturbed(NamedTuple):
    """Clustering's answer plus Gaussian noise on each mean and each distinct covariance entry."""

    centre: Gaussians
    mean_step: float
    covariance_step: float

    def draw(self, random: np.random.Generator) -> Gaussians:
        means, covariances = self.centre
        noise = np.tril(random.standard_normal(covariances.shape))
        noise += np.tril(noise, -1).swapaxes(1, 2)
        means = means + self.mean_step * random.standard_normal(means.shape)
        return Gaussians(means, covariances + self.covariance_step * noise)

    def log_density(self, classes: Gaussians) -> float:
        """Of the unordered set: either draw may have become either class."""
        orders = ([0, 1], [1, 0]) if len(classes.means) == 2 else ([0],)
        return float(np.logaddexp.reduce([self._ordered(classes.pick(order)) for order in orders]))

    def _ordered(self, classes: Gaussians) -> float:
        distinct = np.tri(classes.means.shape[1], dtype=bool)
        total = 0.0
        for noise, step in (
            (classes.means - self.centre.means, self.mean_step),
            ((classes.covariances - self.centre.covariances)[:, distinct], self.covariance_step),
        ):
            total -= ((noise / step) ** 2).sum() / 2 + noise.size * math.log(step * math.tau**0.5)
        return total


@dataclass(frozen=True)
class PaperMoves:
    grey_level: float = 1 / 256

    def update(
        self, target: Target, classes: Gaussians, moments: np.ndarray, random: np.random.Generator
    ) -> tuple[Gaussians, list[tuple[str, bool]]]:
        outcomes, means, covariances = [], classes.means.copy(), classes.covariances.copy()
        for move in ("mean", "variance") * WALKS_A_JUMP:
            index = int(random.integers(len(means)))
            old = Gaussians(means, covariances).pick([index])
            new = self._around(old, WALK_VARIANCE).draw(random)
            new = old._replace(means=new.means) if move == "mean" else new._replace(means=old.means)
            accepted = new.is_proper
            if accepted:
                before, after = target.log_classes(old.joined(new), moments[[index, index]])
                accepted = bool(after - before > -random.exponential())
            if accepted:
                means[index], covariances[index] = new.means[0], new.covariances[0]
            outcomes.append((move, accepted))
        return Gaussians(means, covariances), outcomes

    def pair_chances(self, classes: Gaussians) -> np.ndarray:
        pairs = np.tri(len(classes.means), k=-1).T
        return pairs / pairs.sum()

    def for_pair(self, target: Target, probes: Probes, random: np.random.Generator) -> Perturbed:
        return self._around(ca1(probes.moments(target, ca2(probes.codes))), JUMP_VARIANCE)

    def for_union(self, target: Target, moments: np.ndarray) -> Perturbed:
        return self._around(ca1(moments), JUMP_VARIANCE)

    def allocator(self, target: Target, classes: int) -> Allocator:
        return srur.allocate

    def log_allocation(self, log_proposals: np.ndarray) -> float:
        return float(log_proposals[0])

    def _around(self, centre: Gaussians, variance: float) -> Perturbed:
        step = math.sqrt(variance) * self.grey_level
        return Perturbed(centre, step, step * self.grey_level)


def ca1(moments: np.ndarray) -> Gaussians:
    """The mean and covariance of each set. An empty one stands at mid-grey."""
    counts = moments[:, :1, :1]
    averages = moments / np.maximum(counts, 1)
    means = averages[:, 0, 1:]
    covariances = averages[:, 1:, 1:] - means[:, :, None] * means[:, None, :]
    return Gaussians(np.where(counts[:, 0] > 0, means, 0.5), covariances)


def ca2(points: np.ndarray) -> np.ndarray:
    """Two-means from the infimum and the supremum of `points` (d, n): which join the upper."""
    upper = np.zeros(points.shape[1], bool)
    if not points.size:
        return upper
    low, high = points.min(axis=1), points.max(axis=1)
    for _ in range(50):
        previous, upper = upper, (high - low) @ points > (high - low) @ (high + low) / 2
        if (upper == previous).all() or upper.all() or not upper.any():
            break
        low, high = points[:, ~upper].mean(axis=1), points[:, upper].mean(axis=1)
    return upper
