"""What a family of moves must provide. The chain holds the one acceptance rule."""

from typing import NamedTuple, Protocol

import numpy as np

from smapdask.rjmcmc.conjugate import Gaussians
from smapdask.rjmcmc.passes import Allocator
from smapdask.rjmcmc.target import Target


class Proposal(Protocol):
    """A distribution of one class, or of an unordered pair."""

    def draw(self, random: np.random.Generator) -> Gaussians: ...

    def log_density(self, classes: Gaussians) -> float: ...


class Probes(NamedTuple):
    """The probe sites of the class that a jump splits or makes. Each array is (d, n)."""

    codes: np.ndarray
    local_means: np.ndarray
    local_spreads: np.ndarray

    def moments(self, target: Target, upper: np.ndarray) -> np.ndarray:
        """Of the sites that are not `upper`, and of those that are."""
        vectors = np.vstack([np.ones(len(upper)), self.codes])
        return target.scaling.moments(
            np.stack([(vectors * side) @ vectors.T for side in (~upper, upper)])
        )


class Moves(Protocol):
    def update(
        self, target: Target, classes: Gaussians, moments: np.ndarray, random: np.random.Generator
    ) -> tuple[Gaussians, list[tuple[str, bool]]]:
        """New parameters at fixed labels, and whether each named move was accepted."""

    def pair_chances(self, classes: Gaussians) -> np.ndarray:
        """The chance that a merge picks each pair, as an upper triangle (k, k)."""

    def for_pair(self, target: Target, probes: Probes, random: np.random.Generator) -> Proposal:
        """It must depend only on the union, so that a split and its merge see the same one."""

    def for_union(self, target: Target, moments: np.ndarray) -> Proposal: ...

    def allocator(self, target: Target, classes: int) -> Allocator: ...

    def log_allocation(self, log_proposals: np.ndarray) -> float:
        """From the allocator's sums over all blocks, in nats."""
