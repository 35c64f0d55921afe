"""Fits a class's Gaussian mixture, with its order chosen by MDL (Bouman's Cluster)."""

import itertools
import math

import numpy as np

from smapdask.kernels.gaussians import Components, expectation
from smapdask.kernels.jit import plain
from smapdask.model import Mixture

MOST_COMPONENTS = 5
MOST_SAMPLES = 4096  # as MDL counts them; a gigavoxel would justify any order
MOST_EM_STEPS = 60
EM_TOLERANCE = 0.05  # nats over all samples


def fit_mixture(
    points: np.ndarray,
    counts: np.ndarray,
    least_spreads: np.ndarray,
    most_components: int = MOST_COMPONENTS,
    start: Mixture | None = None,
) -> Mixture:
    """The mixture with the least description length for `points` (d, n) seen `counts` times.

    Components are merged one by one, from those of `start` if it has several.
    """
    points, channels = plain(points, float), len(points)
    samples = min(float(counts.sum()), MOST_SAMPLES)
    counts = counts * (samples / counts.sum())
    floor = np.diag(least_spreads**2)
    parameters = 1 + channels + channels * (channels + 1) // 2
    order = max(min(most_components, points.shape[1], int(samples / (4 * parameters))), 1)
    mixture, candidates = _spread_along_main_axis(points, counts, order, floor), []
    mixture = start if start and len(start.weights) > 1 else mixture
    while True:
        mixture, log_likelihood = _em(mixture, points, counts, floor)
        order = len(mixture.weights)
        length = -log_likelihood + (order * parameters - 1) * math.log(samples * channels) / 2
        candidates.append((length, order, mixture))
        if order == 1:
            return min(candidates, key=lambda candidate: candidate[:2])[2]
        mixture = _merge_closest_pair(mixture)


def _spread_along_main_axis(
    points: np.ndarray, counts: np.ndarray, order: int, floor: np.ndarray
) -> Mixture:
    covariance = np.atleast_2d(np.cov(points, aweights=counts, bias=True)) + floor
    spreads = np.sqrt(covariance.diagonal())
    axis = np.linalg.eigh(covariance / np.outer(spreads, spreads))[1][:, -1] / spreads
    ranked = np.argsort(axis @ points, kind="stable")
    quantiles = (np.arange(order) + 0.5) / order * counts.sum()
    means = points[:, ranked[np.searchsorted(counts[ranked].cumsum(), quantiles)]].T
    return Mixture(np.full(order, 1 / order), means, np.tile(covariance / order, (order, 1, 1)))


def _em(
    mixture: Mixture, points: np.ndarray, counts: np.ndarray, floor: np.ndarray
) -> tuple[Mixture, float]:
    previous = -math.inf
    for _ in range(MOST_EM_STEPS):
        components = Components.of(mixture.weights, mixture.means, mixture.covariances)
        log_likelihood, moments = expectation(points, counts, *components)
        alive = moments[:, 0, 0] > 1e-6
        sizes = moments[alive, 0, 0]
        moments = moments[alive] / sizes[:, None, None]
        shifts = moments[:, 0, 1:]
        covariances = moments[:, 1:, 1:] - shifts[:, :, None] * shifts[:, None, :] + floor
        mixture = Mixture(sizes / sizes.sum(), mixture.means[alive] + shifts, covariances)
        if abs(log_likelihood - previous) < EM_TOLERANCE:
            break
        previous = log_likelihood
    return mixture, log_likelihood


def _merge_closest_pair(mixture: Mixture) -> Mixture:
    """Pool the pair with the least Na log(|R|/|Ra|) + Nb log(|R|/|Rb|)."""
    pairs = np.array(list(itertools.combinations(range(len(mixture.weights)), 2)))
    weights = mixture.weights[pairs]
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = np.einsum("pj,pjd->pd", shares, mixture.means[pairs])
    offsets = mixture.means[pairs] - means[:, None]
    scatter = mixture.covariances[pairs] + offsets[..., :, None] * offsets[..., None, :]
    pooled = np.einsum("pj,pjab->pab", shares, scatter)
    growth = (
        np.linalg.slogdet(pooled)[1][:, None] - np.linalg.slogdet(mixture.covariances)[1][pairs]
    )
    best = (weights * growth).sum(axis=1).argmin()
    rest = np.delete(np.arange(len(mixture.weights)), pairs[best])
    return Mixture(
        np.append(mixture.weights[rest], weights[best].sum()),
        np.concatenate([mixture.means[rest], means[best : best + 1]]),
        np.concatenate([mixture.covariances[rest], pooled[best : best + 1]]),
    )
