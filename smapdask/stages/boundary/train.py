"""Learns the boundary stage's steps on a scan whose truth is known."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Level
from smapdask.kernels import boundary as kernels
from smapdask.kernels.boundary import CERTAIN, GAP, GREY
from smapdask.kernels.costs import NAT
from smapdask.kernels.lattice import Lattice
from smapdask.kernels.stencil import REACH, mirror_sums
from smapdask.model import Step
from smapdask.runtime.runner import Runner
from smapdask.stages.boundary.apply import Planes, fixed_point
from smapdask.stages.boundary.regression import fit_softmax

LEAST_GAIN = 0.005  # of the errors; a step that gains less is not worth its time
CLASS_REACH_SQUARED = 19
GREY_REACH_SQUARED = 5
MOST_FEATURE_VALUES = 30_000_000
SURE_GAP = 4.6 * GAP  # odds of 100 to 1


class Effort(NamedTuple):
    most_steps: int
    sites: int


class Trainer:
    """Holds every plane of the scan, as each step is fitted to the output of the one before."""

    def __init__(
        self, runner: Runner, planes: Planes, level: Level, labels: np.ndarray, truth: np.ndarray
    ) -> None:
        self.runner = runner
        self.planes, self.truth, self.depth = planes, truth, len(truth)
        self.class_basis = _basis(level, REACH, CLASS_REACH_SQUARED)
        self.grey_basis = _basis(level, REACH - 1, GREY_REACH_SQUARED)
        # With two classes the predicted grey value says no more than the probability does.
        self.grey_kinds = 1 if planes.classes <= 2 else 2
        self.data, self.states = planes.new_data(self.depth), planes.new_states(self.depth + REACH)
        for z in range(self.depth):
            planes.begin(z, labels, self.data[z], self.states[z])
        self.edges = np.zeros(truth.shape, bool)
        for neighbour in Lattice.of(truth).neighbours():
            self.edges |= (neighbour != truth) & (neighbour != 0)

    def labels(self) -> np.ndarray:
        labels = np.empty(self.truth.shape, np.uint8)
        for z in range(self.depth):
            kernels.best_labels(self.planes.gaps(self.states[z]), self.data[z, 0], labels[z])
        return labels

    def train(
        self, effort: Effort, random: np.random.Generator, starts: dict[int, np.ndarray]
    ) -> list[Step]:
        """`starts` holds each step's weights from an earlier round, and takes the new ones."""
        steps, errors = list[Step](), np.inf
        while len(steps) < effort.most_steps and errors:
            before, step = self.states, self._fit_step(effort.sites, len(steps), starts, random)
            self._advance(step)
            remaining = int(np.count_nonzero(self.labels() != self.truth))
            if remaining > (1 - LEAST_GAIN) * errors:
                self.states = before
                break
            steps.append(step)
            errors, last_input = remaining, before
        steps[-1] = replace(steps[-1], biases=steps[-1].biases + self._fraction_biases())
        self.states = last_input
        self._advance(steps[-1])
        return steps

    def _advance(self, step: Step) -> None:
        ring, self.states = self.states, self.planes.new_states(len(self.states))
        weights = fixed_point(step)
        self.runner.map(
            lambda z: self.planes.step(weights, ring, z, self.data[z], self.states[z]),
            range(self.depth),
        )

    def _gaps(self) -> np.ndarray:
        """(classes, z, y, x)."""
        return self.planes.as_image(self.planes.gaps(self.states[: self.depth])).swapaxes(0, 1)

    def _fit_step(
        self, wanted: int, index: int, starts: dict[int, np.ndarray], random: np.random.Generator
    ) -> Step:
        classes, terms = self.planes.classes, len(self.class_basis)
        greys = self.grey_kinds * len(self.grey_basis)
        wanted = min(wanted, MOST_FEATURE_VALUES // (classes * (terms + greys + classes)))
        (z, y, x), weights = self._pick_sites(wanted, random)
        prior = np.zeros(terms + greys + 2 + classes)
        prior[-classes - 2] = 1  # without evidence, keep the last step's answer
        start = starts.get(index, prior if index else prior / 3)
        truth = self.truth[z, y, x].astype(int) - 1
        starts[index] = w = fit_softmax(self._features(z, y, x), truth, weights, prior, start)
        class_part, grey_part, (carry, trust), biases = np.split(w, np.cumsum([terms, greys, 2]))
        grey_stencils = np.tensordot(grey_part.reshape(self.grey_kinds, -1), self.grey_basis, 1)
        class_stencil = np.tensordot(class_part, self.class_basis, 1)
        return Step(class_stencil, grey_stencils, float(carry), float(trust), biases)

    def _pick_sites(
        self, wanted: int, random: np.random.Generator
    ) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """Mostly sites on a true edge or in doubt. The few others stand for all the rest."""
        valid, hard = self.truth != 0, self.edges.copy()
        for label, gaps in enumerate(self._gaps(), start=1):
            hard |= (gaps > -SURE_GAP) & (self.truth != label)
        sites, weights = [], []
        for group, count in ((valid & hard, wanted), (valid & ~hard, wanted // 5)):
            members = np.flatnonzero(group)
            sites.append(
                members if len(members) <= count else np.sort(random.choice(members, count))
            )
            weights.append(
                np.full(len(sites[-1]), len(members) / max(len(sites[-1]), 1), np.float32)
            )
        relative = np.concatenate(weights)
        return np.unravel_index(np.concatenate(sites), valid.shape), relative / relative[0]

    def _features(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """(classes, sites, terms), in the order of the weights in `_fit_step`."""
        planes, classes = self.planes, self.planes.classes
        sites = kernels.first_site(planes.pitch) + y * planes.pitch + x

        def orbits(field: int, basis: np.ndarray, unit: int) -> np.ndarray:
            sums = mirror_sums(
                self.states, field, z.copy(), sites, planes.pitch, basis.shape[1] - 1
            )
            return sums.reshape(len(z), -1) @ (basis.reshape(len(basis), -1).T / np.float32(unit))

        own = self.runner.map(lambda k: orbits(k, self.class_basis, CERTAIN), range(classes - 1))
        parts = [np.stack([np.zeros_like(own[0]), *own])]
        for kind in range(self.grey_kinds):
            first = classes - 1 + kind * planes.channels
            greys = [orbits(first + c, self.grey_basis, GREY) for c in range(planes.channels)]
            parts.append(np.tensordot(planes.loadings, np.array(greys), 1))
        parts.append(planes.gaps(self.states)[z, :, sites].T[..., None] / np.float32(GAP))
        parts.append(self.data[z, :classes, sites].T[..., None] / np.float32(-NAT))
        parts.append(np.eye(classes, dtype=np.float32)[:, None].repeat(len(z), axis=1))
        return np.concatenate(parts, axis=2, dtype=np.float32)

    def _fraction_biases(self) -> np.ndarray:
        """The likeliest label erodes the smaller phase. Shift the scores until volumes match."""
        gaps = self._gaps()
        doubtful = ((gaps > -2 * GAP).sum(axis=0, dtype=np.uint8) > 1) & (self.truth != 0)
        scores, classes = gaps[:, doubtful] / np.float32(GAP), len(gaps)
        sure = np.bincount(self.labels()[~doubtful], minlength=classes + 1)
        wanted = (np.bincount(self.truth.reshape(-1), minlength=classes + 1) - sure)[1:]
        reach, biases = (scores > -2).sum(axis=1) / 4 + 10, np.zeros(classes)
        for _ in range(6):
            found = np.bincount((scores + biases[:, None]).argmax(axis=0), minlength=classes)
            biases = np.clip(biases + (wanted - found) / reach / 2, -0.5, 0.5)
        return biases


def _basis(level: Level, radius: int, reach_squared: int) -> np.ndarray:
    """A stencil for each set of offsets that share a weight, as y and x do at equal steps."""
    dz, dy, dx = offsets = np.indices((radius + 1,) * 3)
    _, along_y, along_x = level.closeness
    if along_y == along_x:
        dy, dx = np.minimum(dy, dx), np.maximum(dy, dx)
    orbit = (dz * 4 + dy) * 4 + dx
    usable = (offsets**2).sum(axis=0) <= reach_squared
    usable &= (offsets < np.reshape(level.shape, (3, 1, 1, 1))).all(axis=0)
    once = 0.5 ** (offsets == 0).sum(axis=0)
    return np.array(
        [(orbit == each) * usable * once for each in np.unique(orbit[usable])], np.float32
    )
