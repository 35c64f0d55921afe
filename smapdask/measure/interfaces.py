"""Interface areas by Crofton's formula: from how often lines of each direction cross them.

Counting voxel faces would make a sphere half as large again.
"""

import math

import numpy as np

from smapdask.geometry import Level
from smapdask.kernels.crossings import DIRECTIONS

# By the number of dimensions: the mean of |cos| between a line and a surface's normal.
MEAN_COSINE = {1: 1.0, 2: 2 / math.pi, 3: 0.5}
PROBES = 30_000


def spanned_axes(level: Level) -> list[int]:
    """A 2D image spans two, and has areas and lengths where a volume has volumes and areas."""
    return [axis for axis, size in enumerate(level.shape) if size > 1] or [2]


def voxel_measure(level: Level) -> float:
    return math.prod(level.spacing[axis] for axis in spanned_axes(level))


def interface_areas(crossings: np.ndarray, level: Level) -> np.ndarray:
    """Symmetric (class, class), in the units of the spacing, from `count_crossings`."""
    weights = crossing_areas(level)
    areas = (crossings[..., weights > 0] * weights[weights > 0]).sum(axis=2)
    return areas + areas.T


def crossing_areas(level: Level) -> np.ndarray:
    """The area that one crossing stands for, for each of `DIRECTIONS`."""
    axes, weights = spanned_axes(level), np.zeros(len(DIRECTIONS))
    usable = ~np.delete(DIRECTIONS, axes, axis=1).any(axis=1)
    steps = (DIRECTIONS * level.spacing)[usable][:, axes]
    lengths = np.linalg.norm(steps, axis=1)
    # Each line of a direction stands for a cross-section of one voxel over one step.
    sections = voxel_measure(level) / lengths
    weights[usable] = _nearest_shares(steps / lengths[:, None]) * sections / MEAN_COSINE[len(axes)]
    return weights


def _nearest_shares(directions: np.ndarray) -> np.ndarray:
    """The share of all orientations that lies nearest to each direction."""
    dimensions = directions.shape[1]
    edge = 2 * round(PROBES ** (1 / dimensions) / 2)
    probes = np.indices((edge,) * dimensions).reshape(dimensions, -1) - (edge - 1) / 2
    cosines = np.abs(directions @ probes[:, (probes**2).sum(axis=0) < edge**2 / 4])
    nearest = cosines > cosines.max(axis=0) - 1e-9
    return (nearest / nearest.sum(axis=0)).mean(axis=1)
