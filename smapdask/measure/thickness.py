"""Local thickness: for each voxel, the diameter of the largest ball in the phase that holds it.

One pass lists the balls of each block, and a second paints those that reach into each block. Balls
too large for a block's halo are found in coarser copies of the phase, so that neither memory nor
the time for a voxel grows with their size.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from smapdask.geometry import UNSCALED, Box, Level, Triple, shrunk, triple
from smapdask.kernels.balls import MOVE, NORMAL, PARTS, RADIUS, diameters_of, fit_balls
from smapdask.kernels.jit import plain
from smapdask.kernels.lanes import LANES
from smapdask.kernels.medial import LARGEST_RADIUS, medial_voxels
from smapdask.kernels.painting import RADIUS_PARTS, SIZES, count_sizes, paint_balls
from smapdask.kernels.walls import REACH, nearest_walls
from smapdask.measure.interfaces import spanned_axes
from smapdask.measure.phase import Phase, padded_size
from smapdask.measure.pooling import pooled
from smapdask.measure.shelf import Shelf
from smapdask.runtime.blocks import Patch, Read, Write
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

HALO = REACH + 1
LONGEST_AXIS = 2**31 // PARTS // 2  # voxels; the centres of balls are stored in 32 bits
SIZES_AN_OCTAVE = 1024
SLABS = 16  # of a block, whose balls are held at once: noise has one for every voxel
FINDING_BYTES = 10  # beside the keys: the phase, the steps along z, and the balls of a slab
PLANE_BYTES = 20  # for each voxel of one plane, in the planes that the kernels keep
PAINTING_BYTES = 8  # beside the canvas: the phase, the map, and a slab's balls
# In coarse voxels. Their walls are ragged, and so a ball would miss some of its own rim.
COARSE_SLACK = 0.25


def shortest_edge(level: Level) -> float:
    return min(level.spacing[axis] for axis in spanned_axes(level))


def diameters(level: Level) -> np.ndarray:
    """What each of the `SIZES` stands for. Size 0 is not in the phase, and 1 is a voxel across."""
    return np.append(0, shortest_edge(level) * 2 ** (np.arange(SIZES - 1) / SIZES_AN_OCTAVE))


def finding_bytes(labels: Volume) -> float:
    """What a task holds for each voxel of a block and its halo."""
    planes = PLANE_BYTES / min(labels.shape[0], 2 * HALO)
    return labels.voxel_bytes + FINDING_BYTES + (4 + planes) * padded_size(labels.shape, (2, 2, 2))


def painting_bytes(labels: Volume) -> float:
    return labels.voxel_bytes + PAINTING_BYTES + 2 * padded_size(labels.shape, (0, 0, LANES))


@dataclass(frozen=True)
class Scale:
    """The phase at one resolution, coarser than `finest` by `factors`, and the pass over it.

    It seeks the balls whose radius is above `least`, in the image's unit.
    """

    finest: Level
    level: Level
    factors: Triple
    least: float
    grid: Grid
    phase: Phase
    shelf: Shelf

    def __call__(self, core: Box, patch: Patch) -> tuple[list[np.ndarray], int]:
        """Stores the block's balls, and returns 1 if it has larger ones too."""
        edge, has_larger = shortest_edge(self.level), False
        spacing = np.where(np.equal(self.level.shape, 1), 0, self.level.spacing) / edge
        inside = plain(self.phase.holds(patch.values[0]))
        keys = nearest_walls(inside, core.bounds(patch.origin), spacing)
        with (
            self.shelf.writing(self._name("inner", core)) as inner,
            self.shelf.writing(self._name("outer", core)) as outer,
        ):
            for slab in _slabs(core):
                part = plain(keys[Box(slab.start, _plus(slab.stop, 2)).slices(core.start)])
                voxels, is_deep = medial_voxels(part, spacing, self.least / edge)
                found, has_larger = fit_balls(part, voxels, spacing), has_larger or is_deep
                balls = self._in_finest(voxels, slab.start, found, diameters_of(found, spacing))
                stays = self._stays_in(core, balls)
                inner.add(balls[stays])
                outer.add(balls[~stays])
        return [], int(has_larger)

    def balls_near(self, box: Box) -> Iterator[np.ndarray]:
        """All that may reach into a `box` of the finest voxels."""
        start = triple(np.floor_divide(box.start, self.factors))
        own, grid = Box(start, shrunk(box.stop, self.factors)), self.grid
        within = self._blocks(own)
        for index in self._blocks(own.grown(HALO + 2, grid.shape)):
            for kind in ("outer", "inner") if index in within else ("outer",):
                yield from self.shelf.pages(self._name(kind, grid.core(index)))

    def _blocks(self, box: Box) -> list[Triple]:
        ends = np.floor_divide([box.start, _plus(box.stop, -1)], self.grid.block)
        first, last = np.minimum(ends, _plus(self.grid.counts, -1))
        return [triple(index) for index in itertools.product(*map(range, first, last + 1))]

    def _name(self, kind: str, core: Box) -> str:
        return f"balls-{math.prod(self.factors)}/{kind}-{'-'.join(map(str, core.start))}"

    def _in_finest(
        self, voxels: np.ndarray, origin: Triple, found: np.ndarray, diameter: np.ndarray
    ) -> np.ndarray:
        """As `paint_balls` takes them."""
        balls, edge = np.empty((len(voxels), 5), np.int32), shortest_edge(self.finest)
        growth = shortest_edge(self.level) / edge
        radius, diameter = found[RADIUS] * growth, diameter * growth
        for axis, factor in enumerate(self.factors):
            centre = PARTS * (voxels[:, axis] + origin[axis]) + found[MOVE + axis].astype(np.int32)
            balls[:, axis] = factor * centre + PARTS * (factor - 1) // 2
            # A coarse wall is one in which any voxel is, and that has moved it inwards.
            moved = np.sqrt(found[NORMAL + axis]) * (
                (factor - 1) * self.finest.spacing[axis] / edge
            )
            radius, diameter = radius + moved / 2, diameter + moved
        balls[:, 3] = RADIUS_PARTS * (radius + COARSE_SLACK * growth * (self.factors != UNSCALED))
        balls[:, 4] = 1.5 + SIZES_AN_OCTAVE * np.log2(np.maximum(diameter, 1))
        return balls

    def _stays_in(self, core: Box, balls: np.ndarray) -> np.ndarray:
        stays, edge = np.ones(len(balls), bool), shortest_edge(self.finest)
        for axis, (start, stop, factor) in enumerate(zip(*core, self.factors, strict=True)):
            reach = balls[:, 3] * (PARTS / RADIUS_PARTS * edge / self.finest.spacing[axis])
            if start:
                stays &= balls[:, axis] - reach > PARTS * (start * factor - 0.5)
            if stop < self.level.shape[axis]:
                stays &= balls[:, axis] + reach < PARTS * (stop * factor - 0.5)
        return stays


