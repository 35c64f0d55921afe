"""NumPy, Dask and Zarr arrays, and what their axes mean."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.units import measured, ruler_of
from smapdask.volume import Volume

AXIS_NAMES = {"z": "z", "y": "y", "x": "x", "c": "c", "channel": "c", "t": "t", "time": "t"}


def from_array(array: Any, options: ReadOptions) -> Volume:
    if hasattr(array, "dims") and hasattr(array, "data"):
        return _from_xarray(array, options)
    names = getattr(getattr(array, "metadata", None), "dimension_names", None)
    return _from_plain(array, names, options)


def _from_xarray(labelled: Any, options: ReadOptions) -> Volume:
    """Its coordinates give the voxel size, in the unit that their attributes name."""
    volume = _from_plain(labelled.data, labelled.dims, options)
    coordinates, rulers = getattr(labelled, "coords", {}), {}
    for axis, name in zip(volume.axes, labelled.dims, strict=True):
        if axis not in "zyx" or name not in coordinates:
            continue
        along = coordinates[name]
        if along.dtype.kind not in "uif" or along.size < 2:
            continue
        unit = along.attrs.get("units", along.attrs.get("unit"))
        if not (ruler := ruler_of(along.values, unit, along.size)):
            note = f"The coordinates along {name} are uneven, so all voxels count alike."
            return replace(volume, notes=(note,))
        rulers[axis] = ruler
    return measured(volume, rulers, options)


def _from_plain(array: Any, names: Sequence[Any] | None, options: ReadOptions) -> Volume:
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        raise InputError(f"the image must be a path or an array, not {type(array).__name__}")
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    if any(map(math.isnan, array.shape)):
        array = array.compute_chunk_sizes()
    return Volume(array, axes_of(array.shape, options, names))


def axes_of(
    shape: tuple[int, ...], options: ReadOptions, names: Sequence[Any] | None = None
) -> str:
    """`names` are used if they name every axis; otherwise axes are z, y, x around the channels."""
    axes = "".join(AXIS_NAMES.get(str(name).lower(), "?") for name in names or ())
    named = "?" not in axes and len(set(axes)) == len(axes) == len(shape) and {*"yx"} <= set(axes)
    return axes if named and options.channel_axis is None else _by_position(shape, options)


def _by_position(shape: tuple[int, ...], options: ReadOptions) -> str:
    axes = ["_"] * len(shape)
    if (channel_axis := options.channel_axis) is not None:
        if not -len(shape) <= channel_axis < len(shape):
            raise InputError(f"channel axis {channel_axis} is not an axis of the shape {shape}")
        axes[channel_axis] = "c"
    free = [index for index, axis in enumerate(axes) if axis == "_"]
    while len(free) > 3 and (single := [index for index in free if shape[index] == 1]):
        free.remove(single[0])
    if len(free) < 2:
        raise InputError(f"the image must be 2D or 3D, but its shape is {shape}")
    if len(free) > 3 + (options.time is not None):
        raise InputError(
            f"the image's shape {shape} has more than three axes: name one that holds channels "
            "with --channel-axis (channel_axis in Python), or choose along the first with --time"
        )
    for index, axis in zip(reversed(free), "xyzt", strict=False):
        axes[index] = axis
    return "".join(axes)
