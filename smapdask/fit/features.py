"""Local mean and local spread of a sample's voxels."""

import math
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Level
from smapdask.kernels.blur import blurred, gaussian_weights
from smapdask.runtime.sites import thinning_period

MOST_VOXELS = 1 << 18
SPREAD_SIGMA = 1.5  # a spread needs more voxels than a mean


class Features(NamedTuple):
    """Of n voxels of the sample.

    Attributes:
        sites: Their flat indices.
        means: (channels, n), in units of each channel's noise.
        noises: That noise, in codes.
        log_spread: (n,).
        flatness: (n,), 1 for the half that are least like an edge, and 2 for the flattest 15%.
        independence: What one of them is worth in independent draws, at most 1.
    """

    sites: np.ndarray
    means: np.ndarray
    noises: np.ndarray
    log_spread: np.ndarray
    flatness: np.ndarray
    independence: float

    @property
    def mean_codes(self) -> np.ndarray:
        return self.means * self.noises[:, None].astype(float)


def local_features(codes: np.ndarray, level: Level, sigma: float) -> Features:
    """Of valid voxels, smoothed by `sigma` voxels."""
    valid = codes[0] != 0
    sites = np.flatnonzero(valid)
    period = thinning_period(level.shape, len(sites) // MOST_VOXELS)
    sites = sites[::period]
    smooth, widely = (
        _Smoother(valid, level, sigma),
        _Smoother(valid, level, max(sigma, SPREAD_SIGMA)),
    )
    means, noises, spread, slope = [], [], np.zeros(len(sites)), np.zeros(len(sites))
    for channel in codes:
        mean = smooth(channel)
        roughness = widely(np.abs(channel - mean) * valid).reshape(-1)[sites] + 0.25
        noise = np.median(roughness)
        noises.append(noise)
        means.append(mean.reshape(-1)[sites] / noise)
        spread += (roughness / noise) ** 2
        slope += _squared_gradient(mean, valid, sites) / noise**2
    # Relative to the local spread, or a noisy phase would count as one great edge.
    edginess = slope / spread
    low, usual = np.quantile(edginess, [0.15, 0.5])
    flatness = (edginess <= usual).astype(np.uint8) + (edginess <= low)
    footprint = math.prod(max(2 * sigma * closeness, 1) for closeness in level.closeness)
    # Where even the flattest voxels lie on slopes, the noise is smooth and its draws are fewer.
    independence = min(period / (footprint * max(min(usual, 3 * low), 1) ** 1.5), 1)
    return Features(
        sites, np.array(means), np.array(noises), np.log(spread) / 2, flatness, independence
    )


class _Smoother:
    """A Gaussian mean over valid voxels only."""

    def __init__(self, valid: np.ndarray, level: Level, sigma: float) -> None:
        self.weights = [gaussian_weights(sigma * closeness) for closeness in level.closeness]
        self.total = np.maximum(blurred(valid, self.weights), 1e-6)

    def __call__(self, zero_where_invalid: np.ndarray) -> np.ndarray:
        return blurred(zero_where_invalid, self.weights) / self.total


def _squared_gradient(values: np.ndarray, valid: np.ndarray, sites: np.ndarray) -> np.ndarray:
    flat, total = values.reshape(-1), np.zeros(len(sites))
    positions = np.unravel_index(sites, values.shape)
    for position, size, stride in zip(positions, values.shape, valid.strides, strict=True):
        before, after = sites - stride * (position > 0), sites + stride * (position < size - 1)
        before, after = (np.where(valid.reshape(-1)[end], end, sites) for end in (before, after))
        total += ((flat[after] - flat[before]) * stride / np.maximum(after - before, 1)) ** 2
    return total
