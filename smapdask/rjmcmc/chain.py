"""The Markov chain. Sweeps and jumps map over blocks; decisions are made here, from a few sums."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from smapdask.geometry import Level
from smapdask.kernels import mean_field
from smapdask.model import GreyScale
from smapdask.rjmcmc import passes
from smapdask.rjmcmc.conjugate import Gaussians
from smapdask.rjmcmc.moves import Moves, Probes, Proposal
from smapdask.rjmcmc.passes import Allocation, Census, Passes
from smapdask.rjmcmc.target import Scaling, Target, vague_prior
from smapdask.runtime.blocks import Read, Write
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.smap.transitions import stencils
from smapdask.volume import Volume

HALO = mean_field.HALO
MOST_SWEEPS_A_TASK = (HALO - 1) // 2


@dataclass
class Trace:
    """The classes after each iteration, in the image's units, and how each move fared."""

    states: list[Gaussians] = field(default_factory=list)
    proposed: Counter[str] = field(default_factory=Counter)
    accepted: Counter[str] = field(default_factory=Counter)

    def count(self, move: str, accepted: bool) -> None:
        self.proposed[move] += 1
        self.accepted[move] += accepted

    def as_json(self) -> dict[str, Any]:
        return {
            "k": [len(means) for means, _ in self.states],
            "means": [means.tolist() for means, _ in self.states],
            "spreads": [np.sqrt(each.diagonal(0, 1, 2)).tolist() for _, each in self.states],
            "proposed": dict(self.proposed),
            "acceptance": {move: self.accepted[move] / n for move, n in self.proposed.items()},
        }


def log_choice_ratio(classes: int, pair_chance: float) -> float:
    """For a split of one of `classes`: the k + 1 orders of the labels, times P(merge) / P(split).

    With pairs picked uniformly this is log 2. The paper prints 2 / (k + 1).
    """
    return math.log((classes + 1) * pair_chance * classes)


