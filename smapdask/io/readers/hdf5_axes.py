"""The axes and voxel size of an HDF5 dataset, by each convention that states them."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.io.arrays import axes_of
from smapdask.io.lazy import LazyArray
from smapdask.io.units import Ruler, measured, ruler_of, unit_name
from smapdask.volume import Volume

# The object at a path that is relative to the dataset, such as "../x"; or None.
Near = Callable[[str], Any]

MOST_POSITIONS = 1 << 20
PROJECTIONS = "The first axis is an angle: these are projections, not a reconstructed volume."


def text(value: Any) -> str:
    value = np.ravel(value)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def described(array: LazyArray, dataset: h5py.Dataset, near: Near, options: ReadOptions) -> Volume:
    names = _axis_names(dataset, near(".."))
    volume = Volume(array, axes_of(array.shape, options, names))
    if names and names[0].startswith(("theta", "rotation_angle")):
        volume = replace(volume, notes=(PROJECTIONS,))
    rulers = _of_dream3d(near) if "TupleDimensions" in dataset.attrs else {}
    if "element_size_um" in dataset.attrs:  # Fiji's and ilastik's
        steps = np.ravel(dataset.attrs["element_size_um"])[::-1]
        rulers = {axis: Ruler(step, "um") for axis, step in zip("xyz", steps, strict=False)}
    for axis, name, size in zip(volume.axes, names, array.shape, strict=False):
        if axis not in rulers and (ruler := _of_positions(near(f"../{name}"), size)):
            rulers[axis] = ruler
    return measured(volume, rulers, options)


def _axis_names(dataset: h5py.Dataset, group: Any) -> list[str]:
    if "TupleDimensions" in dataset.attrs and dataset.ndim == 4:  # DREAM.3D
        return list("zyxc")
    if "axistags" in dataset.attrs:  # ilastik
        return [axis["key"] for axis in json.loads(text(dataset.attrs["axistags"]))["axes"]]
    # DXchange and older NeXus name them on the dataset, and NeXus now does on its group.
    given = dataset.attrs.get(
        "axes", dataset.attrs.get("DIMENSION_LABELS", group.attrs.get("axes"))
    )
    names = [] if given is None else re.split("[:,]", ":".join(map(text, np.ravel(given))))
    return [name.strip() for name in names] if len(names) == dataset.ndim else []


def _of_dream3d(near: Near) -> dict[str, Ruler]:
    """Its origin is the corner of the first voxel, and it states no unit."""
    if (spacing := near("../../_SIMPL_GEOMETRY/SPACING")) is not None:
        steps, corner = spacing[:3], near("../../_SIMPL_GEOMETRY/ORIGIN")[:3]
    elif "_SPACING" in (facts := near("../..").attrs):
        steps, corner = facts["_SPACING"], facts["_ORIGIN"]
    else:
        return {}
    along = zip("xyz", steps, corner, strict=True)
    return {axis: Ruler(step, None, start + step / 2) for axis, step, start in along}


def _of_positions(field: Any, size: int) -> Ruler | None:
    if not isinstance(field, h5py.Dataset) or field.shape not in ((size,), (size + 1,)):
        return None
    unit = unit_name(text(field.attrs.get("units", "")))
    is_stored_here = not (field.external or field.is_virtual)
    if not (unit and is_stored_here and 1 < field.size <= MOST_POSITIONS):
        return None
    return ruler_of(field[()], unit, size)
