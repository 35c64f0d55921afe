"""Labels each voxel by its posterior marginal, at a fixed number of classes."""

from functools import partial

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels.lattice import Lattice
from smapdask.model import GreyScale, Mixture
from smapdask.runtime.blocks import Patch, Read
from smapdask.stages.rjmcmc.chain import MOST_SWEEPS_A_TASK, Chain
from smapdask.stages.statistics import ClassStatistics, measure_classes
from smapdask.volume import Volume

SETTLING_PASSES = 2
TALLIED_PASSES = 6


def label_by_marginals(
    chain: Chain, outputs: list[Volume], refit: bool
) -> tuple[tuple[Mixture, ...], ClassStatistics]:
    """Fill the labels, and the probabilities if `outputs` has both. Classes go by rising mean."""
    tallies = [chain.new_volume(chain.count) for _ in range(2)]
    with chain.runner.progress.step("Sampling", SETTLING_PASSES + TALLIED_PASSES) as advance:
        for index in range(-SETTLING_PASSES, TALLIED_PASSES):
            tallies.reverse()
            tally, earlier = tallies[0] if index >= 0 else None, tallies[1] if index > 0 else None
            chain.sweep(MOST_SWEEPS_A_TASK, tally, earlier)
            if refit:
                chain.update()
            chain.record()
            advance()
    means, covariances = chain.trace.states[-1]
    order = means.mean(axis=1).argsort() if refit else np.arange(chain.count)
    scales = chain.target.units.scales
    function = partial(_most_frequent, order, scales, chain.codes.shape, len(outputs) > 1)
    statistics = chain.map(function, [Read(tallies[0]), Read(chain.codes)], outputs)
    return tuple(Mixture(np.ones(1), means[[k]], covariances[[k]]) for k in order), statistics


def _most_frequent(
    order: np.ndarray,
    scales: tuple[GreyScale, ...],
    whole: Triple,
    with_probabilities: bool,
    core: Box,
    tally: Patch,
    codes: Patch,
) -> tuple[list[np.ndarray], ClassStatistics]:
    counts = tally.values[order]
    labels, most = np.zeros(core.shape, np.uint8), np.zeros(core.shape, np.uint8)
    for label, count in enumerate(counts, start=1):
        np.maximum(labels, (count > most) * np.uint8(label), out=labels)
        np.maximum(most, count, out=most)
    outputs = [labels]
    if with_probabilities:
        outputs.append(counts / np.float32(TALLIED_PASSES * MOST_SWEEPS_A_TASK))
    lattice = Lattice.of(labels)
    return outputs, measure_classes(
        codes.values, lattice, core.start, core, whole, len(order), scales
    )
