"""Units of length, under the names that OME-Zarr uses, and voxel sizes as files state them."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from smapdask.config.read_options import TIME_AS_SLICES, ReadOptions
from smapdask.geometry import Spacing
from smapdask.volume import Volume

SYMBOLS = {
    "angstrom": ("å", "a"),
    "picometer": ("pm",),
    "nanometer": ("nm",),
    "micrometer": ("um", "μm", "micron", "\\u00b5m"),  # ImageJ writes the escape literally
    "millimeter": ("mm",),
    "centimeter": ("cm",),
    "meter": ("m",),
    "inch": ("in", "inche"),
}
METERS = dict(zip(SYMBOLS, (1e-10, 1e-12, 1e-9, 1e-6, 1e-3, 1e-2, 1.0, 0.0254), strict=True))
LONGEST = 1e15  # in any unit; a length past it, or below its inverse, is a damaged number


class Ruler(NamedTuple):
    """What a file says of one axis: the step, its unit, and where the first voxel is."""

    step: Any
    unit: object = None
    start: Any = 0.0


def unit_name(written: object) -> str | None:
    """The standard name, or None if `written` is no unit of length."""
    text = unicodedata.normalize("NFKC", str(written)).strip().lower()
    if text not in ("ms", "us", "μs", "ns", "ps"):  # which are times, not plurals
        text = text.removesuffix("s").replace("metre", "meter")
    return next((name for name, symbols in SYMBOLS.items() if text in (name, *symbols)), None)


def ratio(unit: str, other: str) -> float:
    """How many of `other` make one `unit`."""
    return tidy(METERS[unit] / METERS[other])


def tidy(length: Any) -> float:
    """Without the digits that binary fractions add: 0.1 stored as float32 is 0.1 again."""
    return float(str(length) if isinstance(length, np.float32) else f"{float(length):.12g}")


def spacing_of(lengths: Iterable[Any]) -> Spacing:
    z, y, x = map(tidy, lengths)
    return z, y, x


def ruler_of(positions: np.ndarray, unit: object, size: int) -> Ruler | None:
    """From evenly spaced lengths: the centres of `size` voxels, or their edges."""
    positions = positions.astype(float)
    step = (positions[-1] - positions[0]) / (len(positions) - 1)
    if not np.allclose(np.diff(positions), step, rtol=0.01, atol=0):
        return None
    return Ruler(np.float32(step), unit, positions[0] + (len(positions) - size) * step / 2)


def measured(volume: Volume, rulers: Mapping[str, Ruler], options: ReadOptions) -> Volume:
    """With the voxel size and origin of `rulers`, in the unit of x.

    A missing slice thickness is never guessed, as every volume and area would be wrong.
    """
    known = {
        axis: ruler
        for axis, ruler in rulers.items()
        if ruler.step is not None and 1 / LONGEST < abs(float(ruler.step)) < LONGEST
    }
    if not {"y", "x"} <= known.keys():
        return volume
    unit = unit_name(known["x"].unit)
    if unit and "z" in known and not unit_name(known["z"].unit):
        del known["z"]
    steps, starts = {}, {"z": 0.0}
    for axis in known.keys() & set("zyx"):
        own = unit_name(known[axis].unit)
        scale, start = ratio(own, unit) if own and unit else 1, tidy(known[axis].start)
        steps[axis] = tidy(abs(tidy(known[axis].step)) * scale)
        starts[axis] = start * scale if math.isfinite(start) else 0.0
    if "z" not in known and (volume.shape[0] > 1 or options.time == TIME_AS_SLICES):
        if options.spacing or not unit:
            return replace(volume, unit=unit)
        advice = f"--spacing Z,{steps['y']:.6g},{steps['x']:.6g} --unit {unit}"
        note = f"The file gives no slice thickness, so lengths are in voxels: pass {advice}."
        return replace(volume, notes=(*volume.notes, note))
    spacing = spacing_of(steps.get(axis, steps["x"]) for axis in "zyx")
    return replace(volume, spacing=spacing, unit=unit, origin=spacing_of(map(starts.get, "zyx")))
