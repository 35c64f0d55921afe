"""Brightness that jumps, wanders or fades along z: an offset and a gain for each slice."""

import numpy as np
import scipy

from smapdask.geometry import Level, shrunk
from smapdask.scanner.cells import Boxes, Cells
from smapdask.scanner.tables import Estimator, Residuals, local

WIDTHS = (32, 8, 2, 0)  # slices
TREND = 3.0  # slices
FEWEST_VOXELS = 200  # of a slice
MOST_VOXELS = 4096
LEAST_PERSISTENCE = 0.5  # the correlation of two slices that show the same structure
LEAST_JUMP = 0.3  # of a slice's spread; labels survive smaller ones, and then measure them better
JUMP_ERRORS = 5
FLICKERING = 0.1  # of the slices


def cells(level: Level, seen: Residuals | None = None) -> list[Cells]:
    depth, height, width = level.shape
    squares = (depth, *shrunk(level.shape, (1, 4, 4))[1:])
    is_stack = depth > 1 and height * width >= FEWEST_VOXELS
    return [Boxes(level.shape, (1, height, width), squares)] if is_stack else []


def estimators(cells: Cells) -> list[Estimator]:
    return [local((width, 0, 0), True) for width in WIDTHS]


def jump_estimators(cells: Cells) -> list[Estimator]:
    """Without the trend, which could turn one fading phase into a flight of steps."""
    return [local((0, 0, 0), False, (TREND, 0, 0))]


def steps(means: np.ndarray, every: bool = False) -> np.ndarray | None:
    """A first table (offset or gain - 1, z), from local means (z, column) less the pivot.

    It needs no labels, which a large step would mislead. Neighbouring slices hold nearly the same
    structure, so where all of it jumps in grey, the brightness did. Flat layers share none.
    NaN is no data. None means that there is no such step. `every` takes small and slow ones too.
    """
    means = means[:, :: means.shape[1] // MOST_VOXELS | 1]
    slices = np.flatnonzero(np.isfinite(means).sum(axis=1) >= FEWEST_VOXELS)
    if len(slices) < 3:
        return None
    before, after = means[slices[:-1]], means[slices[1:]]
    both = np.isfinite(before + after)
    before, after, weights = np.where(both, before, 0), np.where(both, after, 0), both * 1.0
    for _ in range(3):
        # The line of equal standard scores, which noise in both slices leaves unbiased.
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        a, b = ((weights * each).sum(axis=1, keepdims=True) for each in (before, after))
        spread_a, spread_b = (
            np.sqrt((weights * each**2).sum(axis=1, keepdims=True)) + 1e-6
            for each in (before - a, after - b)
        )
        misfits = (after - b) / spread_b - (before - a) / spread_a
        squares = (weights * misfits**2).sum(axis=1, keepdims=True) + 1e-6
        weights = both * np.exp(-(misfits**2) / (9 * squares))
    jumps = np.hypot(b - a, spread_b - spread_a) / np.minimum(spread_a, spread_b)
    errors = np.sqrt(10 * squares / np.maximum(both.sum(axis=1, keepdims=True), 1))
    persists = 1 - squares[:, 0] / 2 > LEAST_PERSISTENCE
    is_jump = jumps[:, 0] > np.maximum(LEAST_JUMP, JUMP_ERRORS * errors[:, 0])
    # Large shapes change whole slices too, but by much the same from one slice to the next.
    moves = np.pad(((b - a) / spread_a)[:, 0], 1)
    is_sudden = np.abs(moves[1:-1] - (moves[:-2] + moves[2:]) / 2) > 0.7 * np.abs(moves[1:-1])
    is_step = persists & is_jump & is_sudden
    # Where most slices flicker, the small jumps that were left out would add up.
    every = every or is_step.mean() > FLICKERING
    found = np.flatnonzero(persists if every else is_step)
    if not found.size:
        return None
    table = np.tile([[0.0], [1.0]], len(means))
    for i in found:
        later, gain = table[:, slices[i + 1] :], spread_b[i, 0] / spread_a[i, 0]
        later[0], later[1] = b[i, 0] + gain * (later[0] - a[i, 0]), gain * later[1]
    if every:  # a gradient of porosity widens the spread too, so a slow trend is left to labels
        table[1] /= np.exp(scipy.ndimage.gaussian_filter1d(np.log(table[1]), 2 * TREND))
    # The usual slice stays as it is.
    table[1] /= np.median(table[1])
    table[0] -= table[1] * np.median(table[0] / table[1])
    return (table - [[0], [1]]).astype(np.float32)
