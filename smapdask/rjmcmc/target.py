"""The posterior that the chain samples.

    pi(k, x, classes) ~ exp(-penalty N k) prod p(class) prod f(y | class) exp(-J(k) D(x)) / Z(k)

D is the weight of the edges between unlike labels. The paper's pseudo-likelihood Z depends on
x and rewards boundaries, and its priors let k drift upwards; these replace them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smapdask.kernels.costs import NAT
from smapdask.kernels.gaussians import Components, class_costs
from smapdask.kernels.labelling import MAX_THETA
from smapdask.kernels.lattice import FULL_WEIGHT
from smapdask.model import GreyScale, Mixture, decoding
from smapdask.rjmcmc.conjugate import Belief, Gaussians

PAPER_COUPLING = 3.0  # twice its beta


@dataclass(frozen=True)
class Scaling:
    """The sampler's y = offset + slope * code, which puts the bulk of each channel in [0, 1].

    Attributes:
        rounding: The variance h^2 / 12 that rounding to grey steps hides.
    """

    scales: tuple[GreyScale, ...]
    offsets: np.ndarray
    slopes: np.ndarray
    rounding: np.ndarray

    @classmethod
    def of(cls, scales: Sequence[GreyScale], middle_codes: np.ndarray) -> Scaling:
        slopes = np.array([scale.step / scale.span for scale in scales])
        rounding = np.array([(2 * scale.least_spread / scale.span) ** 2 / 12 for scale in scales])
        return cls(tuple(scales), 0.5 - slopes * middle_codes, slopes, rounding)

    def moments(self, of_codes: np.ndarray) -> np.ndarray:
        change = np.diag([1, *self.slopes])
        change[1:, 0] = self.offsets
        of_codes = of_codes.astype(float)
        return change @ of_codes @ change.T + of_codes[:, :1, :1] * np.diag([0, *self.rounding])

    def costs(self, classes: Gaussians, codes: np.ndarray) -> np.ndarray:
        """For codes (d, n), with the same allowance for rounding as `moments`."""
        count = len(classes.means)
        log_scales, means, whitening = Components.of(np.ones(count), *classes)
        log_scales -= (whitening**2 * self.rounding).sum(axis=(1, 2)) / 2
        rows = np.column_stack([self.offsets, self.slopes])
        return class_costs(codes, rows, np.arange(count + 1), log_scales, means, whitening)

    def in_image_units(self, classes: Gaussians) -> Gaussians:
        origins, spans = self._to_image()
        return Gaussians(
            origins + spans * classes.means, classes.covariances * np.outer(spans, spans)
        )

    def from_mixtures(self, mixtures: Sequence[Mixture]) -> Gaussians:
        origins, spans = self._to_image()
        means = np.array([mixture.mean for mixture in mixtures])
        covariances = np.array([mixture.covariance for mixture in mixtures])
        return Gaussians((means - origins) / spans, covariances / np.outer(spans, spans))

    def _to_image(self) -> tuple[np.ndarray, np.ndarray]:
        spans = np.array([scale.span for scale in self.scales])
        zeros = decoding(self.scales)[:, 0]
        return zeros - spans * self.offsets, spans


@dataclass(frozen=True)
class Target:
    """The posterior that a chain samples.

    Attributes:
        stencil: The weights of a site's neighbours.
        degrees: How many valid voxels have each total weight of valid neighbours.
        stiffness: Scales J. Burn-in varies it.
        fixed_coupling: A J for every k, in place of one that grows with k.
    """

    scaling: Scaling
    prior: Belief
    stencil: np.ndarray
    degrees: np.ndarray
    stiffness: float = 1.0
    fixed_coupling: float | None = None
    penalty: float = 0.002
    most_classes: int = 20

    def coupling(self, classes: int) -> float:
        """J(k), rounded as the kernels round it."""
        # More classes need a stronger pull to stay in order, as do fewer neighbours.
        axes = max(self.stencil[1:].sum() / FULL_WEIGHT, 2)
        chosen = self.fixed_coupling or self.stiffness * 3 / axes * (
            0.5 + 0.23 * math.sqrt(classes)
        )
        return round(NAT * min(chosen, MAX_THETA)) / NAT

    def log_label_prior(self, classes: int, edges: int) -> float:
        """log p(k) p(x | k), for labels whose disagreeing edges weigh `edges`."""
        coupling = self.coupling(classes) / FULL_WEIGHT
        flips = np.exp(-coupling * np.arange(len(self.degrees)))
        log_z = math.log(classes) + self.degrees @ np.log1p((classes - 1) * flips)
        return float(-self.penalty * self.degrees.sum() * classes - coupling * edges - log_z)

    def log_classes(self, classes: Gaussians, moments: np.ndarray) -> np.ndarray:
        """Each class's prior times the likelihood of its voxels."""
        return self.prior.log_density(classes) + classes.log_likelihood(moments)


def vague_prior(channels: int) -> Belief:
    return Belief.prior(channels, strength=0.01, a=1.0, b=1e-4)
