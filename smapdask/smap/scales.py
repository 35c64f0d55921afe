"""What SMAP does at one scale, on plain arrays. The pass and the fit both call these."""

import math

import numpy as np

from smapdask.geometry import Box, Level, Triple, shrunk
from smapdask.kernels.costs import Evidence, as_bytes
from smapdask.kernels.labelling import label
from smapdask.kernels.lattice import Lattice
from smapdask.kernels.octree import coarsen
from smapdask.model import Theta
from smapdask.runtime.blocks import Patch
from smapdask.runtime.sites import sparse_sites
from smapdask.smap import transitions

MOST_VOXELS_A_SITE = 512
FEWEST_COARSEST_SITES = 64


def deepest_pyramid(finest: Level) -> int:
    """The most scales below the coarsest that suit an image; at least one."""
    scales, top, voxels_a_site = 1, finest.coarser(), math.prod(finest.factors)
    while math.prod(top.coarser().shape) >= FEWEST_COARSEST_SITES:
        voxels_a_site *= math.prod(top.factors)
        if voxels_a_site > MOST_VOXELS_A_SITE:
            break
        scales, top = scales + 1, top.coarser()
    return scales


def coarser_costs(evidence: Evidence, level: Level, theta: Theta) -> np.ndarray:
    """Equation 17, as the pyramid stores it."""
    return as_bytes(coarsen(evidence, level.factors, theta.theta0))


def coarsest_labels(costs: np.ndarray) -> np.ndarray:
    """The first class with the least cost, which is always 1; and 0 where there is no data."""
    labels = np.zeros(costs.shape[1:], np.uint8)
    for k in range(len(costs), 0, -1):
        labels += (costs[k - 1] == 1) * (np.uint8(k) - labels)
    return labels


def own_parents(evidence: Evidence, origin: Triple, level: Level, theta: Theta) -> Patch:
    """For a block that starts on a parent's corner, if the scale above it is the coarsest."""
    labels = coarsest_labels(coarsen(evidence, level.factors, theta.theta0))
    return Patch(labels[None], shrunk(origin, level.factors))


class Labelling:
    """Equation 22 on a block that starts at `origin`, given the labels of the scale above."""

    def __init__(
        self,
        evidence: Evidence,
        origin: Triple,
        above: Patch,
        level: Level,
        theta: Theta,
        sweeps: int,
    ) -> None:
        self.evidence, self.origin, self.level, self.theta = evidence, origin, level, theta
        self.weights, pulls = transitions.stencils(level), (theta.theta1, theta.theta2)
        self.parents = Lattice.from_parents(
            above.values[0], above.origin, level.factors, origin, evidence.shape
        )
        self.lattice = label(
            evidence, self.parents, origin, stencils=self.weights, theta=pulls, sweeps=sweeps
        )

    def counts(self, core: Box) -> transitions.TransitionCounts:
        """What the sites of `core` say of theta."""
        sites = sparse_sites(self.level.shape, transitions.SITES, core) - np.c_[list(self.origin)]
        costs = self.evidence.at(np.ravel_multi_index(tuple(sites), self.evidence.shape))
        return transitions.count_transitions(
            costs, sites, self.parents, self.lattice, self.weights, self.theta
        )
