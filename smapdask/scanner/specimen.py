"""Finds the one specimen that a scan shows, inside any holder."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from smapdask.geometry import Box, triple
from smapdask.runtime.runner import Runner
from smapdask.scanner.cylinder import fit_cylinder
from smapdask.scanner.envelope import Envelope, bounds, depths, envelope
from smapdask.scanner.evidence import LEAST_IF_DARK, Candidate
from smapdask.scanner.holder import Holder, filled_planes, find_holder
from smapdask.scanner.mantle import core_depths
from smapdask.scanner.matter import Matter, readings
from smapdask.scanner.scan import Scan
from smapdask.scanner.survey import WINDOW, Cells, Survey, survey

CELLS = 1 << 20, 1 << 21  # in a small and a large scan; the work on them takes a second or two
SPAN = (
    0.6  # of all the matter's extent: a specimen's main pieces reach so far, and particles do not
)
LEAST_MAIN = 0.75  # their share of it; particles that touch by chance reach about half
LEAST_IF_UNCLEAR = 0.02  # the share of the field; less may be the tail of any histogram
MOST_HOLDERS = 3  # one inside another


class Specimen(NamedTuple):
    """A body in its surroundings.

    Attributes:
        depths: Of the survey's cells below its outline, in voxels; negative outside.
        blur: That of its outline, as a Gaussian's sigma in voxels.
        has_features: Whether anything shows inside it.
        holder: The outermost tube around it.
        doubt: Why it may not be the specimen after all.
    """

    depths: np.ndarray
    blur: float
    has_features: bool
    holder: Holder | None = None
    doubt: str | None = None


def locate(runner: Runner, scan: Scan, zero: np.ndarray) -> tuple[Survey, Specimen | None]:
    """A specimen that fills little of a large scan gets a second, finer survey of its own."""
    box, level = scan.pictured, scan.image.level
    most = int(np.clip(math.prod(box.shape) / 64, *CELLS))
    seen = survey(runner, scan, Cells.over(box, level, most), zero)
    if closer := _closer_box(seen):
        seen = survey(runner, scan, Cells.over(closer, level, most), zero)
    return seen, find_specimen(seen, seen.valid)


def find_specimen(seen: Survey, valid: np.ndarray, holders: int = 0) -> Specimen | None:
    for matter in filter(may_be_a_specimen, readings(seen, valid)):
        if holders < MOST_HOLDERS and matter.is_clear and (holder := find_holder(seen, matter)):
            return _in_holder(seen, matter, holder, holders)
        if (body := _body(seen, matter)) and body.is_a_body:
            found = Specimen(body.depths, body.blur, body.has_features, doubt=body.doubt)
            return found if not found.doubt or body.is_striking else None
    return None


def may_be_a_specimen(matter: Matter) -> bool:
    """What can be told before its pieces are joined into a body."""
    least = (
        LEAST_IF_DARK / 2 if matter.kind == "darker" else LEAST_IF_UNCLEAR * (not matter.is_clear)
    )
    stands_out = bool((matter.contrast > 1).mean() > least / 2)
    return stands_out and matter.is_surrounded and matter.share > least


def _closer_box(seen: Survey) -> Box | None:
    cells = seen.cells
    if max(cells.strides) == 1:
        return None
    if not (matter := next(filter(may_be_a_specimen, readings(seen, seen.valid)), None)):
        return None
    first, last = matter.extent.T
    spare = 0.25 * (last - first) + 4
    ends = np.array([first - spare, last + spare + 1]) * cells.strides + cells.box.start
    start, stop = np.clip(ends // WINDOW * WINDOW, *cells.box).astype(int)
    is_small = 6 * math.prod(stop - start) < math.prod(cells.box.shape)
    return Box(triple(start), triple(stop)) if is_small else None


def _body(seen: Survey, matter: Matter) -> Candidate | None:
    """The largest that the matter makes up with its pores, unless it is scattered."""
    extent = np.ptp(matter.extent, axis=1) + 1
    is_long = extent * seen.steps >= 0.2 * (extent * seen.steps).max()
    boxes = [box or (slice(0, 0),) * 3 for box in scipy.ndimage.find_objects(matter.pieces)]
    reaches = np.array([[span.stop - span.start for span in box] for box in boxes])
    main = np.r_[False, (reaches >= SPAN * extent)[:, is_long].any(axis=1)][matter.pieces]
    if main.sum() < LEAST_MAIN * matter.solid.sum():
        return None
    near, solid = bounds(main, 1), np.zeros_like(main)
    solid[near] = matter.sizable[near] | main[near]
    bodies, pore_radius = envelope(solid, seen.steps)
    labels, _ = scipy.ndimage.label(bodies)
    found = Envelope(labels == np.bincount(labels[solid]).argmax(), pore_radius)
    is_round = fit_cylinder(found.body, seen) is not None
    if is_round and (core := fit_cylinder(solid & found.body, seen, exactly=True)):
        below = core_depths(found, core.cell_depths(seen.cells), seen)
    else:
        below = depths(found, seen)
    return Candidate(seen, matter, found, below, is_round)


def _in_holder(seen: Survey, matter: Matter, holder: Holder, holders: int) -> Specimen:
    """A loose specimen has an outline of its own. A tight one, or a powder, has the wall's."""
    below = holder.inner.cell_depths(seen.cells)
    within = matter.field.cells & (below > seen.cells.strides[2] / 2)
    if holder.is_loose and (own := find_specimen(seen, within, holders + 1)) and not own.doubt:
        return Specimen(np.minimum(own.depths, below), own.blur, True, holder)
    (planes,), z = filled_planes(matter.solid, within).nonzero(), np.arange(len(below))
    for end, beyond in ((planes[0] > 0, z - planes[0]), (planes[-1] < z[-1], planes[-1] - z)):
        if end:
            below = np.minimum(
                below, (beyond + 0.5).astype("f")[:, None, None] * seen.cells.strides[0]
            )
    return Specimen(below, 0.0, True, holder)
