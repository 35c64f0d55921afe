"""Gaussian classes and their normal-inverse-Wishart prior, which for one channel is the NIG.

Everything is batched over classes. Moments are sums of v v^T, where v = (1, y).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

LOG_2PI = math.log(2 * math.pi)


class Gaussians(NamedTuple):
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, d)

    def pick(self, indices: list[int] | np.ndarray) -> Gaussians:
        return Gaussians(self.means[indices], self.covariances[indices])

    def joined(self, other: Gaussians) -> Gaussians:
        return Gaussians(*map(np.concatenate, zip(self, other, strict=True)))

    @property
    def is_proper(self) -> bool:
        return bool((np.linalg.eigvalsh(self.covariances) > 0).all())

    def log_likelihood(self, moments: np.ndarray) -> np.ndarray:
        """Of each class, for the voxels that `moments` (k, d + 1, d + 1) sum over."""
        counts, sums = moments[:, 0, 0], moments[:, 0, 1:]
        cross = _outer(sums, self.means)
        scatter = moments[:, 1:, 1:] - 2 * cross + counts[:, None, None] * _outer(self.means)
        distance = (np.linalg.inv(self.covariances) * scatter).sum(axis=(1, 2))
        return (
            -(counts * (self.means.shape[1] * LOG_2PI + _log_det(self.covariances)) + distance) / 2
        )


class Belief(NamedTuple):
    """Normal-inverse-Wishart distributions. One of them broadcasts over several classes."""

    centres: np.ndarray  # (k, d)
    strengths: np.ndarray  # (k,), kappa
    freedoms: np.ndarray  # (k,), nu = 2 a + d - 1
    scatters: np.ndarray  # (k, d, d), psi = 2 b

    @classmethod
    def prior(cls, channels: int, strength: float, a: float, b: float) -> Belief:
        freedom, scatter = 2 * a + channels - 1, 2 * b * np.eye(channels)
        return cls(
            np.full((1, channels), 0.5), np.array([strength]), np.array([freedom]), scatter[None]
        )

    def pick(self, indices: list[int]) -> Belief:
        return Belief(*(part[indices] for part in self))

    def given(self, moments: np.ndarray) -> Belief:
        strengths = self.strengths + moments[:, 0, 0]
        weighted = self.strengths[:, None] * self.centres
        sums = weighted + moments[:, 0, 1:]
        centres = sums / strengths[:, None]
        scatters = self.scatters + moments[:, 1:, 1:] + _outer(weighted, self.centres)
        freedoms = self.freedoms + moments[:, 0, 0]
        return Belief(centres, strengths, freedoms, scatters - _outer(sums, centres))

    def draw(self, random: np.random.Generator) -> Gaussians:
        """By Bartlett's decomposition of the Wishart."""
        classes, channels = self.centres.shape
        diagonal = np.arange(channels)
        bartlett = random.standard_normal((classes, channels, channels)) * np.tri(channels, k=-1)
        bartlett[:, diagonal, diagonal] = np.sqrt(
            random.chisquare(self.freedoms[:, None] - diagonal)
        )
        roots = np.linalg.cholesky(self.scatters) @ np.linalg.inv(bartlett).swapaxes(1, 2)
        offsets = (roots @ random.standard_normal((classes, channels, 1)))[..., 0]
        means = self.centres + offsets / np.sqrt(self.strengths)[:, None]
        return Gaussians(means, roots @ roots.swapaxes(1, 2))

    def log_density(self, classes: Gaussians) -> np.ndarray:
        channels = self.centres.shape[1]
        offsets = self.strengths[:, None, None] * _outer(classes.means - self.centres)
        distance = (np.linalg.inv(classes.covariances) * (self.scatters + offsets)).sum(axis=(1, 2))
        log_gamma = gammaln((self.freedoms[:, None] - np.arange(channels)) / 2).sum(axis=1)
        log_gamma += channels * (channels - 1) * math.log(math.pi) / 4
        twice = (
            channels * (np.log(self.strengths) - LOG_2PI)
            + self.freedoms * (_log_det(self.scatters) - channels * math.log(2))
            - (self.freedoms + channels + 2) * _log_det(classes.covariances)
            - distance
        )
        return twice / 2 - log_gamma


def bhattacharyya_distances(classes: Gaussians) -> np.ndarray:
    """(k, k)."""
    pooled = (classes.covariances[:, None] + classes.covariances) / 2
    offsets = _outer(classes.means[:, None] - classes.means)
    own = _log_det(classes.covariances)
    apart = (np.linalg.inv(pooled) * offsets).sum(axis=(2, 3)) / 8
    return apart + _log_det(pooled) / 2 - (own[:, None] + own) / 4


def _outer(first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    return first[..., :, None] * (first if second is None else second)[..., None, :]


def _log_det(matrices: np.ndarray) -> np.ndarray:
    return np.linalg.slogdet(matrices)[1]
