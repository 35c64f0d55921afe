"""The chain against a sum over every labelling of a tiny lattice."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from smapdask.model import GreyScale
from smapdask.rjmcmc import chain as chain_module
from smapdask.rjmcmc.burn_in import start_at_random
from smapdask.rjmcmc.chain import Chain
from smapdask.rjmcmc.conjugate import Belief
from smapdask.rjmcmc.default_moves import DefaultMoves
from smapdask.rjmcmc.paper_moves import PaperMoves
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

SQUARE = np.array([[[[39, 42, 56], [40, 52, 60], [45, 62, 58]]]])
CUBE = np.array([[[[37, 41], [44, 55]], [[47, 59], [61, 57]]]])
# Code 0 is a masked voxel.
TWO_CHANNELS = np.array([[[[39, 42, 56], [0, 52, 60]]], [[[55, 51, 40], [0, 48, 45]]]])
# A prior and steps of one size, so that the paper's random walks mix in a short run.
KAPPA, A, B = 1.0, 3.0, 0.012
MOVES = {"default": DefaultMoves(), "paper": PaperMoves(grey_level=0.045)}
ITERATIONS = {"default": 6000, "paper": 24000}  # the paper's jumps are accepted far less often
MOST_CLASSES, PENALTY, BATCHES = 3, 0.02, 30


def make_chain(codes, moves):
    scale = GreyScale(low=0, step=1, levels=100, span=100, least_spread=0.5)
    chain = Chain(Runner(), Volume(codes.astype(np.uint16), "czyx"), [scale] * len(codes), moves, 1)
    prior = Belief.prior(len(codes), KAPPA, A, B)
    chain.target = replace(
        chain.target, prior=prior, most_classes=MOST_CLASSES, penalty=PENALTY, stiffness=0.5
    )
    start_at_random(chain, 2)
    return chain


def log_marginal(y):
    """Of points (n, d) under one normal-inverse-Wishart class, with the allowance for rounding."""
    n, d = y.shape
    if not n:
        return 0.0
    nu, offset = 2 * A + d - 1, y.mean(axis=0) - 0.5
    scatter = (2 * B + n * 0.01**2 / 12) * np.eye(d) + (y - y.mean(0)).T @ (y - y.mean(0))
    scatter += KAPPA * n / (KAPPA + n) * np.outer(offset, offset)
    return (
        sum(gammaln((nu + n - j) / 2) - gammaln((nu - j) / 2) for j in range(d))
        + (nu * d * math.log(2 * B) - (nu + n) * np.linalg.slogdet(scatter)[1]) / 2
        + d * (math.log(KAPPA / (KAPPA + n)) - n * math.log(math.pi)) / 2
    )


def observed(classes, labels):
    """Whether k is 1, 2 or 3, and whether each voxel has the first one's label, and the last's.

    Labels are exchangeable, so only their marginals relative to another voxel say anything.
    """
    same = [*(labels[1:] == labels[0]), *(labels[1:-1] == labels[-1])]
    return np.array([*(np.arange(1, MOST_CLASSES + 1) == classes), *same], float)


def enumerated(codes, target):
    valid = codes[0] != 0
    y, sites = target.scaling.offsets + codes[:, valid].T / 100, np.argwhere(valid)
    touching = np.abs(sites[:, None] - sites).sum(axis=2) == 1
    marginals = {
        subset: log_marginal(y[list(subset)])
        for subset in itertools.product((False, True), repeat=len(y))
    }
    logs, values = [], []
    for k in range(1, MOST_CLASSES + 1):
        coupling = target.coupling(k)
        log_z = math.log(k) + np.log1p((k - 1) * np.exp(-coupling * touching.sum(0))).sum()
        for labels in map(np.array, itertools.product(range(k), repeat=len(y))):
            edges = (touching & (labels[:, None] != labels)).sum() / 2
            likelihood = sum(marginals[tuple(labels == label)] for label in range(k))
            logs.append(likelihood - coupling * edges - log_z - PENALTY * len(y) * k)
            values.append(observed(k, labels))
    return np.exp(logs - logsumexp(logs)) @ np.array(values)


def standard_errors_off(codes, moves, iterations):
    chain, samples = make_chain(codes, moves), []
    for _ in range(iterations + 100):
        chain.iterate()
        labels = chain.labels.array[0][codes[0] != 0]
        samples.append(
            observed(chain.count, labels if chain.names is None else chain.names[labels])
        )
    batches = np.reshape(samples[100:], (BATCHES, iterations // BATCHES, -1)).mean(axis=1)
    errors = batches.std(axis=0, ddof=1) / math.sqrt(BATCHES)
    assert errors.max() < 0.05, "too short a run to tell anything"
    return np.abs(batches.mean(axis=0) - enumerated(codes, chain.target)) / errors


@pytest.mark.parametrize(
    ("codes", "moves"),
    [(SQUARE, "paper"), (SQUARE, "default"), (CUBE, "default")],
    ids=["3x3-paper", "3x3-default", "2x2x2-default"],
)
def test_the_chain_samples_the_posterior(codes, moves):
    assert standard_errors_off(codes, MOVES[moves], ITERATIONS[moves]).max() < 4


def test_with_two_channels_and_a_mask():
    assert standard_errors_off(TWO_CHANNELS, MOVES["default"], 6000).max() < 4


def test_the_printed_acceptance_ratio_does_not(monkeypatch):
    corrected = chain_module.log_choice_ratio
    monkeypatch.setattr(
        chain_module, "log_choice_ratio", lambda k, chance: corrected(k, chance) - math.log(k + 1)
    )
    assert standard_errors_off(SQUARE, MOVES["default"], 3000).max() > 4