class Chain:
    """The state is `labels` with `classes`. A task that runs twice does no harm, because each
    pass writes to `spare`, which then swaps with `labels`.
    """

    classes: Gaussians
    census: Census

    def __init__(
        self,
        runner: Runner,
        codes: Volume,
        scales: Sequence[GreyScale],
        moves: Moves,
        seed: int | Sequence[int],
        grid: Grid | None = None,
    ) -> None:
        self.runner, self.codes, self.moves = runner, codes, moves
        self.random, self.trace = np.random.default_rng(seed), Trace()
        self.grid = grid or runner.grid(codes.shape, HALO)
        self.labels, self.spare = self.new_volume(1), self.new_volume(1)
        self.names: np.ndarray | None = None
        stencil = stencils(Level(codes.shape, codes.level.spacing))[1]
        function = partial(passes.survey, stencil, codes.shape)
        survey = self.map(function, [Read(codes, passes.SURVEY_HALO)])
        self.probes = survey.probes.in_order().reshape(3, codes.channels, -1)
        seen = self.probes[0][:, self.probes[0, 0] != 0]
        middle = np.median(seen, axis=1) if seen.size else np.ones(codes.channels)
        self.target = Target(
            Scaling.of(scales, middle), vague_prior(codes.channels), stencil, survey.degrees
        )

    @property
    def count(self) -> int:
        return len(self.classes.means)

    @property
    def passes(self) -> Passes:
        return Passes(self.target, self.codes.shape, self.names)

    @property
    def moments(self) -> np.ndarray:
        return self.target.scaling.moments(self.census.moments)

    def new_volume(self, channels: int) -> Volume:
        return self.runner.scratch.create(self.codes.shape, channels, np.uint8, self.grid.block)

    def map(
        self, function: Callable[..., Any], reads: list[Read], writes: Sequence[Volume] = ()
    ) -> Any:
        return self.runner.map_blocks(None, function, self.grid, reads, list(map(Write, writes)))

    def begin(self, classes: int) -> None:
        """Start from the labels that have been written to `labels`."""
        self.census = self.map(partial(self.passes.census, classes), self._reads(1))
        self.classes = self.target.prior.given(self.moments).draw(self.random)

    def stiffen(self, stiffness: float) -> None:
        self.target = replace(self.target, stiffness=stiffness)

    def iterate(self, sweeps: int = 1, jump: bool = True, tries: int = 1) -> None:
        """More `tries` end at the first jump that is accepted, which only a burn-in may do."""
        self.sweep(sweeps)
        count = self.count
        for _ in range(tries):
            self.update()
            if jump:
                (self._split if self.random.random() < 0.5 else self._merge)()
            if self.count != count:
                break
        self.record()

    def record(self) -> None:
        self.trace.states.append(self.target.scaling.in_image_units(self.classes))

    def sweep(
        self, sweeps: int, tally: Volume | None = None, earlier: Volume | None = None
    ) -> None:
        """Move L at every site. `tally` gets each voxel's count of each label, plus `earlier`."""
        keys = self.random.integers(1 << 64, size=sweeps, dtype=np.uint64)
        function = partial(self.passes.sweep, self.classes, keys, tally is not None)
        reads = self._reads(2 * sweeps + 1) + ([Read(earlier)] if earlier else [])
        self.census = self.map(function, reads, [self.spare, tally] if tally else [self.spare])
        self._take_spare()

    def update(self) -> None:
        self.classes, outcomes = self.moves.update(
            self.target, self.classes, self.moments, self.random
        )
        for outcome in outcomes:
            self.trace.count(*outcome)

    def interior_shares(self) -> np.ndarray:
        """Of each class's voxels, those that touch no other class. The census must be current."""
        inside = self.map(partial(self.passes.interiors, self.count), [Read(self.labels, 1)])
        return inside / np.maximum(self.moments[:, 0, 0], 1)

    def _split(self) -> None:
        count, accepted = self.count, False
        if count < self.target.most_classes:
            indices = int(self.random.integers(count)), count
            proposal = self._proposal_for_pair(indices)
            pair = _by_mean(proposal.draw(self.random))
            if pair.is_proper:
                order = [*range(count), count]
                order[indices[0]], order[count] = count, count + 1
                divided = self.classes.joined(pair).pick(order)
                allocation = self._allocate(divided, indices, int(self.random.integers(1 << 62)))
                union = self.classes.pick([indices[0]])
                edges = self.census.edges
                log_ratio = self._log_split_ratio(
                    union, divided, indices, proposal, allocation, edges
                )
                if accepted := log_ratio > -self.random.exponential():
                    self.classes = divided
                    self._take_spare()
        self.trace.count("split", accepted)

    def _merge(self) -> None:
        count, accepted = self.count, False
        if count > 1:
            chances = self.moves.pair_chances(self.classes).cumsum()
            low, high = divmod(
                int(chances.searchsorted(self.random.random() * chances[-1], "right")), count
            )
            swap = self.classes.means[low, 0] > self.classes.means[high, 0]
            indices = (high, low) if swap else (low, high)
            moments = self.moments[[low, high]].sum(axis=0, keepdims=True)
            union = self.moves.for_union(self.target, moments).draw(self.random)
            if union.is_proper:
                proposal = self._proposal_for_pair(indices)
                allocation = self._allocate(self.classes, indices, None)
                edges = self.census.edges - allocation.edges
                log_ratio = self._log_split_ratio(
                    union, self.classes, indices, proposal, allocation, edges
                )
                if accepted := -log_ratio > -self.random.exponential():
                    order = [count if k == low else k for k in range(count) if k != high]
                    self.classes = self.classes.joined(union).pick(order)
                    self.names = np.insert(np.arange(count, dtype=np.uint8), high + 1, low + 1)
        self.trace.count("merge", accepted)

    def _log_split_ratio(
        self,
        union: Gaussians,
        divided: Gaussians,
        indices: tuple[int, int],
        proposal: Proposal,
        allocation: Allocation,
        merged_edges: int,
    ) -> float:
        """Equation 7, corrected. A merge is accepted with its reciprocal."""
        target, moves, count = self.target, self.moves, len(divided.means) - 1
        pair, moments = divided.pick(list(indices)), target.scaling.moments(allocation.moments)
        together = moments.sum(axis=0, keepdims=True)
        classes = target.log_classes(pair.joined(union), np.concatenate([moments, together]))
        labels = target.log_label_prior(count + 1, merged_edges + allocation.edges)
        labels -= target.log_label_prior(count, merged_edges)
        log_proposals = allocation.log_proposals.astype(float) / mean_field.LOG_UNIT
        forward = proposal.log_density(pair) + moves.log_allocation(log_proposals)
        backward = moves.for_union(target, together).log_density(union)
        choice = log_choice_ratio(count, moves.pair_chances(divided)[min(indices), max(indices)])
        return float(classes @ (1, 1, -1) + labels + backward - forward + choice)

    def _proposal_for_pair(self, indices: tuple[int, int]) -> Proposal:
        labels = self.census.labels.in_order()[0]
        members = (labels == indices[0] + 1) | (labels == indices[1] + 1)
        return self.moves.for_pair(self.target, Probes(*self.probes[..., members]), self.random)

    def _allocate(
        self, divided: Gaussians, indices: tuple[int, int], key: int | None
    ) -> Allocation:
        allocator = self.moves.allocator(self.target, len(divided.means))
        function = partial(
            self.passes.allocate, allocator, divided.pick(list(indices)), indices, key
        )
        return self.map(function, self._reads(HALO), [] if key is None else [self.spare])

    def _reads(self, halo: int) -> list[Read]:
        return [Read(self.codes, halo), Read(self.labels, halo)]

    def _take_spare(self) -> None:
        self.labels, self.spare, self.names = self.spare, self.labels, None


def _by_mean(classes: Gaussians) -> Gaussians:
    return classes.pick(classes.means[:, 0].argsort())
