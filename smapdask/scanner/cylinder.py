"""`--mask cylinder`: a cylinder along z, perhaps tilted, fitted to the sample."""

from dataclasses import dataclass

import numpy as np
import scipy

from smapdask.errors import InputError
from smapdask.geometry import Triple
from smapdask.scanner.thresholds import otsu_cut

SLABS = 4
SECTORS = 90
MARGIN = 1.5  # voxels: the rim is blurred with what surrounds the sample
RIM_LEVELS = (0.8, 0.4)  # of Otsu's cut; a faint sleeve may lie just at the first
MOST_MISFIT = 0.04  # of the radius


@dataclass(frozen=True)
class Cylinder:
    """A lazy boolean array.

    Attributes:
        centre: (y, x) in slice 0.
        tilt: How far the centre moves in each slice.
        aspect: The size of a voxel along y over that along x.
        data_bar: How many rows at the bottom stay outside.
    """

    shape: Triple
    centre: tuple[float, float]
    tilt: tuple[float, float]
    radius: float
    aspect: float
    data_bar: int = 0

    dtype = np.dtype(bool)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        z, y, x = (np.arange(size)[span] for size, span in zip(self.shape, index, strict=True))
        dy = (y - (self.centre[0] + self.tilt[0] * z)[:, None]) * self.aspect
        dy[:, y >= self.shape[1] - self.data_bar] = np.inf
        dx = x - (self.centre[1] + self.tilt[1] * z)[:, None]
        return (dx**2)[:, None, :] <= (self.radius**2 - dy**2)[:, :, None]


def fit_cylinder(overview: np.ndarray, strides: Triple, shape: Triple, aspect: float) -> Cylinder:
    """From local means at every `strides` voxels; NaN is no data."""
    slabs = np.array_split(np.arange(len(overview)), min(SLABS, len(overview)))
    depths = [slab.mean() * strides[0] for slab in slabs]
    for level in RIM_LEVELS:
        rims = [_rim(overview[slab], level) * strides[1:] * (aspect, 1) for slab in slabs]
        if found := _through_rims(depths, rims, strides[2], shape, aspect):
            return found
    raise InputError("--mask cylinder found no round outline around z: give the mask as a file")


def _through_rims(
    depths: list[float], rims: list[np.ndarray], resolution: float, shape: Triple, aspect: float
) -> Cylinder | None:
    """None unless most of the `rims`, each of points (n, 2), are round."""
    circles = [
        (z, *circle)
        for z, rim in zip(depths, rims, strict=True)
        if len(rim) >= SECTORS // 4 and (circle := _circle(rim, resolution))
    ]
    if 2 * len(circles) <= len(rims):
        return None
    z, y, x, radii = np.transpose(circles)
    starts, slopes = (
        np.polynomial.polynomial.polyfit(z, np.c_[y / aspect, x], [0, 1])
        if len(z) > 1
        else ((y[0] / aspect, x[0]), (0, 0))
    )
    radius = float(np.median(radii)) - MARGIN
    return Cylinder(
        shape,
        (float(starts[0]), float(starts[1])),
        (float(slopes[0]), float(slopes[1])),
        radius,
        aspect,
    )


def _rim(slab: np.ndarray, level: float) -> np.ndarray:
    """Points (n, 2) on the outline. Averaged along z, even a porous sample stands out whole."""
    seen = np.isfinite(slab).sum(axis=0)
    if not seen.any():
        return np.empty((0, 2))
    mean = np.nansum(slab, axis=0) / np.maximum(seen, 1)
    frame = ~scipy.ndimage.binary_erosion(seen > 0)
    # The surroundings are whatever lines the edge of the data.
    contrast = np.abs(mean - np.median(mean[frame & (seen > 0)])) * (seen > 0)
    cut = otsu_cut(contrast[seen > 0])
    found = scipy.ndimage.binary_opening(contrast > level * cut.threshold) if cut else seen > 0
    if found[frame & (seen > 0)].mean() > 0.25 and not seen.all():
        found = seen > 0  # the sample was cut out of the image already
    points = np.argwhere(found)
    if not len(points):
        return points
    offsets = points - points.mean(axis=0)
    sectors = (np.arctan2(*offsets.T) / (2 * np.pi) % 1 * SECTORS).astype(int)
    order = np.lexsort((-np.hypot(*offsets.T), sectors))
    outermost = points[order[np.unique(sectors[order], return_index=True)[1]]]
    return outermost[((outermost > 0) & (outermost < np.array(found.shape) - 1)).all(axis=1)]


def _circle(points: np.ndarray, resolution: float) -> tuple[float, float, float] | None:
    """Least squares, trimmed of the pores that dent the outline and the specks beyond it."""
    kept = np.ones(len(points), bool)
    for _ in range(8):
        design = np.column_stack([2 * points, np.ones(len(points))])
        y, x, rest = np.linalg.lstsq(design[kept], (points[kept] ** 2).sum(axis=1))[0]
        radius = np.sqrt(rest + y * y + x * x)
        misfits = np.abs(np.hypot(*(points - (y, x)).T) - radius)
        kept = misfits <= np.quantile(misfits, 0.7)
    return (y, x, radius) if misfits[kept].max() < max(MOST_MISFIT * radius, resolution) else None
