"""Tells a specimen from the tube or sleeve around it.

A holder is round, and of one grey all the way round and along, up to a step. That grey is not the
specimen's solid, or a gap lies between them. Otherwise it is a skin, such as a bone's cortex.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smapdask.scanner.cylinder import Cylinder, fit_cylinder
from smapdask.scanner.matter import Matter
from smapdask.scanner.survey import Survey, smoothed

FEWEST_LAYERS = 12  # a narrower tube's wall cannot be told from its blur
FAINTEST = 0.6  # of the level of matter; a fainter wall passes for surroundings
THICKEST = 0.7  # of the radius
LEAST_STEP = 0.15  # of the wall's contrast: a nearer grey is its own, but for cupping
THINNEST = 5  # voxels, with its blur
LEAST_EVEN = 0.8  # the share of the wall's best layer that has its grey
MOST_ALIKE = 0.25  # the share of the solid inside that may have the wall's grey too
RARER = 0.3  # features in a wall, or solid in a gap, are so much rarer than in the specimen
LEAST_SHARE = 0.02  # of a tube, for its content or the content's features to count


class Holder(NamedTuple):
    """The two sides of a tube's wall, and whether a gap lies inside it."""

    outer: Cylinder
    inner: Cylinder
    is_loose: bool


class _Layers:
    """The cells `within` a cylinder, in layers one cell thick from its mantle inwards."""

    def __init__(self, depths: np.ndarray, within: np.ndarray) -> None:
        self.within, self.of_cell = within, depths[within].astype(np.uint16)
        self.sizes = np.bincount(self.of_cell)

    def shares(self, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_cell, chosen[self.within]) / np.maximum(self.sizes, 1)

    def medians(self, values: np.ndarray) -> np.ndarray:
        ordered = values[self.within][np.argsort(self.of_cell, kind="stable")]
        layers = np.split(ordered, self.sizes.cumsum()[:-1])
        return np.array([np.median(each) if each.size else 0 for each in layers])

    def odd_shares(self, values: np.ndarray, leeway: float) -> np.ndarray:
        """How much of each layer is unlike the rest of it."""
        is_odd = np.abs(values[self.within] - self.medians(values)[self.of_cell]) > leeway
        return np.bincount(self.of_cell, is_odd) / np.maximum(self.sizes, 1)

    def mean_from(self, first: int, shares: np.ndarray) -> float:
        return float(np.average(shares[first:], weights=self.sizes[first:]))


def find_holder(seen: Survey, matter: Matter) -> Holder | None:
    # A wall as faint as the level of matter is only partly solid.
    faint = smoothed(matter.contrast, matter.field.cells, seen.steps, 1.0) > FAINTEST
    for region in matter.solid, faint & matter.field.cells:
        if (outer := fit_cylinder(region, seen)) and (holder := _holder(seen, matter, outer)):
            return holder
    return None


def _holder(seen: Survey, matter: Matter, outer: Cylinder) -> Holder | None:
    cell = seen.cells.strides[2]
    depths = outer.cell_depths(seen.cells) / cell
    within = matter.field.cells & (depths > 0)
    (planes,) = filled_planes(matter.solid, within).nonzero()
    spare = len(planes) // 8  # at its ends are plugs and platens
    within[: planes[spare]] = within[planes[-1 - spare] + 1 :] = False
    if depths[within].max(initial=0) < FEWEST_LAYERS:
        return None
    if not (wall := _wall(_Layers(depths, within), matter, cell)):
        return None
    # The wall may be a little uneven, so half of the layer in which it ends goes with it.
    return Holder(outer, replace(outer, radius=outer.radius - (wall[0] + 0.5) * cell), wall[1])


def filled_planes(solid: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The slices from the first to the last that holds half as much as the fuller ones do."""
    counts = (solid & within).sum(axis=(1, 2))
    full = counts >= np.quantile(counts, 0.9) / 2
    return np.maximum.accumulate(full) & np.maximum.accumulate(full[::-1])[::-1]


def _wall(layers: _Layers, matter: Matter, cell: int) -> tuple[int, bool] | None:
    """How many layers a holder takes up, and whether it is loose."""
    greys = layers.medians(matter.contrast)
    # The wall's grey is where the rise from the surroundings ends.
    first = int(np.argmax((greys[:-1] > FAINTEST) & (greys[1:] < 1.05 * greys[:-1])))
    leeway = max(LEAST_STEP * greys[first], 2.5 * matter.noise)
    is_alike = np.abs(matter.contrast - greys[first]) < leeway
    alike = layers.shares(is_alike)
    best = first + int(alike[first : first + 3].argmax())
    (ends,) = np.nonzero(alike[best : int(THICKEST * len(alike))] < 0.5)
    if alike[best] < LEAST_EVEN or not ends.size:
        return None
    end, filled = best + int(ends[0]), layers.shares(matter.solid)
    if layers.mean_from(end + 2, filled) < LEAST_SHARE:
        return None
    if filled[end : end + 3].min() < RARER * filled[end + 3 : -3].max(initial=0):
        return end, True
    crests, same = (
        layers.mean_from(end + 2, layers.shares(cells))
        for cells in (matter.crests, matter.crests & is_alike)
    )
    # Hardening and fringes brighten a rim too, but that is peaked, and the specimen shows through.
    is_wall = (np.abs(greys[first:end] - greys[best]) < leeway / 4).sum() >= max(3 / cell, 2)
    # Nor does it end in a step: hardening goes on falling, and a fringe is thinner.
    drop, rest = np.abs(greys[[best, end + 1]] - greys[end + 3])
    is_wall |= rest < LEAST_STEP * drop and drop > 2 * leeway and end * cell >= THINNEST
    # Peaks, because a thin wall's own grey wavers as it passes between the cells.
    for values in (matter.contrast, matter.peaks):
        odd = layers.odd_shares(values, leeway)
        variety = layers.mean_from(end + 2, odd)
        is_wall |= variety > LEAST_SHARE and odd[first:end].min() < RARER * variety
    return (end, False) if is_wall and same < MOST_ALIKE * crests else None
