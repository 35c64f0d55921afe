"""The sampler's part in the search: short chains whose splits and merges propose candidates.

A real phase is not one white-noise Gaussian, so a chain rightly spends several classes on it and on
its blurred edges. Those that share a phase become the components of its mixture. Two that lie far
apart, in grey or in spread, are offered to the judge as a split of that phase.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from smapdask.fit.judge import Candidate
from smapdask.fit.regions import INNER
from smapdask.fit.sample import EncodedSample
from smapdask.fit.search import Proposal, Search
from smapdask.geometry import Box, compact_shape, shrunk, triple
from smapdask.model import Mixture
from smapdask.rjmcmc.burn_in import burn_in, start_from_volume
from smapdask.rjmcmc.chain import Chain, Trace
from smapdask.rjmcmc.default_moves import DefaultMoves
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

CHAINS = 2
ITERATIONS = 30
BLOCKS, BLOCK_VOXELS = 16, 16**3
LEAST_SHARE = 0.03  # of a phase, for a class to speak for it
SOURCE = "the sampler"


class Ending(NamedTuple):
    """Where a chain ended: its `labels` at the flat `sites` of the sample."""

    sites: np.ndarray
    labels: np.ndarray
    trace: Trace

    def table(self, phases: np.ndarray) -> np.ndarray:
        """The voxels (its class, phase), for labels 1..K of the sample."""
        counts = np.zeros((len(self.trace.states[-1].means), phases.max()))
        np.add.at(counts, (self.labels - 1, phases.take(self.sites) - 1), 1)
        return counts

    def phases_held(self, phases: np.ndarray) -> int:
        """In how many phases it keeps a class. Shares, or a rare phase would lose its own."""
        table = self.table(phases)
        return len(
            set((table / np.maximum(table.sum(axis=0), 1))[table.any(axis=1)].argmax(axis=1))
        )


def run_chains(runner: Runner, sample: EncodedSample, search: Search, seed: int) -> list[Ending]:
    """Each on blocks of the sample that no other sees.

    They start from the winner with each class halved by spread: a chain soon merges a needless
    pair, but seldom hits on a split by spread.
    """
    best, regions = search.winner(), search.regions
    is_rough = regions.features[-1] > regions.centres(best.classes)[best.classes, -1]
    halves = np.append(0, 1 + 2 * best.classes + is_rough).astype(np.uint8)
    starts = search.at_full_resolution(halves.take(regions.numbers[INNER]))
    shares = _deal_blocks(search.full_labels(best), np.random.default_rng([seed, 1]))
    return runner.on_threads().map(
        partial(_run_chain, sample, starts, seed), list(enumerate(shares))
    )


def proposals(search: Search, best: Candidate, endings: list[Ending]) -> Iterator[Proposal]:
    regions, phases = search.regions, search.full_labels(best)
    numbers = search.at_full_resolution(regions.numbers[INNER])
    for ending in endings:
        table, seen = ending.table(phases), regions.features[:, numbers.take(ending.sites) - 1]
        sums = [np.bincount(ending.labels - 1, feature, len(table)) for feature in seen]
        centres = np.transpose(sums / np.maximum(table.sum(axis=1), 1))
        for phase, column in enumerate(table.T):
            own = centres[(table.argmax(axis=1) == phase) & (column > LEAST_SHARE * column.sum())]
            members = np.flatnonzero(best.classes == phase)
            for feature, along in zip(regions.features, own.T, strict=True) if len(own) > 1 else ():
                ordered = np.sort(along)
                cut = ordered[np.diff(ordered).argmax() :][:2].mean()
                split = best.classes.copy()
                split[members[feature[members] > cut]] = best.count
                yield SOURCE, split


def components(endings: list[Ending], phases: np.ndarray) -> list[Mixture | None]:
    """For each phase, the first chain's classes that lie mostly in it."""
    table, (means, covariances) = endings[0].table(phases), endings[0].trace.states[-1]
    found = []
    for phase, column in enumerate(table.T):
        own = (table.argmax(axis=1) == phase) & (column > LEAST_SHARE * column.sum())
        weights = column[own] / max(column[own].sum(), 1)
        found.append(Mixture(weights, means[own], covariances[own]) if own.any() else None)
    return found


def _run_chain(
    sample: EncodedSample, starts: np.ndarray, seed: int, share: tuple[int, list[Box]]
) -> Ending:
    index, boxes = share
    shape = np.max([box.shape for box in boxes], axis=0)
    # Side by side along y, with a plane of no data between them.
    sites = np.full((shape[0], len(boxes), shape[1] + 1, shape[2]), -1)
    for place, box in enumerate(boxes):
        depth, height, width = box.shape
        sites[:depth, place, :height, :width] = np.ravel_multi_index(
            np.mgrid[box.slices()], starts.shape
        )
    sites = sites.reshape(shape[0], -1, shape[2])
    codes = sample.codes.reshape(len(sample.codes), -1).take(sites, 1) * (sites >= 0)
    volume, valid = Volume(codes, "czyx", sample.level.spacing), codes[0] != 0
    chain = Chain(Runner(), volume, sample.scales, DefaultMoves(), [seed, index, 1])
    _, first = np.unique(np.append(0, starts.take(sites) * valid), return_inverse=True)
    labels = first[1:].astype(np.uint8).reshape(valid.shape)
    start_from_volume(chain, Volume(labels, "zyx"), int(labels.max()))
    burn_in(chain, ITERATIONS)
    chain.iterate(jump=False)
    return Ending(sites[valid], chain.labels.array[0][valid], chain.trace)


def _deal_blocks(phases: np.ndarray, random: np.random.Generator) -> list[list[Box]]:
    """Each chain in turn takes a block for each phase in turn, so that rare ones are seen too."""
    shape = triple(phases.shape)
    block = compact_shape(shape, min(BLOCK_VOXELS, max(math.prod(shape) // (4 * CHAINS), 1)))
    sites = np.flatnonzero(phases != 0)
    sites = sites[:: len(sites) // 200_000 | 1]
    places = np.ravel_multi_index(
        np.unravel_index(sites, shape) // np.c_[list(block)], shrunk(shape, block)
    )
    sizes = np.zeros((phases.max(), places.max() + 1))
    np.add.at(sizes, (phases.take(sites) - 1, places), 1)
    dealt: list[Box] = []
    while len(dealt) < CHAINS * max(BLOCKS, len(sizes)) and sizes.any():
        own = sizes[len(dealt) // CHAINS % len(sizes)]
        own = own if own.any() else sizes.sum(axis=0)
        place = random.choice(len(own), p=own / own.sum())
        corner = np.multiply(np.unravel_index(place, shrunk(shape, block)), block)
        dealt.append(Box.at(triple(corner), block).grown(0, shape))
        sizes[:, place] = 0
    return [dealt[index::CHAINS] for index in range(min(CHAINS, len(dealt)))]
