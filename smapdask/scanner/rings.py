"""A detector's faulty pixels draw rings about the axis: an offset for each slice and radius."""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Level, Triple
from smapdask.kernels.blur import blurred, gaussian_weights
from smapdask.kernels.cell_sums import likeness_along_circles
from smapdask.scanner.cells import Cells
from smapdask.scanner.tables import Estimator, Residuals, local

SMALLEST_PLANE = 48  # voxels along y and x
CELLS_A_VOXEL = 2
MOST_CELLS = 1 << 20
TREND = 14.0  # cells; what is wider is cupping, or the specimen's own layers
# Which quadrants share their rings: all, or two halves, as in a scan over half a turn.
POOLINGS = ((0, 0, 0, 0), (0, 0, 1, 1), (0, 1, 0, 1))
FEW_VOXELS = 0.01  # near the axis cells are small, but rings are strong
SEARCHED = 256  # voxels along y and x
SLABS = 6


class Rings(NamedTuple):
    """Cells by slices, quadrant and radius. The folds are alternate quarters of a turn."""

    whole: Triple
    centre: tuple[float, float]
    slices: int = 1

    @property
    def shape(self) -> Triple:
        corner = [max(at, size - at) for at, size in zip(self.centre, self.whole[1:], strict=True)]
        return -(-self.whole[0] // self.slices), 4, int(CELLS_A_VOXEL * math.hypot(*corner)) + 2

    def indices(self, box: Box) -> tuple[np.ndarray, ...]:
        y, x = self._offsets(box)
        radii = (CELLS_A_VOXEL * np.sqrt(y * y + x * x) + 0.5).astype(np.int32)
        return np.arange(box.start[0], box.stop[0]) // self.slices, 2 * (y > 0) + (x > 0), radii

    def folds(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        y, x = self._offsets(box)
        return np.zeros(box.shape[0], int), np.abs(y) > np.abs(x)

    def add(self, table: np.ndarray, box: Box, fields: np.ndarray) -> None:
        z, quadrants, radii = self.indices(box)
        places = quadrants * table.shape[3] + radii
        for cell in range(z[0], z[-1] + 1):
            first, stop = z.searchsorted([cell, cell + 1])
            fields[0, first:stop] += table[0, cell].take(places)

    def along(self, axis: int) -> tuple[str, np.ndarray]:
        title, step = ("Radius", 1 / CELLS_A_VOXEL) if axis else ("z", self.slices)
        return f"{title} (voxels)", step * np.arange(self.shape[axis])

    def _offsets(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        y, x = (
            np.arange(box.start[a], box.stop[a], dtype=np.float32) - np.float32(self.centre[a - 1])
            for a in (1, 2)
        )
        return y[:, None], x[None]


def cells(level: Level, seen: Residuals) -> list[Cells]:
    if min(seen.box.shape[1:]) < SMALLEST_PLANE or level.spacing[1] != level.spacing[2]:
        return []
    rings = Rings(level.shape, _centre(seen))
    return [rings._replace(slices=-(-math.prod(rings.shape) // MOST_CELLS))]


def estimators(cells: Cells) -> list[Estimator]:
    return [
        partial(_pooled, pooling, local((z, 0, 0.8), False, (z, 0, TREND), FEW_VOXELS))
        for pooling, z in itertools.product(POOLINGS, (8, 2, 0.6))
    ]


def _pooled(pooling: tuple[int, ...], estimator: Estimator, sums: np.ndarray) -> np.ndarray:
    parts = [sums[:, :, np.equal(pooling, part)].sum(axis=2) for part in range(max(pooling) + 1)]
    return estimator(np.stack(parts, axis=2))[:, :, list(pooling)]


def _centre(seen: Residuals) -> tuple[float, float]:
    """Where the residuals' slopes point to, then where they are most alike along circles."""
    corner = [max(size - SEARCHED, 0) // 2 for size in seen.box.shape[1:]]
    window = np.s_[:, corner[0] : corner[0] + SEARCHED, corner[1] : corner[1] + SEARCHED]
    used = seen.labels[window] != 0
    slabs, values = np.arange(0, len(used), -(-len(used) // SLABS)), seen.values[window] * used
    counts, sums = (np.add.reduceat(each, slabs, dtype=np.float32) for each in (used, values))
    wide = [np.ones(1), *[gaussian_weights(TREND / CELLS_A_VOXEL / 2)] * 2]
    sums -= counts * blurred(sums, wide) / np.maximum(blurred(counts, wide), 1e-6)
    centre = _meeting_point(sums / (counts + 1))
    planes = np.moveaxis(sums, 0, -1).copy(), counts.mean(axis=0)

    def likeness(point: np.ndarray) -> float:
        return likeness_along_circles(*planes, point[0], point[1], CELLS_A_VOXEL)

    for step in (2, 1, 0.5, 0.25):
        centre = max(centre + step * np.mgrid[-1:2, -1:2].reshape(2, -1).T, key=likeness)
    row, column = centre + corner + seen.box.start[1:]
    return float(row), float(column)


def _meeting_point(planes: np.ndarray) -> np.ndarray:
    """Squaring a slope as a complex number drops its sign, and lets noise cancel."""
    along_y, along_x = np.gradient(planes, axis=(1, 2))
    slopes, shape = ((along_x + 1j * along_y) ** 2).sum(axis=0), planes.shape[1:]
    y, x = (np.fft.fftfreq(2 * size, 0.5 / size) for size in shape)
    towards = (x - 1j * y[:, None]) ** 2 / (x**2 + y[:, None] ** 2 + 4) ** 1.25
    votes = np.fft.ifft2(np.fft.fft2(slopes, towards.shape) * np.fft.fft2(towards)).real
    return np.array(np.unravel_index(votes[: shape[0], : shape[1]].argmax(), shape), float)
