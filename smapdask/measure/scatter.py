"""How the fraction scatters among boxes of growing size, and so among specimens of this size."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from smapdask.geometry import UNSCALED, Box, Level, Triple, triple
from smapdask.measure.interfaces import spanned_axes, voxel_measure
from smapdask.measure.phase import Phase
from smapdask.measure.pooling import pooled
from smapdask.runtime.blocks import Patch, Read
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

FRACTION_PARTS = 1 << 20  # fractions are summed as integers, so that their order does not matter
SMALLEST_BOX_VOXELS = 16
LEAST_VALID = 0.9  # of a box; stray voxels of label 0 should not rule it out
FEWEST_SHOWN = 4
FEWEST_TRUSTED = 16  # the spread of fewer boxes is uncertain by more than a fifth
VOXEL_BYTES = 6

Halving = tuple[Triple, int]  # the factors to the next size of box, and its voxels
Moments = tuple[int, int, int]  # the number of boxes, and the sums of their fractions and squares


class Spread(NamedTuple):
    """Among `boxes` of one `shape`. `edge` is that of a cube as large, in the image's unit."""

    shape: Triple
    edge: float
    boxes: int
    mean: float
    deviation: float


@dataclass(frozen=True)
class Boxes:
    """Moments for each size that fits in a block, and counts for the larger ones.

    `counts` has the phase's and the valid voxels in the largest of those, by where they start.
    """

    moments: list[Moments]
    counts: list[tuple[Triple, np.ndarray]]

    def __add__(self, other: Boxes) -> Boxes:
        pairs = zip(self.moments, other.moments, strict=True)
        return Boxes(
            [triple(map(sum, zip(*pair, strict=True))) for pair in pairs],
            self.counts + other.counts,
        )


def spreads(runner: Runner, labels: Volume, phase: Phase) -> list[Spread]:
    level, factors, steps = labels.level, [], [UNSCALED]
    while level.shape != UNSCALED:
        factors.append(level.factors)
        steps.append(triple(np.multiply(steps[-1], level.factors)))
        level = level.coarser()
    # In a thin image, large boxes are as thin as it is.
    shapes = [triple(np.minimum(step, labels.shape)) for step in steps[1:]]
    halvings = list(zip(factors, map(math.prod, shapes), strict=True))
    # Blocks of the user's size would cut through boxes.
    grid = replace(runner, edge=None).grid(labels.shape, 1, labels.voxel_bytes + VOXEL_BYTES)
    within = sum(all(np.less_equal(step, grid.block)) for step in steps[1:])
    function = partial(_in_block, phase, halvings[:within])
    found = runner.map_blocks("Comparing boxes", function, grid, [Read(labels)])

    counts = np.zeros((2, *labels.level.pyramid(within)[-1].shape), np.int64)
    for start, part in found.counts:
        place = Box.at(triple(np.floor_divide(start, steps[within])), part.shape[1:])
        counts[:, *place.slices()] = part
    larger, _ = _grow(counts[0], counts[1], halvings[within:])
    sized = zip(shapes, found.moments + larger, strict=True)
    return [_spread(labels.level, *each) for each in sized if each[1][0] >= FEWEST_SHOWN]


def sampling_error(spreads: list[Spread], level: Level, valid: int) -> float | None:
    """The standard deviation that the fraction would have among specimens like this one.

    Once boxes are larger than the features, the variance falls as one over the volume of a box
    with a rim of constant width. So its -1/3 power is a straight line in the edge, which is drawn
    through the two largest sizes with enough boxes. A gradient flattens it, and the error grows.
    """
    trusted = [each for each in spreads if each.boxes >= FEWEST_TRUSTED]
    if len(trusted) < 2:
        return None
    small, large, dimensions = *trusted[-2:], len(spanned_axes(level))
    if not (small.deviation and large.deviation):
        return 0.0
    low, high = (each.deviation ** (-2 / dimensions) for each in (small, large))
    # Independent boxes would give a line through 0, and no steeper one is believed.
    slope = np.clip((high - low) / (large.edge - small.edge), 0, high / large.edge)
    edge = specimen_edge(level, valid)
    error = (high + slope * (edge - large.edge)) ** (-dimensions / 2)
    return float(error)


def specimen_edge(level: Level, voxels: int) -> float:
    return (voxels * voxel_measure(level)) ** (1 / len(spanned_axes(level)))


def _in_block(
    phase: Phase, halvings: list[Halving], core: Box, patch: Patch
) -> tuple[list[np.ndarray], Boxes]:
    inside, valid = phase.holds(patch.values[0]), ~phase.excludes(patch.values[0])
    moments, counts = _grow(inside.view(np.uint8), valid.view(np.uint8), halvings)
    return [], Boxes(moments, [(core.start, counts)])


def _grow(
    inside: np.ndarray, valid: np.ndarray, halvings: list[Halving]
) -> tuple[list[Moments], np.ndarray]:
    """From counts of voxels: the moments after each halving, and the last counts."""
    moments = []
    for factors, voxels in halvings:
        kind = np.min_scalar_type(voxels)
        inside, valid = (
            pooled(np.add, each.astype(kind, copy=False), factors) for each in (inside, valid)
        )
        if voxels < SMALLEST_BOX_VOXELS:
            moments.append((0, 0, 0))
            continue
        is_used = valid >= math.ceil(LEAST_VALID * voxels)
        fractions = np.rint(inside[is_used] / valid[is_used] * FRACTION_PARTS).astype(np.int64)
        moments.append((len(fractions), int(fractions.sum()), int(fractions @ fractions)))
    return moments, np.stack([inside, valid])


def _spread(level: Level, shape: Triple, moments: Moments) -> Spread:
    boxes, total, squares = moments
    deviation = math.sqrt((boxes * squares - total**2) / (boxes * (boxes - 1)))
    edge = specimen_edge(level, math.prod(shape))
    return Spread(shape, edge, boxes, total / boxes / FRACTION_PARTS, deviation / FRACTION_PARTS)
