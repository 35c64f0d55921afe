"""Opens a path or an array as a `Volume`."""

import math
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.errors import InputError, reading
from smapdask.io.arrays import from_array
from smapdask.io.units import SYMBOLS, unit_name
from smapdask.volume import Volume

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
MOST_CHANNELS = 64
MOST_VOXELS = 1 << 44

# The first format that recognises a path opens it, with `open_path` in the module of its name.
FORMATS: dict[str, Callable[[Path], bool]] = {
    "zarr": lambda path: any((path / mark).exists() for mark in ZARR_MARKS),
    "slices": Path.is_dir,
    "tiff": lambda path: path.suffix.lower() in TIFF_SUFFIXES,
}


def open_volume(
    source: Any,
    *,
    channel_axis: int | None = None,
    spacing: tuple[float, ...] | None = None,
    unit: str | None = None,
) -> Volume:
    """Open an image lazily.

    Args:
        source: A TIFF file, a folder of TIFF slices, a Zarr or OME-Zarr folder, or a NumPy,
            Dask or Zarr array.
        channel_axis: The axis of the channels, where the source does not name its axes.
        spacing: Voxel size (z, y, x), in place of the file's.
        unit: Its unit, such as "um".
    """
    if isinstance(source, str | PathLike):
        volume = _open_path(Path(source).expanduser(), channel_axis)
    else:
        volume = source if isinstance(source, Volume) else from_array(source, channel_axis)
    _check(volume)
    if not volume.sources and (found := _location(source)):
        volume = replace(volume, sources=(found.absolute(),))
    if spacing is not None:
        volume = replace(volume, spacing=_spacing_for(volume, spacing))
    if unit is not None:
        if not unit_name(unit):
            raise InputError(f"unknown unit {unit!r}: use one of {', '.join(SYMBOLS)}")
        if volume.spacing is None:
            raise InputError("a unit needs a voxel size, and the image has none: give the spacing")
        volume = replace(volume, unit=unit_name(unit))
    return volume


def _location(source: Any) -> Path | None:
    """Where on disk a source is, if that can be told."""
    if isinstance(source, str | PathLike):
        return Path(source).expanduser()
    array = source.array if isinstance(source, Volume) else source
    for holder, name in ((array, "filename"), (getattr(array, "store", None), "root")):
        if found := getattr(holder, name, None):
            return Path(found)
    return None


def _open_path(path: Path, channel_axis: int | None) -> Volume:
    with reading(path):
        if not path.exists():
            raise InputError(f"{path} does not exist")
        for name, recognises in FORMATS.items():
            if recognises(path):
                module = import_module(f"smapdask.io.{name}")
                return module.open_path(path.absolute(), channel_axis)
    raise InputError(f"{path} is not a TIFF file, a folder of TIFF slices or a Zarr folder")


def _check(volume: Volume) -> None:
    if np.dtype(volume.array.dtype).kind not in "buif":
        raise InputError(f"the image holds {volume.array.dtype} values, not real numbers")
    if 0 in volume.array.shape:
        raise InputError(f"the image is empty: its shape is {volume.array.shape}")
    if volume.channels > MOST_CHANNELS:
        raise InputError(f"the image has {volume.channels} channels; the limit is {MOST_CHANNELS}")
    if math.prod(volume.shape) > MOST_VOXELS:
        raise InputError(f"the image's shape {volume.shape} is past the limit of 2^44 voxels")


def _spacing_for(volume: Volume, steps: tuple[float, ...]) -> tuple[float, float, float]:
    if len(steps) == 1 or (len(steps) == 2 and volume.shape[0] == 1):
        return steps[-1], steps[0], steps[-1]
    if len(steps) != 3:
        raise InputError(f"spacing needs one number, or three in z, y, x order, not {len(steps)}")
    return steps[0], steps[1], steps[2]
