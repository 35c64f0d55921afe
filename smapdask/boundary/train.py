"""Learns the boundary stage's steps on a scan whose truth is known."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from smapdask.boundary.apply import PlaneBuffers, Planes
from smapdask.boundary.regression import fit_softmax
from smapdask.geometry import Box, Level
from smapdask.kernels import boundary as kernels
from smapdask.kernels import boundary_planes
from smapdask.kernels.activation import CERTAIN, GAP, GREY
from smapdask.kernels.boundary_planes import COST
from smapdask.kernels.lanes import LANES
from smapdask.kernels.stencil import LENGTHS, OFFSETS, SIZES, add_orbits
from smapdask.model import Step
from smapdask.runtime.runner import Runner
from smapdask.scanner.imaging import class_sizes

# A step is not worth its time if it mends less than these shares: of the errors, or else of both
# the voxels and the smallest class.
LEAST_GAIN, LEAST_OF_ALL, LEAST_OF_SMALLEST = 0.005, 1e-4, 0.002
MOST_FEATURE_VALUES = 20_000_000
SURE_GAP = 4.6  # odds of 100 to 1
PILOT_SITES = 20_000
BIAS_SITES = 100_000

# For a step's place and its number of weights, those of an earlier round.
Starts = dict[tuple[int, int], np.ndarray]


class Effort(NamedTuple):
    """The reach of each step to try, and how many sites each is fitted to.

    Near steps first do as well as far ones, at a third of the cost.
    """

    reaches: tuple[int, ...]
    sites: int


class Trainer:
    """Holds every plane of the scan, as each step is fitted to the output of the one before.

    Sites are flat indices into `truth`, which has the kernels' layout.
    """

    def __init__(
        self, runner: Runner, planes: Planes, level: Level, labels: np.ndarray, truth: np.ndarray
    ) -> None:
        self.runner, self.planes, self.plain_truth, self.labels = runner, planes, truth, labels
        self.buffers = buffers = PlaneBuffers(planes, labels, Box.whole(planes.shape))
        self.level = level
        (self.data, self.doubts), self.errors = buffers.new_data(buffers.depth), 0
        self.states, self.spare = buffers.new_states(2, buffers.depth)
        self.truth = np.zeros((len(self.data), self.data.shape[2]), np.uint8)
        rows = self.truth[:-1, buffers.first : buffers.first + buffers.height * buffers.pitch]
        rows.reshape(buffers.depth, -1, buffers.pitch)[..., : buffers.width] = truth
        place = buffers.flat(labels), buffers.frame, buffers.pitch

        def begin(depths: np.ndarray) -> None:
            targets = self.data, self.doubts, self.states, buffers.new_work()
            for z in depths:
                boundary_planes.begin(*planes.sources, *place, z, *targets)

        self._in_parts(begin, np.arange(buffers.depth))

    def train(self, effort: Effort, random: np.random.Generator, starts: Starts) -> list[Step]:
        """`starts` holds each step's weights from an earlier round, and takes the new ones."""
        steps, errors, rivals = list[Step](), np.inf, self.planes.rivals
        sizes = class_sizes(self.plain_truth, self.planes.classes)
        least = min(LEAST_OF_ALL * sizes.sum(), LEAST_OF_SMALLEST * sizes.min())
        for index, reach in enumerate(effort.reaches):
            self.class_orbits, self.grey_orbits = (
                _orbits(self.level, n) for n in (reach, min(reach, 2))
            )
            step, gaps = self._fit_step(effort.sites, index, starts, random), self.data[:, :rivals]
            before = self.labels, self.doubts.copy(), gaps.copy()
            self._advance(step)
            if self.errors > min((1 - LEAST_GAIN) * errors, errors - least):
                self.labels, self.doubts, gaps[:] = before
                self.states, self.spare = self.spare, self.states
                continue
            # On a scan with rare classes, a step may be certain of what the next one mends.
            if self._certain_errors() > min(
                LEAST_GAIN * self.errors, LEAST_OF_SMALLEST * sizes.min()
            ):
                step, self.doubts = replace(step, settles=False), before[1]
            steps.append(step)
            if not (errors := self.errors):
                break
        biases = self._fraction_biases(random)
        for k, bias in enumerate(biases[1:] - biases[0]):
            self.data[:-1, k] += round(GAP * bias)
        self._take_labels(lambda planes, work: None)
        return [*steps[:-1], replace(steps[-1], biases=steps[-1].biases + biases)]

    def _in_parts(self, function: Callable[[np.ndarray], None], items: np.ndarray) -> None:
        self.runner.map(function, np.array_split(items, min(self.runner.workers, 4)))

    def _advance(self, step: Step) -> None:
        buffers, weights = self.buffers, self.planes.fixed_point(step)
        ring, self.states, self.spare = self.states, self.spare, self.states
        step_of: Any = partial(kernels.step, self.data, self.doubts, ring, self.states)
        constants = (0, buffers.height), buffers.depth, buffers.pitch, weights, self.planes.centres
        self._take_labels(lambda planes, work: step_of(planes, *constants, work))

    def _take_labels(self, prepare: Callable[[tuple[int, int], np.ndarray], None]) -> None:
        buffers, rivals = self.buffers, self.planes.rivals
        self.labels = self.labels.copy()
        flat, bounds = buffers.flat(self.labels), Box.whole(self.planes.shape).bounds((0, 0, 0))
        place = buffers.frame, buffers.pitch

        def write(depths: np.ndarray) -> None:
            work = buffers.new_work()
            for first in depths.tolist():
                prepare(planes := (first, min(first + 2, buffers.depth)), work)
                for z in range(*planes):
                    boundary_planes.write_labels(
                        self.data[z, :rivals], *place, z, bounds, work, flat
                    )

        self._in_parts(write, np.arange(0, buffers.depth, 2))
        self.wrong = np.flatnonzero(self.labels != self.plain_truth)
        self.errors = len(self.wrong)

    def _certain_errors(self) -> int:
        rows, x = np.divmod(self.wrong.astype(np.int32), np.int32(self.buffers.width))
        z, y = np.divmod(rows, np.int32(self.buffers.height))
        vectors, lanes = np.divmod(y * self.buffers.pitch + x, LANES)
        return self.errors - int((self.doubts[z, vectors] >> lanes & 1).sum())

    def _fit_step(
        self, wanted: int, index: int, starts: Starts, random: np.random.Generator
    ) -> Step:
        planes, terms, greys = self.planes, self.class_orbits.max() + 1, self.grey_orbits.max() + 1
        kinds = planes.greys // planes.channels
        prior = np.zeros(terms + kinds * greys + 2 + planes.rivals)
        prior[-planes.rivals - 2] = 1  # without evidence, keep the last step's answer
        wanted = min(wanted, MOST_FEATURE_VALUES // (planes.rivals * len(prior)))
        sites, weights = self._pick_sites(wanted, random)
        start, truth = (
            starts.get((index, len(prior)), prior if index else prior / 3),
            self.truth.take(sites) - 1,
        )
        features = np.zeros((planes.rivals, len(sites), len(prior)), np.float32)
        self._in_parts(lambda part: self._fill(features, sites, part), np.arange(len(sites)))
        starts[index, len(prior)] = w = fit_softmax(features, truth, weights, prior, start)
        cuts = np.cumsum([terms, kinds * greys, 2])
        class_part, grey_part, (carry, trust), biases = np.split(w, cuts)
        wide, narrow = self.class_orbits, self.grey_orbits
        return Step(
            class_part[wide] * (wide >= 0),
            grey_part.reshape(kinds, -1)[:, narrow] * (narrow >= 0),
            float(carry),
            float(trust),
            np.append(0, biases),
            settles=True,
        )

    def _spread_sites(self, count: float, random: np.random.Generator) -> np.ndarray:
        """One from each of `count` stretches, if it has data."""
        size = self.truth[:-1].size
        if count >= size / 2:
            return np.flatnonzero(self.truth != 0)
        places = np.arange(int(count)) + random.random(int(count))
        sites = (places * (size / int(count))).astype(np.int64)
        return sites[self.truth.take(sites) != 0]

    def _fields(self, ring: np.ndarray, first: int, sites: np.ndarray) -> np.ndarray:
        """(rivals, sites), from the field `first` on."""
        _, fields, size = ring.shape
        flat = sites + sites // size * ((fields - 1) * size)
        starts = size * np.arange(first, first + self.planes.rivals)
        return np.array([ring.reshape(-1)[start:].take(flat) for start in starts], np.float32)

    def _gaps(self, sites: np.ndarray) -> np.ndarray:
        """(classes, sites), in nats below the best."""
        gaps = np.zeros((self.planes.classes, len(sites)), np.float32)
        gaps[1:] = self._fields(self.data, 0, sites) / GAP
        return gaps - gaps.max(axis=0)

    def _are_hard(self, sites: np.ndarray) -> np.ndarray:
        """On a true edge, or in doubt."""
        own, hard = self.truth.take(sites), np.zeros(len(sites), bool)
        for label, gaps in enumerate(self._gaps(sites), start=1):
            hard |= (gaps > -SURE_GAP) & (own != label)
        for stride in (1, self.buffers.pitch, self.truth.shape[1]):
            for neighbour in (self.truth.take(sites - stride), self.truth.take(sites + stride)):
                hard |= (neighbour != own) & (neighbour != 0)
        return hard

    def _pick_sites(
        self, wanted: int, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mostly hard ones. The few others stand for all the rest."""
        pilot = int(self._are_hard(self._spread_sites(PILOT_SITES, random)).sum())
        sites = self._spread_sites(wanted * PILOT_SITES / max(pilot, 1), random)
        is_hard = self._are_hard(sites)
        groups = sites[is_hard], sites[~is_hard]
        periods = max(len(groups[0]) // wanted, 1), len(groups[1]) // (wanted // 5) + 1
        picked = [group[::period] for group, period in zip(groups, periods, strict=True)]
        weights = np.repeat(np.array(periods, np.float32) / periods[0], list(map(len, picked)))
        return np.concatenate(picked), weights

    def _fill(self, features: np.ndarray, all_sites: np.ndarray, part: np.ndarray) -> None:
        """A part of (rivals, sites, terms), in the order of the weights in `_fit_step`."""
        if not part.size:
            return
        planes, buffers, rivals = self.planes, self.buffers, self.planes.rivals
        sites, features = all_sites[part], features[:, part[0] : part[-1] + 1]
        (z, within), row = np.divmod(sites, self.truth.shape[1]), np.empty(16 * LANES, np.int16)

        def add(
            ring: np.ndarray, field: int, orbits: np.ndarray, unit: float, sums: np.ndarray
        ) -> None:
            add_orbits(
                ring, buffers.depth, field, z, within, buffers.pitch, orbits, unit, row, sums
            )

        for k in range(rivals):
            add(self.states, k, self.class_orbits, 1 / CERTAIN, features[k])
        first, count = self.class_orbits.max() + 1, self.grey_orbits.max() + 1
        for g in range(planes.greys):
            kind, channel = divmod(g, planes.channels)
            ring, field = (self.states, rivals) if kind else (self.data, 2 * rivals)
            sums = np.zeros((len(sites), count), np.float32)
            add(ring, field + channel, self.grey_orbits, 1 / GREY, sums)
            columns = features[..., first + kind * count :][..., :count]
            columns += planes.loadings[:, channel, None, None].astype(np.float32) * sums
        features[..., -rivals - 2] = self._fields(self.data, 0, sites) / GAP
        features[..., -rivals - 1] = self._fields(self.data, rivals, sites) / -COST
        features[..., -rivals:] = np.eye(rivals)[:, None]

    def _fraction_biases(self, random: np.random.Generator) -> np.ndarray:
        classes, sites = self.planes.classes, self._spread_sites(BIAS_SITES, random)
        sizes = class_sizes(self.plain_truth, classes)
        # What is lacking is known exactly. The sites only tell how the labels answer a shift.
        lacking = (sizes - class_sizes(self.labels, classes)) * len(sites) / sizes.sum()
        return fraction_biases(self._gaps(sites), lacking)


def fraction_biases(gaps: np.ndarray, lacking: np.ndarray) -> np.ndarray:
    """The likeliest label erodes the smaller phase. Shift the scores until volumes match.

    `gaps` (class, site) are in nats below the best, and each class is `lacking` so many sites.
    """
    classes, gaps = len(gaps), gaps.compress((gaps > -2).sum(axis=0) > 1, axis=1).T.copy()

    def counts(biases: np.ndarray) -> np.ndarray:
        return np.bincount((gaps + biases).argmax(axis=1), minlength=classes)

    reach, biases = (gaps > -2).sum(axis=0) / 4 + 1, np.zeros(classes)
    wanted = counts(biases) + lacking
    for _ in range(6):
        biases = np.clip(biases + (wanted - counts(biases)) / reach / 2, -0.5, 0.5)
    return biases


def _orbits(level: Level, reach: int) -> np.ndarray:
    """Numbers the sets of offsets that share a weight, as y and x do at equal steps; else -1."""
    (dz, dy, dx), (_, along_y, along_x) = OFFSETS, level.closeness
    if along_y == along_x:
        dy, dx = np.minimum(dy, dx), np.maximum(dy, dx)
    usable = (SIZES[reach] >= LENGTHS) & (np.reshape(level.shape, (3, 1, 1, 1)) > OFFSETS).all(
        axis=0
    )
    orbits = np.full(usable.shape, -1)
    orbits[usable] = np.unique(((dz * 4 + dy) * 4 + dx)[usable], return_inverse=True)[1]
    return orbits[: reach + 1, : reach + 1, : reach + 1].copy()
