"""Gaussian mixture densities, equation 23 of the 3D SMAP report."""

import math
from typing import NamedTuple

import numpy as np

from smapdask.kernels.costs import MAX_COST, NAT, either, normalise
from smapdask.kernels.jit import kernel, plain
from smapdask.kernels.lanes import LANES, load, store

STRIP = 1024
MAX_RAW_COST = 1.5 * MAX_COST


class Components(NamedTuple):
    """log(weight * density) = log_scale - |whitening (y - mean)|^2 / 2, for J components."""

    log_scales: np.ndarray  # (J,)
    means: np.ndarray  # (J, d)
    whitening: np.ndarray  # (J, d, d), lower triangular

    @classmethod
    def of(cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Components:
        whitening = np.linalg.inv(np.linalg.cholesky(covariances))
        log_scales = np.log(weights) + np.log(whitening.diagonal(0, 1, 2)).sum(axis=1)
        log_scales -= means.shape[1] * math.log(2 * math.pi) / 2
        return cls(log_scales, plain(means, float), plain(whitening))


@kernel
def log_terms(
    points: np.ndarray, log_scales: np.ndarray, means: np.ndarray, whitening: np.ndarray
) -> np.ndarray:
    """The logarithm of each term of equation 23, as (J, n), at `points` of shape (d, n)."""
    channels, count = points.shape
    terms, white = np.empty((log_scales.size, count)), np.empty(count)
    for j in range(log_scales.size):
        term = terms[j]
        term[:] = log_scales[j]
        for row in range(channels):
            white[:] = 0.0
            for channel in range(row + 1):
                values, mean, weight = (
                    points[channel],
                    means[j, channel],
                    whitening[j, row, channel],
                )
                for i in range(count):
                    white[i] += weight * (values[i] - mean)
            for i in range(count):
                term[i] -= 0.5 * white[i] * white[i]
    return terms


@kernel
def class_costs(
    codes: np.ndarray,
    decoding: np.ndarray,
    first_component: np.ndarray,
    log_scales: np.ndarray,
    means: np.ndarray,
    whitening: np.ndarray,
) -> np.ndarray:
    """Costs (classes, n) of grey codes (d, n), where value = decoding[c] . (1, code).

    Class k owns the components from `first_component[k]` to `first_component[k + 1]`.
    """
    channels, columns = codes.shape
    classes = first_component.size - 1
    costs = np.empty((classes, columns), np.int16)
    raw, term_costs = np.zeros((classes + 1, STRIP), np.int16), np.zeros(STRIP, np.int16)
    for first in range(0, columns, STRIP):
        count = min(STRIP, columns - first)
        points = np.empty((channels, count))
        for channel in range(channels):
            code, offset, step = codes[channel, first:], decoding[channel, 0], decoding[channel, 1]
            for i in range(count):
                points[channel, i] = offset + step * code[i]
                raw[classes, i] = code[i] != 0
        terms = log_terms(points, log_scales, means, whitening)
        peak = terms[0].copy()
        for j in range(1, len(terms)):
            for i in range(count):
                peak[i] = terms[j, i] if terms[j, i] > peak[i] else peak[i]
        for k in range(classes):
            for j in range(first_component[k], first_component[k + 1]):
                target, term = raw[k] if j == first_component[k] else term_costs, terms[j]
                for i in range(count):
                    cost = NAT * (peak[i] - term[i]) + 0.5
                    target[i] = np.int32(cost if cost < MAX_RAW_COST else MAX_RAW_COST)
                for i in range(0, count if j > first_component[k] else 0, LANES):
                    store(raw, k * STRIP + i, either(load(raw, k * STRIP + i), load(term_costs, i)))
        normalise(raw, costs, first, count)
    return costs


@kernel
def expectation(
    points: np.ndarray,
    counts: np.ndarray,
    log_scales: np.ndarray,
    means: np.ndarray,
    whitening: np.ndarray,
) -> tuple[float, np.ndarray]:
    """EM's E step: the log likelihood, and each component's moments of (1, y - its mean)."""
    channels, count = points.shape
    terms = log_terms(points, log_scales, means, whitening)
    order = log_scales.size
    moments = np.zeros((order, channels + 1, channels + 1))
    shares, offset = np.empty(order), np.empty(channels + 1)
    offset[0], log_likelihood = 1.0, 0.0
    for i in range(count):
        peak, total = -np.inf, 0.0
        for j in range(order):
            peak = max(peak, terms[j, i])
        for j in range(order):
            shares[j] = math.exp(terms[j, i] - peak)
            total += shares[j]
        log_likelihood += counts[i] * (peak + math.log(total))
        for j in range(order):
            for a in range(channels):
                offset[a + 1] = points[a, i] - means[j, a]
            share = counts[i] * shares[j] / total
            for a in range(channels + 1):
                for b in range(channels + 1):
                    moments[j, a, b] += share * offset[a] * offset[b]
    return log_likelihood, moments
