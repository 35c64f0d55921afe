"""Tells a sample from the tube or sleeve around it, whose outline a cylinder is first fitted to.

A holder is the same all the way round and along. A sample of several phases is not.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from smapdask.config.options import Options
from smapdask.geometry import Triple, shrunk
from smapdask.runtime.runner import Runner
from smapdask.scanner.cylinder import MARGIN, Cylinder, fit_cylinder
from smapdask.scanner.overview import overview
from smapdask.scanner.scan import Scan
from smapdask.scanner.thresholds import otsu_cut
from smapdask.volume import Volume

if TYPE_CHECKING:
    from smapdask.fit.sample import EncodedSample

WORDING = {
    "cylinder": (
        "outside a cylinder of radius {0[radius]:.1f} voxels",
        "voxels outside a cylinder fitted to the sample",
    ),
    "holder": ("a holder around it, {:.0f} voxels thick", "the sample's holder"),
}
LATTICE = (48, 384, 384)
SECTORS = 30
RAYS = 12  # in each sector
INNERMOST = 0.2  # of the radius
THINNEST = 4  # steps of the lattice; a thinner layer cannot be told from the blur of the rim
FEWEST_PLANES = 16  # in fewer, a large grain is as even as a holder
LEAST_VARIETY = 1.5  # the sample's spread over the holder's


def find_core(
    runner: Runner, scan: Scan, sample: "EncodedSample", options: Options
) -> tuple[Volume, dict[str, Any]]:
    """A cylinder around the sample, inside any holder."""
    image = scan.image
    strides, (_, along_y, along_x) = shrunk(image.shape, LATTICE), image.level.spacing
    grey = overview(runner, scan, sample.scales, strides, 1, "Fitting the cylinder").mean(axis=0)
    outer = fit_cylinder(grey, strides, image.shape, along_y / along_x)
    core = without_holder(outer, grey, strides) or outer
    findings: dict[str, Any] = {} if core is outer else {"holder": outer.radius - core.radius}
    findings["cylinder"] = {"centre": core.centre, "tilt": core.tilt, "radius": core.radius}
    return Volume(replace(core, data_bar=image.data_bar), "zyx"), findings


def without_holder(outer: Cylinder, overview: np.ndarray, strides: Triple) -> Cylinder | None:
    """The sample inside `outer`, if a holder lies between them."""
    step = strides[2]
    radii = np.arange(INNERMOST * outer.radius, outer.radius + MARGIN + THINNEST * step, step)
    within = int(np.searchsorted(radii, outer.radius))
    if within < 5 * THINNEST or len(overview) < FEWEST_PLANES:
        return None
    greys = _along_rays(outer, overview, strides, radii)
    spreads, middle = greys[..., :within].std(axis=(0, 2)), within // 3
    varied = np.sqrt((spreads[:, :middle] ** 2).mean())
    even = greys[..., :within].std(axis=(0, 1, 2)).min()
    if not varied > LEAST_VARIETY * even:
        return None
    # Capped, so that the holder's own edges count for no more than their width.
    votes = np.ma.minimum(spreads, varied) - (varied + even) / 2
    y, x, radius = _best_circle(votes.filled(0).cumsum(axis=1), radii[0] / step)
    end = round(radius - radii[0] / step)
    if not middle < end < within - THINNEST or _is_a_skin(greys, end, within):
        return None
    centre = outer.centre[0] + y * step / outer.aspect, outer.centre[1] + x * step
    return replace(outer, centre=centre, radius=(radius - 1) * step - MARGIN)


def _best_circle(gains: np.ndarray, first: float) -> tuple[float, float, float]:
    """(y, x, radius) with the most `gains` (sector, radius from `first` on) along its rim."""
    angles, length = _angles(SECTORS), gains.shape[1]
    centre, radii = np.zeros(2), first + np.arange(length)[:, None]
    for pitch in (length / 20, length / 100, 0.25):
        centres = centre + pitch * np.mgrid[-7:8, -7:8].reshape(2, -1).T
        along = centres @ [np.sin(angles), np.cos(angles)]
        across = (centres**2).sum(axis=1, keepdims=True) - along**2
        rims = along[:, None] + np.sqrt(np.maximum(radii**2 - across[:, None], 0)) - first
        scores = gains[np.arange(SECTORS), np.rint(rims).astype(int).clip(0, length - 1)].sum(2)
        scores[rims.max(axis=2) > length] = -np.inf
        best, at = np.unravel_index(scores.argmax(), scores.shape)
        centre = centres[best]
    return float(centre[0]), float(centre[1]), float(radii[at, 0])


def _along_rays(
    outer: Cylinder, overview: np.ndarray, strides: Triple, radii: np.ndarray
) -> np.ma.MaskedArray:
    """(z, sector, ray, radius), masked where there is no data."""
    angles = _angles(SECTORS * RAYS).reshape(SECTORS, RAYS, 1)
    rows, columns = radii * np.sin(angles) / outer.aspect, radii * np.cos(angles)
    greys = []
    for z, plane in enumerate(overview):
        y, x = np.add(outer.centre, np.multiply(outer.tilt, z * strides[0]))
        places = (y + rows) / strides[1], (x + columns) / strides[2]
        greys.append(scipy.ndimage.map_coordinates(plane, places, order=1, cval=np.nan))
    return np.ma.masked_invalid(greys)


def _angles(count: int) -> np.ndarray:
    return 2 * np.pi * (np.arange(count) + 0.5) / count


def _is_a_skin(greys: np.ma.MaskedArray, end: int, within: int) -> bool:
    """Whether the even layer is the sample's own solid, as a bone's cortex or a casting's is."""
    inner, beyond = greys[..., end // 2 : end].compressed(), greys[..., -1].compressed()
    if not (cut := otsu_cut(inner)):
        return True
    void, solid = inner[inner < cut.threshold], inner[inner >= cut.threshold]
    outside = np.median(beyond if beyond.size else void)
    if outside > cut.threshold:
        void, solid = solid, void
    layers = np.ma.median(greys[..., end + 1 : within - 2], axis=(0, 1, 2))
    contrast = max(abs(solid.mean() - void.mean()), abs(solid.mean() - outside) / 2)
    leeway = 0.3 * contrast + solid.std() / 2
    return bool(np.abs(layers - solid.mean()).max() < leeway)
