"""Infers the number of phases from the sample.

A real phase is not one white-noise Gaussian, so the sampler rightly spends several classes on
it and on its blurred edges. The histogram of flat voxels says where phases could part. Each
chain then counts the candidate phases in which it keeps at least one class.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from smapdask.fit.sample import EncodedSample
from smapdask.fit.start import candidate_phases
from smapdask.geometry import Box, Triple, compact_shape, triple
from smapdask.rjmcmc.burn_in import burn_in, start_from_labels
from smapdask.rjmcmc.chain import Chain, Trace
from smapdask.rjmcmc.default_moves import DefaultMoves
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

CHAINS = 3
ITERATIONS = 60
BLOCK_VOXELS = 16**3
BLOCKS = 16
LEAST_HELD = 0.25  # of a candidate's voxels, by classes that are mostly its own


@dataclass(frozen=True)
class Count:
    """Attributes:
    candidates: How many phases the histogram allows.
    votes: How many of them each chain kept.
    """

    candidates: int
    votes: list[int]
    traces: list[Trace]

    @property
    def classes(self) -> int:
        return sorted(self.votes)[len(self.votes) // 2]

    @property
    def agreed(self) -> bool:
        return len(set(self.votes)) == 1

    @property
    def verdict(self) -> str:
        chosen = f"{self.classes} class{'es' * (self.classes > 1)}"
        if self.agreed:
            return f"Found {chosen}: all {len(self.votes)} chains agree."
        votes = ", ".join(map(str, self.votes))
        return f"Chose {chosen}, but the chains disagree ({votes}): check it, or give --classes."

    def as_json(self) -> dict[str, Any]:
        return {"candidates": self.candidates, "votes": self.votes}


def infer_count(runner: Runner, sample: EncodedSample, seed: int) -> Count:
    candidates = candidate_phases(sample)
    run = partial(_run_chain, sample, candidates, seed)
    votes, traces = zip(*runner.on_threads().map(run, range(CHAINS)), strict=True)
    return Count(int(candidates.max()), list(votes), list(traces))


def _run_chain(
    sample: EncodedSample, candidates: np.ndarray, seed: int, index: int
) -> tuple[int, Trace]:
    boxes = _blocks_for_each_candidate(candidates, np.random.default_rng([seed, index]))
    codes, candidates = (_side_by_side(part, boxes) for part in (sample.codes, candidates[None]))
    volume = Volume(codes, "czyx", sample.level.spacing)
    chain = Chain(Runner(), volume, sample.scales, DefaultMoves(), [seed, index, 1])
    start_from_labels(chain, candidates[0])
    burn_in(chain, ITERATIONS)
    chain.iterate(jump=False)
    return _phases_held(chain.labels.array[0], candidates[0]), chain.trace


def _phases_held(labels: np.ndarray, candidates: np.ndarray) -> int:
    table = np.zeros((labels.max() + 1, candidates.max() + 1))
    np.add.at(table, (labels[candidates > 0], candidates[candidates > 0]), 1)
    # As shares of each candidate, or a rare phase's class would go to the phase around it.
    shares = table / np.maximum(table.sum(axis=0), 1)
    held = np.bincount(shares.argmax(axis=1), shares.max(axis=1))
    return max(int((held >= LEAST_HELD).sum()), 1)


def _blocks_for_each_candidate(candidates: np.ndarray, random: np.random.Generator) -> list[Box]:
    """Blocks around random voxels of each candidate in turn, so that rare ones are seen too."""
    shape = triple(candidates.shape)
    if math.prod(shape) <= BLOCKS * BLOCK_VOXELS:
        return [Box.whole(shape)]
    block: Triple = triple(np.minimum(compact_shape(shape, BLOCK_VOXELS), shape))
    sites = np.flatnonzero(candidates)
    groups = [sites[candidates.reshape(-1)[sites] == k + 1] for k in range(candidates.max())]
    centres = [random.choice(groups[i % len(groups)]) for i in range(max(BLOCKS, len(groups)))]
    corners = np.transpose(np.unravel_index(centres, shape)) - np.array(block) // 2
    return [Box.at(triple(start), block) for start in corners.clip(0, np.subtract(shape, block))]


def _side_by_side(values: np.ndarray, boxes: list[Box]) -> np.ndarray:
    """Along x, with a plane of no data between them."""
    gap = np.zeros((len(values), *boxes[0].shape[:2], 1), values.dtype)
    parts = [part for box in boxes for part in (values[:, *box.slices()], gap)]
    return np.concatenate(parts[:-1], axis=3)
