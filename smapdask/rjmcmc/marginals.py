"""Labels each voxel by its posterior marginal, at a fixed number of classes."""

from dataclasses import replace
from functools import partial

import numpy as np

from smapdask.geometry import Box, triple
from smapdask.kernels.lattice import Lattice
from smapdask.model import Mixture, Model, by_rising_mean
from smapdask.rjmcmc.chain import MOST_SWEEPS_A_TASK, Chain
from smapdask.runtime.blocks import Patch, Read
from smapdask.scanner.scan import Encoder, Scan
from smapdask.smap.finish import Finish, finishing_halo
from smapdask.smap.likelihood import evidence_for
from smapdask.smap.statistics import ClassStatistics
from smapdask.volume import Volume

SETTLING_PASSES = 2
TALLIED_PASSES = 6


def tally_labels(chain: Chain, refit: bool) -> Volume:
    """How often each voxel takes each label."""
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
    return tallies[0]


def most_frequent(counts: np.ndarray) -> Lattice:
    lattice = Lattice.empty(triple(counts.shape[1:]))
    most = np.zeros(lattice.shape, np.uint8)
    for label, count in enumerate(counts, start=1):
        np.maximum(lattice.labels, (count > most) * np.uint8(label), out=lattice.labels)
        np.maximum(most, count, out=most)
    return lattice


def label_by_marginals(
    chain: Chain, scan: Scan, model: Model, outputs: list[Volume], refit: bool, keep_order: bool
) -> tuple[Model, ClassStatistics]:
    """Fill the labels, and the probabilities if `outputs` has both.

    A model with a boundary stage refines them, and keeps the mixtures that the stage learned with.
    """
    tally = tally_labels(chain, refit)
    order = np.arange(chain.count)
    if refit and not model.boundary:
        means, covariances = chain.trace.states[-1]
        drawn = [Mixture(np.ones(1), means[[k]], covariances[[k]]) for k in order]
        model = replace(model, mixtures=tuple(drawn) if keep_order else by_rising_mean(drawn))
        order = np.array([drawn.index(mixture) for mixture in model.mixtures])
    finish, margin = Finish(model, scan.image.level, len(outputs) > 1), finishing_halo(model)
    function = partial(_finish_block, order, scan.encoder(model.grey_scales), finish)
    return model, chain.map(function, [Read(tally, margin), *scan.reads(margin)], outputs)


def _finish_block(
    order: np.ndarray, encoder: Encoder, finish: Finish, core: Box, tally: Patch, *source: Patch
) -> tuple[list[np.ndarray], ClassStatistics]:
    counts, marginals = tally.values[order], None
    if finish.with_probabilities and not finish.model.boundary:
        marginals = counts / np.float32(TALLIED_PASSES * MOST_SWEEPS_A_TASK)
    block = encoder(tally.box, *source, core=core)
    return finish(
        core, block, evidence_for(finish.model, block.codes), most_frequent(counts), marginals
    )
