"""A cylinder along z, perhaps tilted, fitted to the rim of what a survey shows."""

from dataclasses import dataclass

import numpy as np

from smapdask.geometry import Triple
from smapdask.scanner.survey import Cells, Survey

SLABS = 4
SECTORS = 90
MOST_MISFIT = 0.04  # of the radius


@dataclass(frozen=True)
class Cylinder:
    """A lazy boolean array: true where a voxel lies more than `margin` inside the `radius`.

    Attributes:
        centre: (y, x) in slice 0.
        tilt: How far the centre moves in each slice.
        radius: In voxels along x, as the margin is.
        aspect: The size of a voxel along y over that along x.
        data_bar: How many rows at the bottom stay outside.
    """

    shape: Triple
    centre: tuple[float, float]
    tilt: tuple[float, float]
    radius: float
    aspect: float
    margin: float = 0.0
    data_bar: int = 0

    dtype = np.dtype(bool)
    is_at_hand = True

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        z, y, x = (np.arange(size)[span] for size, span in zip(self.shape, index, strict=True))
        dy, dx = self._offsets(*np.ix_(z, y, x))
        dy[:, y >= self.shape[1] - self.data_bar] = np.inf
        return dx**2 < max(self.radius - self.margin, 0) ** 2 - dy**2

    def depth(self, sites: np.ndarray) -> np.ndarray:
        """How many voxels below the mantle the `sites` (3, ...) are; negative outside."""
        return self.radius - np.hypot(*self._offsets(*sites))

    def cell_depths(self, cells: Cells) -> np.ndarray:
        along = zip(cells.first_centre, cells.strides, cells.shape, strict=True)
        sites = np.ix_(*(first + stride * np.arange(count) for first, stride, count in along))
        return (self.radius - np.hypot(*self._offsets(*sites))).astype(np.float32)

    def _offsets(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, ...]:
        dy, dx = y - (self.centre[0] + self.tilt[0] * z), x - (self.centre[1] + self.tilt[1] * z)
        return dy * self.aspect, dx


def fit_cylinder(region: np.ndarray, seen: Survey, exactly: bool = False) -> Cylinder | None:
    """Around the cells of `region`, unless most of the slabs that hold some are not round.

    `exactly` is to within a cell, and with one radius all along.
    """
    cells, planes = seen.cells, np.flatnonzero(region.any(axis=(1, 2)))
    if not planes.size:
        return None
    scale = seen.steps[1:] * cells.strides[2] / seen.steps[2]
    aspect, circles = float(scale[0] / cells.strides[1]), []
    slabs = np.array_split(planes, min(SLABS, len(planes)))
    for slab in slabs:
        # Seen along z, even a porous sample has a whole rim. A tilt must not widen it, though.
        share = region[slab].mean(axis=0)
        rim = _rim(share >= 0.5 * np.median(share[share > 0]))
        if len(rim) >= SECTORS // 4 and (
            circle := _circle(rim * scale, scale.max(), 0 if exactly else MOST_MISFIT)
        ):
            circles.append((slab.mean() * cells.strides[0], *circle))
    if 2 * len(circles) <= len(slabs):
        return None
    z, y, x, radii = np.transpose(circles)
    if exactly and np.ptp(radii) > scale.max():
        return None
    z, y, x = np.array([z, y / aspect, x]) + cells.first_centre[:, None]
    lines = np.polynomial.polynomial.polyfit(z, np.c_[y, x], min(len(z) - 1, 1))
    y0, x0, dy, dx = np.append(lines, [0, 0])[:4].tolist()
    # The outermost cells of a sector lie about a quarter of a cell inside the rim.
    radius = float(np.median(radii) + scale.min() / 4)
    return Cylinder(seen.whole, (y0, x0), (dy, dx), radius, aspect)


def _rim(section: np.ndarray) -> np.ndarray:
    """The outermost cell (n, 2) of each sector, unless the edge of the scan cuts it."""
    points = np.argwhere(section)
    offsets = points - points.mean(axis=0)
    sectors = (np.arctan2(*offsets.T) / (2 * np.pi) % 1 * SECTORS).astype(int)
    order = np.lexsort((-np.hypot(*offsets.T), sectors))
    outermost = points[order[np.unique(sectors[order], return_index=True)[1]]]
    return outermost[((outermost > 0) & (outermost < np.array(section.shape) - 1)).all(axis=1)]


def _circle(
    points: np.ndarray, resolution: float, misfit: float
) -> tuple[float, float, float] | None:
    """Least squares, trimmed of the pores that dent the rim and the specks beyond it."""
    kept = np.ones(len(points), bool)
    for _ in range(8):
        design = np.column_stack([2 * points, np.ones(len(points))])
        y, x, rest = np.linalg.lstsq(design[kept], (points[kept] ** 2).sum(axis=1))[0]
        radius = np.sqrt(rest + y * y + x * x)
        misfits = np.abs(np.hypot(*(points - (y, x)).T) - radius)
        kept = misfits <= np.quantile(misfits, 0.7)
    is_round = misfits[kept].max() < max(misfit * radius, resolution)
    # A straight edge fits a huge circle.
    return (y, x, radius) if is_round and radius < np.ptp(points, axis=0).max() else None
