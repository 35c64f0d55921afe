"""Removes false shells from first labels.

Where a dark phase meets a bright one, blur passes through the grey of any phase in between, and
an engine labels a thin shell of it. A simulated scan would take that shell for the truth.
"""

import numpy as np

from smapdask.kernels.blur import blurred
from smapdask.scanner.imaging import Scanner, clean_scan

LEAST_SHARE = 1e-4
NEIGHBOURHOOD = 5  # voxels over which the steepness is averaged
LEAST_STEEPNESS = 0.7  # of an edge with no layer in it


def without_shells(codes: np.ndarray, labels: np.ndarray, scanner: Scanner) -> np.ndarray:
    """A real layer between darker and brighter classes makes the edge less steep than others."""
    if len(scanner.means) < 3:
        return labels
    greys = (scanner.means / np.sqrt(scanner.noise.mean(axis=0))).sum(axis=1)
    by_rank = np.append(0, greys.argsort() + 1).astype(np.uint8)
    ranks, valid = by_rank.argsort().astype(np.uint8)[labels], labels != 0
    reach, one = np.rint(1 + scanner.sigmas).astype(int), np.uint8(1)
    darkest = _extreme(np.minimum, ranks - one, reach) + one  # no data wraps to the top
    brightest = _extreme(np.maximum, ranks, reach)
    between = valid & (darkest < ranks) & (ranks < brightest)
    if between.sum() < LEAST_SHARE * valid.sum():
        return labels

    sites = np.flatnonzero(between)
    options = by_rank[darkest.take(sites)], by_rank[brightest.take(sites)]
    seen = (clean_scan(labels, scanner)[0] + codes).reshape(len(codes), -1)[:, sites].T / 2
    weights = 1 / scanner.noise.mean(axis=0)
    dark, bright = ((seen - scanner.means[each - 1]) ** 2 @ weights for each in options)
    direct = labels.copy()
    direct.put(sites, np.where(dark < bright, *options))

    matched, steepness = _slopes(codes, clean_scan(direct, scanner)[0], weights, valid)
    elsewhere = ~_extreme(np.maximum, between, reach)
    usual = matched[elsewhere].sum() / max(steepness[elsewhere].sum(), 1e-9)
    excess = (matched - LEAST_STEEPNESS * usual * steepness) * between
    return np.where(blurred(excess, [np.ones(NEIGHBOURHOOD)] * 3) > 0, direct, labels)


def _slopes(
    codes: np.ndarray, modelled: np.ndarray, weights: np.ndarray, valid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The product of the real gradient with the modelled one, and the modelled one's square."""
    matched, steepness = np.zeros((2, *valid.shape), np.float32)
    for real, model, weight in zip(codes, modelled, weights.tolist(), strict=True):
        for axis in range(3):
            before, here, after = ((slice(None),) * axis + (part,) for part in np.s_[:-2, 1:-1, 2:])
            slope = (model[after] - model[before]) * (valid[after] & valid[before])
            matched[here] += (
                weight * slope * np.subtract(real[after], real[before], dtype=np.float32)
            )
            steepness[here] += weight * slope**2
    return matched, steepness


def _extreme(pick: np.ufunc, values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The least or the greatest value within `reach` along each axis."""
    for axis in np.repeat(range(3), reach):
        low, high = ((slice(None),) * axis + (part,) for part in np.s_[:-1, 1:])
        source, values = values, values.copy()
        pick(values[low], source[high], out=values[low])
        pick(values[high], source[low], out=values[high])
    return values
