"""SMAP and the sampler on codes that are in memory, from the functions that label a volume."""

from dataclasses import replace

import numpy as np

from smapdask.geometry import Box, Level
from smapdask.kernels.costs import Evidence
from smapdask.kernels.lattice import Lattice
from smapdask.model import Model
from smapdask.rjmcmc.chain import Chain
from smapdask.rjmcmc.default_moves import DefaultMoves
from smapdask.rjmcmc.marginals import most_frequent, tally_labels
from smapdask.rjmcmc.whole_volume import start_from_model
from smapdask.runtime.blocks import Patch
from smapdask.runtime.runner import Runner
from smapdask.smap import transitions
from smapdask.smap.likelihood import mixture_evidence
from smapdask.smap.scales import Labelling, coarser_costs, coarsest_labels
from smapdask.smap.statistics import ClassStatistics, measure_classes
from smapdask.volume import Volume

ORIGIN = (0, 0, 0)
THETA_TOLERANCE = 0.05


def smap_labels(level: Level, model: Model, codes: np.ndarray) -> np.ndarray:
    pyramid, labels = _pyramid(level, model, codes)
    for evidence, own, theta in reversed(list(zip(*pyramid, model.thetas, strict=False))):
        above = Patch(labels[None], ORIGIN)
        labels = Labelling(evidence, ORIGIN, above, own, theta, model.sweeps).lattice.labels
    return labels.copy()


def estimate_thetas(
    level: Level, model: Model, codes: np.ndarray, rounds: int = 1
) -> tuple[np.ndarray, Model]:
    """The labels, and the model with new thetas. `rounds` is the SMAP paper's I."""
    (evidence, levels), labels = _pyramid(level, model, codes)
    thetas = list(model.thetas)
    for n in reversed(range(len(thetas))):
        above, whole = Patch(labels[None], ORIGIN), Box.whole(levels[n].shape)
        for _ in range(rounds):
            found = Labelling(evidence[n], ORIGIN, above, levels[n], thetas[n], model.sweeps)
            thetas[n] = transitions.updated(found.theta, found.counts(whole), model.classes)
            if transitions.change(found.theta, thetas[n]) < THETA_TOLERANCE:
                break
        labels = found.lattice.labels
    return labels.copy(), replace(model, thetas=tuple(thetas))


def marginal_labels(level: Level, seed: int, model: Model, codes: np.ndarray) -> np.ndarray:
    chain = Chain(
        Runner(), Volume(codes, "czyx", level.spacing), model.grey_scales, DefaultMoves(), seed
    )
    start_from_model(chain, Volume(smap_labels(level, model, codes), "zyx"), model)
    return most_frequent(tally_labels(chain, refit=True).array).labels.copy()


def class_statistics(model: Model, codes: np.ndarray, labels: np.ndarray) -> ClassStatistics:
    lattice = Lattice.of(labels)
    return measure_classes(model, codes, lattice, ORIGIN, Box.whole(lattice.shape), lattice.shape)


def _pyramid(
    level: Level, model: Model, codes: np.ndarray
) -> tuple[tuple[list[Evidence], list[Level]], np.ndarray]:
    """The evidence and the level of each scale, and the labels of the coarsest."""
    evidence, levels = [mixture_evidence(model, codes)], level.pyramid(len(model.thetas))
    for own, theta in zip(levels, model.thetas, strict=False):
        costs = coarser_costs(evidence[-1], own, theta)
        evidence.append(Evidence.from_bytes(costs))
    return (evidence, levels), coarsest_labels(costs)
