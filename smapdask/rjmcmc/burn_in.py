"""Brings a chain from a rough start to its number of classes. This part is heuristic."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels.costs import NAT
from smapdask.kernels.counter_random import uniforms
from smapdask.rjmcmc.chain import Chain
from smapdask.rjmcmc.passes import box_mean
from smapdask.runtime.blocks import Patch, Read, copy_block
from smapdask.volume import Volume

FIRST_CLASSES = 12
SETTLING_SWEEPS = 8
ITERATIONS = 240
PAPER_ITERATIONS = 1000
# The paper makes 10,000 jumps on 100 x 100 pixels. Each costs a pass, so larger images get fewer.
MOST_PAPER_JUMPS, PAPER_JUMP_VOXELS = 10_000, 10_000 * 128**2
# A class that lives on interfaces has no interior. A stiffer prior removes it.
LEAST_INTERIOR_SHARE = 0.05
STIFFENINGS = (1.25, 1.6, 2.0, 2.5)


def start_from_quantiles(chain: Chain) -> None:
    """Equal shares of the local mean, summed over the channels."""
    sums = chain.probes[1].sum(axis=0)[chain.probes[0, 0] != 0]
    shares = np.arange(1, FIRST_CLASSES) / FIRST_CLASSES
    cuts = np.unique(np.quantile(sums, shares)) if sums.size else sums
    chain.map(partial(_between_cuts, cuts), [Read(chain.codes, 1)], [chain.labels])
    chain.begin(len(cuts) + 1)


def start_at_random(chain: Chain, classes: int) -> None:
    function = partial(_at_random, classes, int(chain.random.integers(1 << 62)), chain.codes.shape)
    chain.map(function, [Read(chain.codes)], [chain.labels])
    chain.begin(classes)


def start_from_volume(chain: Chain, labels: Volume, classes: int) -> None:
    chain.map(copy_block, [Read(labels)], [chain.labels])
    chain.begin(classes)


def start_from_labels(chain: Chain, sparse: np.ndarray) -> None:
    """For a chain in memory: give each voxel the class of the labelled ones that suits it."""
    codes = chain.codes.array
    valid, classes = codes[0] != 0, int(sparse.max())
    start_from_volume(chain, Volume(sparse, "zyx"), classes)
    costs = chain.target.scaling.costs(chain.classes, codes.reshape(len(codes), -1))
    local = [box_mean(np.minimum(cost, 5 * NAT).reshape(valid.shape), valid) for cost in costs]
    labels = (np.argmin(local, axis=0) + 1).astype(np.uint8) * valid
    start_from_volume(chain, Volume(labels, "zyx"), classes)


def burn_in(
    chain: Chain, iterations: int = ITERATIONS, advance: Callable[[], None] = lambda: None
) -> None:
    """Classes are born more easily under a weak prior, so it starts weak."""
    for stiffness in np.minimum(np.linspace(0.75, 1.25, iterations), 1):
        chain.stiffen(stiffness)
        chain.iterate(jump=len(chain.trace.states) >= SETTLING_SWEEPS)
        advance()


def remove_interface_classes(chain: Chain) -> None:
    for stiffness in STIFFENINGS:
        chain.iterate(jump=False)
        if chain.interior_shares().min() >= LEAST_INTERIOR_SHARE:
            return
        chain.stiffen(stiffness)
        for _ in range(ITERATIONS // 4):
            chain.iterate()


def as_in_the_paper(chain: Chain, advance: Callable[[], None] = lambda: None) -> None:
    """Without annealing. It starts from one class, because SRUR rarely merges duplicates."""
    start_at_random(chain, 1)
    jumps = min(PAPER_JUMP_VOXELS // math.prod(chain.codes.shape), MOST_PAPER_JUMPS)
    for _ in range(PAPER_ITERATIONS):
        chain.iterate(tries=max(jumps // PAPER_ITERATIONS, 1))
        advance()


def _between_cuts(cuts: np.ndarray, core: Box, codes: Patch) -> tuple[list[np.ndarray], None]:
    valid = codes.values[0] != 0
    sums = np.sum([box_mean(channel, valid) for channel in codes.values], axis=0)
    return [
        ((cuts.searchsorted(sums) + 1) * valid).astype(np.uint8)[core.slices(codes.origin)]
    ], None


def _at_random(
    classes: int, key: int, whole: Triple, core: Box, codes: Patch
) -> tuple[list[np.ndarray], None]:
    labels = (classes * uniforms(key, core.start, core.shape, whole)).astype(np.uint8) + 1
    return [labels * (codes.values[0] != 0)], None
