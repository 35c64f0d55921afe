"""The 3D SMAP report's equations in plain NumPy and floating point."""

import itertools

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def equation_17(log_likelihoods, factors, theta0):
    classes, *shape = log_likelihoods.shape
    transition = np.exp(-theta0 * (1 - np.eye(classes)))
    transition /= transition.sum(axis=0)
    parents = np.zeros((classes, *(-(-np.array(shape) // factors))))
    for child in np.ndindex(*shape):
        terms = log_likelihoods[:, *child][:, None] + np.log(transition)
        parents[:, *np.array(child) // factors] += logsumexp(terms, axis=0)
    return parents


def _disagreements(labels, sites, classes):
    """Neighbours beyond the volume, or without data, count for no class."""
    inside = (s for s in sites if all(0 <= i < n for i, n in zip(s, labels.shape, strict=True)))
    return sum(np.arange(1, classes + 1) != labels[tuple(site)] for site in inside)


def equation_22(log_likelihoods, valid, parents, factors, theta1, theta2, sweeps):
    classes, labels = len(log_likelihoods), np.zeros(valid.shape, int)
    axes = np.eye(3, dtype=int)

    def best(site, same_scale):
        parent = site // factors
        odd = np.where(site % 2, 1, -1)
        coarse = [parent, *(parent + odd * axes[a] for a in range(3) if factors[a] == 2)]
        score = log_likelihoods[:, *site] - theta1 * _disagreements(parents, coarse, classes)
        if same_scale:
            around = [site + sign * axis for sign, axis in itertools.product((-1, 1), axes)]
            score = score - theta2 * _disagreements(labels, around, classes)
        return score.argmax() + 1

    for site in np.argwhere(valid):
        labels[*site] = best(site, same_scale=False)
    for half_sweep in range(2 * sweeps):
        for site in np.argwhere(valid):
            if site.sum() % 2 == half_sweep % 2:
                labels[*site] = best(site, same_scale=True)
    return labels


def equation_23(points, mixture):
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    terms = [np.log(w) + multivariate_normal(m, r).logpdf(points.T) for w, m, r in parts]
    return logsumexp(terms, axis=0)