def find_all_balls(runner: Runner, shelf: Shelf, labels: Volume, phase: Phase) -> list[Scale]:
    """Some voxel must be outside the phase, or no ball would be the largest."""
    finest = level = labels.level
    scales, factors, least = list[Scale](), UNSCALED, 0.0
    while True:
        grid = runner.grid(level.shape, 2 * HALO, finding_bytes(labels))
        scales.append(scale := Scale(finest, level, factors, least, grid, phase, shelf))
        description = "Fitting larger balls" if least else "Fitting balls"
        if not runner.map_blocks(description, scale, grid, [Read(labels, HALO)]):
            return scales
        halving, coarser = level.factors, level.coarser()
        coarse = runner.scratch.create(coarser.shape, 1, np.uint8, shrunk(grid.block, halving))
        function, writes = partial(_wholly_inside, phase, halving), [Write(coarse, halving)]
        runner.map_blocks("Coarsening", function, grid, [Read(labels)], writes)
        # A ball may lose as much as a coarse voxel's diagonal, and must still be sought.
        diagonal = math.hypot(*np.multiply(coarser.spacing, np.equal(halving, 2)))
        least = LARGEST_RADIUS * shortest_edge(level) - diagonal
        labels, level, phase = coarse, coarser, Phase((1,))
        factors = triple(np.multiply(factors, halving))


@dataclass(frozen=True)
class Painting:
    """The pass that counts the voxels of each of the `SIZES`, and may write their diameters."""

    scales: list[Scale]
    has_map: bool

    def __call__(self, core: Box, patch: Patch) -> tuple[list[np.ndarray], np.ndarray]:
        level, phase = self.scales[0].finest, self.scales[0].phase
        spacing = np.divide(level.spacing, shortest_edge(level))
        canvas = np.zeros(np.add(core.shape, (0, 0, LANES)), np.int16)
        for scale in self.scales:
            for balls in scale.balls_near(core):
                paint_balls(plain(balls), np.array(core.start), spacing, canvas)
        counts = count_sizes(canvas, plain(phase.holds(patch.values[0])))
        if not self.has_map:
            return [], counts
        return [diameters(level).astype(np.float32)[canvas[..., :-LANES]]], counts


def _wholly_inside(
    phase: Phase, factors: Triple, core: Box, patch: Patch
) -> tuple[list[np.ndarray], None]:
    """So that a wall stays a wall, however thin."""
    return [pooled(np.logical_and, phase.holds(patch.values[0]), factors).view(np.uint8)], None


def _slabs(core: Box) -> Iterator[Box]:
    axis = next((axis for axis, size in enumerate(core.shape) if size >= SLABS), 0)
    edge = -(-core.shape[axis] // SLABS)
    for start in range(core.start[axis], core.stop[axis], edge):
        ends = np.array(core)
        ends[:, axis] = start, min(start + edge, core.stop[axis])
        yield Box(triple(ends[0]), triple(ends[1]))


def _plus(values: Triple, amount: int) -> Triple:
    return triple(value + amount for value in values)
