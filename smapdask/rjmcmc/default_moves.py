"""Conjugate draws, and the mean-field proposal for jumps."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from smapdask.kernels import mean_field
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.lattice import Lattice
from smapdask.rjmcmc.conjugate import Belief, Gaussians, bhattacharyya_distances
from smapdask.rjmcmc.moves import Probes
from smapdask.rjmcmc.passes import Allocator, Placement
from smapdask.rjmcmc.target import Target

BY_MEAN = 0.75  # the other splits are by spread
FROM_PRIOR = 0.1  # lets any pair merge
# Duplicate classes have labels that the mean field would never draw. A trace of a sequential
# proposal lets them merge. It is scored and never drawn, which changes a jump by at most this.
SEQUENTIAL = 1e-6


class Posterior(NamedTuple):
    belief: Belief

    def draw(self, random: np.random.Generator) -> Gaussians:
        return self.belief.draw(random)

    def log_density(self, classes: Gaussians) -> float:
        return float(self.belief.log_density(classes).sum())


class TwoSides(NamedTuple):
    """The posteriors of the probe sites on either side of a cut, then the prior."""

    beliefs: Belief

    def draw(self, random: np.random.Generator) -> Gaussians:
        return self.beliefs.pick([2, 2] if random.random() < FROM_PRIOR else [0, 1]).draw(random)

    def log_density(self, classes: Gaussians) -> float:
        logs = self.beliefs.pick([0, 1, 1, 0, 2, 2]).log_density(classes.pick([0, 1] * 3))
        shares = np.log([1 - FROM_PRIOR, 1 - FROM_PRIOR, 2 * FROM_PRIOR])
        return float(np.logaddexp.reduce(logs[::2] + logs[1::2] + shares))


class DefaultMoves:
    def update(
        self, target: Target, classes: Gaussians, moments: np.ndarray, random: np.random.Generator
    ) -> tuple[Gaussians, list[tuple[str, bool]]]:
        return target.prior.given(moments).draw(random), []

    def pair_chances(self, classes: Gaussians) -> np.ndarray:
        """Half uniform, and half in favour of classes that look alike."""
        pairs = np.tri(len(classes.means), k=-1).T
        alike = pairs / (0.01 + np.abs(bhattacharyya_distances(classes)))
        return (pairs / pairs.sum() + alike / alike.sum()) / 2

    def for_pair(self, target: Target, probes: Probes, random: np.random.Generator) -> TwoSides:
        features = probes.local_means if random.random() < BY_MEAN else probes.local_spreads
        feature = features[random.integers(len(features))]
        cut = random.uniform(feature.min(), feature.max()) if feature.size else 0
        sides = probes.moments(target, feature > cut)
        return TwoSides(target.prior.given(np.concatenate([sides, 0 * sides[:1]])))

    def for_union(self, target: Target, moments: np.ndarray) -> Posterior:
        return Posterior(target.prior.given(moments))

    def allocator(self, target: Target, classes: int) -> Allocator:
        return partial(_allocate, target.stencil, round(NAT * target.coupling(classes)))

    def log_allocation(self, log_proposals: np.ndarray) -> float:
        shares = [math.log1p(-SEQUENTIAL), math.log(SEQUENTIAL)]
        return float(np.logaddexp.reduce(log_proposals + shares))


def _allocate(
    stencil: np.ndarray,
    coupling: int,
    spins: Lattice,
    evidence: Evidence,
    placement: Placement,
    key: int | None,
) -> tuple[int, ...]:
    origin, core, whole = placement
    return mean_field.allocate(
        spins.padded,
        evidence.table,
        evidence.codes,
        spins.shape[2],
        np.array([origin, whole, *core.bounds(origin).T]),
        stencil,
        coupling,
        np.uint64(key or 0),
        key is not None,
    )
