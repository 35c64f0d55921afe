"""NumPy, Dask and Zarr arrays, and what their axes mean."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.volume import Volume

AXIS_NAMES = {"z": "z", "y": "y", "x": "x", "c": "c", "channel": "c", "t": "t", "time": "t"}


def from_array(array: Any, channel_axis: int | None, names: Sequence[Any] | None = None) -> Volume:
    """`names` are used if they name every axis; otherwise axes are z, y, x around the channels."""
    if hasattr(array, "dims") and hasattr(array, "data"):  # xarray
        array, names = array.data, array.dims
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        raise InputError(f"the image must be a path or an array, not {type(array).__name__}")
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    if any(map(math.isnan, array.shape)):
        array = array.compute_chunk_sizes()
    names = names or getattr(getattr(array, "metadata", None), "dimension_names", None) or ()
    axes = "".join(AXIS_NAMES.get(str(name).lower(), "?") for name in names)
    named = "?" not in axes and len(set(axes)) == len(array.shape) and {"y", "x"} <= set(axes)
    if channel_axis is not None or not named:
        axes = _positional_axes(array.shape, channel_axis)
    if "t" in axes and (times := array.shape[axes.index("t")]) > 1:
        raise InputError(f"the image has {times} time points: save or pass one of them alone")
    return Volume(array, axes)


def _positional_axes(shape: tuple[int, ...], channel_axis: int | None) -> str:
    axes = ["_"] * len(shape)
    if channel_axis is not None:
        if not -len(shape) <= channel_axis < len(shape):
            raise InputError(f"channel axis {channel_axis} is not an axis of the shape {shape}")
        axes[channel_axis] = "c"
    free = [index for index, axis in enumerate(axes) if axis == "_"]
    while len(free) > 3 and (single := [index for index in free if shape[index] == 1]):
        free.remove(single[0])
    if len(free) < 2:
        raise InputError(f"the image must be 2D or 3D, but its shape is {shape}")
    if len(free) > 3:
        raise InputError(
            f"the image's shape {shape} has more than three axes: "
            "if one holds channels, name it with --channel-axis (channel_axis in Python)"
        )
    for index, axis in zip(reversed(free), "xyz", strict=False):
        axes[index] = axis
    return "".join(axes)
