"""Masks that are fitted to a scan. A new kind is one function and one line in `MASKS`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from smapdask.config.options import Options
from smapdask.errors import InputError
from smapdask.runtime.runner import Runner
from smapdask.scanner.cylinder import fit_cylinder
from smapdask.scanner.glance import may_hold_a_specimen
from smapdask.scanner.matter import readings
from smapdask.scanner.outline import Outline
from smapdask.scanner.scan import Scan
from smapdask.scanner.specimen import Specimen, locate
from smapdask.scanner.survey import Survey
from smapdask.volume import Volume

if TYPE_CHECKING:
    from smapdask.fit.sample import EncodedSample

OUTLINE = "outline"  # the kind that is sought when no mask is given
LEAST_IF_PLAIN = 0.15  # of the scan: a smaller body with nothing in it may well be a particle
LEAST_MARGIN = 1.5  # voxels
MARGIN_BLURS = (
    1.5  # at this depth, in sigmas of the blur, 7% of a voxel's grey is the surroundings'
)


class Found(NamedTuple):
    """A mask and its findings, or a warning that says why the scan was left whole.

    The mask's array is a dataclass, and its `depth(sites)` is how far voxels lie below its outline.
    """

    mask: Volume | None
    findings: dict[str, Any]
    warning: str | None = None

    def __bool__(self) -> bool:
        return self.mask is not None


class MaskKind(NamedTuple):
    """How a mask is found, and for each finding its line in a list and its words in the methods.

    `find` gives None if the scan needs no mask.
    """

    find: Callable[[Runner, Scan, EncodedSample, Options], Found | None]
    wording: dict[str, tuple[str, str]]


def find_outline(
    runner: Runner, scan: Scan, sample: EncodedSample, options: Options
) -> Found | None:
    if not may_hold_a_specimen(runner, scan, sample, _zero(sample)):
        return None
    seen, specimen = locate(runner, scan, _zero(sample))
    if not specimen:
        return None
    doubt = specimen.doubt
    share = (specimen.depths > 0).sum() * math.prod(seen.cells.strides) / math.prod(seen.whole)
    if not specimen.has_features and ((options.classes or 0) > 1 or share < LEAST_IF_PLAIN):
        doubt = "nothing shows inside it, so it may be one phase and its surroundings another"
    if doubt:
        warning = (
            f"The scan seems to show a specimen in its surroundings, but {doubt}. So the "
            "fractions are of the whole scan. Give --mask or --crop to leave the surroundings "
            "out, or --mask none if they belong to it."
        )
        return Found(None, {}, warning)
    margin = _margin(seen, specimen, options, float(specimen.depths.max()))
    findings: dict[str, Any] = {OUTLINE: {"margin": margin}}
    if holder := specimen.holder:
        findings["holder"] = holder.outer.radius - holder.inner.radius
    outline = Outline.of(seen.whole, seen.cells, specimen.depths, margin)
    return Found(Volume(outline, "zyx"), findings)


def find_cylinder(runner: Runner, scan: Scan, sample: EncodedSample, options: Options) -> Found:
    """The user vouches for a core, so anything round will do if no specimen is certain."""
    seen, specimen = locate(runner, scan, _zero(sample))
    core = specimen and fit_cylinder(specimen.depths > 0, seen)
    if not core:
        regions = (each.solid for each in readings(seen, seen.valid) if each.is_surrounded)
        cores = (fit_cylinder(region, seen) for region in regions)
        specimen, core = None, next(filter(None, cores), None) or fit_cylinder(seen.valid, seen)
    if not core:
        raise InputError("--mask cylinder found no round outline around z: give the mask as a file")
    margin = _margin(seen, specimen, options, core.radius)
    findings: dict[str, Any] = {
        "cylinder": {"centre": core.centre, "tilt": core.tilt, "radius": core.radius - margin}
    }
    if specimen and specimen.holder:
        findings["holder"] = specimen.holder.outer.radius - core.radius
    return Found(
        Volume(replace(core, margin=margin, data_bar=scan.image.data_bar), "zyx"), findings
    )


def _zero(sample: EncodedSample) -> np.ndarray:
    return np.array([scale.low for scale in sample.scales])


def _margin(seen: Survey, specimen: Specimen | None, options: Options, deepest: float) -> float:
    """The outline's blur, and what the survey cannot have seen between its windows."""
    if options.margin is None:
        unseen = max(seen.cells.strides[2] - seen.cells.window[2], 0) / 2
        blurred = max(MARGIN_BLURS * (specimen.blur if specimen else 0), LEAST_MARGIN)
        return round(min(blurred + unseen, deepest / 2), 1)
    if options.margin >= deepest:
        raise InputError(
            f"--margin {options.margin} leaves nothing: "
            f"the specimen is at most {deepest:.0f} voxels deep"
        )
    return float(options.margin)


_HOLDER = {"holder": ("a holder around it, {:.0f} voxels thick", "the specimen's holder")}
_OUTLINE_WORDS = (
    "outside the specimen's outline, or within {0[margin]:g} voxels of it",
    "voxels outside an outline fitted to the specimen",
)
_CYLINDER_WORDS = (
    "outside a cylinder of radius {0[radius]:.1f} voxels",
    "voxels outside a cylinder fitted to the specimen",
)
MASKS = {
    OUTLINE: MaskKind(find_outline, {OUTLINE: _OUTLINE_WORDS}),
    "cylinder": MaskKind(find_cylinder, {"cylinder": _CYLINDER_WORDS, **_HOLDER}),
}
