"""Opens a path or an array as a `Volume`."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError, reading
from smapdask.io.arrays import from_array
from smapdask.io.channels import as_channels, check_count
from smapdask.io.kinds import format_by_suffix, format_of
from smapdask.io.places import is_remote, place
from smapdask.io.selection import at_time, calibrated, crop_box, cropped, in_channel
from smapdask.volume import Volume

WITH_DATASETS = ("tiff", "hdf5", "npy", "zarr", "dicom", "slices")
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
GLOB = re.compile(r"[*?\[]")
MOST_VOXELS = 1 << 44


def open_volume(
    source: Any,
    *,
    spacing: Sequence[float] | float | str | None = None,
    unit: str | None = None,
    channel_axis: int | None = None,
    channel: int | None = None,
    time: int | str | None = None,
    dataset: str | int | None = None,
    crop: Any = None,
    shape: Any = None,
    dtype: Any = None,
) -> Volume:
    """Open an image lazily. Numbers count from 0, and options may be text as on a command line.

    Args:
        source: The path or URL of an image, of a folder of slices or a glob of them; a list of
            such paths, one for each channel; or a NumPy, Dask, Zarr or xarray array.
        spacing: Voxel size (z, y, x), in place of the file's.
        unit: Its unit, such as "um".
        channel_axis: The axis of the channels, where the source does not name its axes.
        channel: One channel; by default all.
        time: The time point, or "slices" if the file's time points are really slices.
        dataset: An HDF5 dataset, a member of a Zarr group or .npz, or a TIFF or DICOM series.
        crop: The part to read: "0:100,:,50:-50", slices, or (start, stop) pairs in z, y, x order.
        shape: Of a raw file, in z, y, x order.
        dtype: Of a raw file, such as "uint16", or "uint16be" for big-endian.
    """
    given = locals()
    options = ReadOptions(**{name: given[name] for name in ReadOptions.__dataclass_fields__})
    volume = calibrated(open_uncropped(source, options), options)
    return cropped(volume, crop_box(volume, options.crop))


def open_uncropped(source: Any, options: ReadOptions) -> Volume:
    """With the voxel size and the affine of the file, which its mask shares."""
    volume = open_stored(source, options)
    name = name_of(source)
    volume = in_channel(at_time(volume, options.time, name), options.channel, name)
    check_count(volume.channels, name)
    return volume


def open_stored(source: Any, options: ReadOptions) -> Volume:
    """With all its time points and channels."""
    if is_path(source):
        with reading(source):
            volume = _open_path(_readable(place(source).absolute()), options)
    elif isinstance(source, list | tuple) and source and all(map(is_path, source)):
        own = replace(options, channel=None)
        volume = as_channels({str(each): open_stored(each, own) for each in source})
    else:
        refuse_unused(options, "array", "an array")
        volume = source if isinstance(source, Volume) else from_array(source, options)
        volume = replace(volume, sources=volume.sources or _files_behind(volume.array))
    name, array = name_of(source), volume.array
    if np.dtype(array.dtype).kind not in "buif":
        raise InputError(f"{name} holds {array.dtype} values, not real numbers")
    if 0 in array.shape:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    if math.prod(volume.shape) > MOST_VOXELS:
        raise InputError(f"{name} has the shape {volume.shape}, past the limit of 2^44 voxels")
    return volume


def is_path(source: Any) -> bool:
    return isinstance(source, str | PathLike) or is_remote(source)


def name_of(source: Any) -> str:
    return str(source) if is_path(source) else "the image"


def _files_behind(array: Any) -> tuple[Path, ...]:
    """Of a memory map, a Zarr array or an HDF5 dataset."""
    file, store = getattr(array, "file", array), getattr(array, "store", None)
    found = getattr(file, "filename", None) or getattr(store, "root", None)
    return (Path(found).absolute(),) if found and Path(found).exists() else ()


def _readable(path: Path) -> Path:
    """Without keys, a bucket is asked as a public one."""
    remote: Any = path
    if getattr(path, "protocol", "") not in ("s3", "s3a") or remote.fs.anon:
        return path
    from botocore.exceptions import NoCredentialsError

    try:
        remote.fs.info(remote.path)
    except NoCredentialsError:
        return type(remote)(str(path), **{**remote.storage_options, "anon": True})
    except OSError:
        pass  # opening it will name the cause
    return path


def _open_path(path: Path, options: ReadOptions) -> Volume:
    if not format_by_suffix(path.name) and _is_zarr(path):  # a server may not know of folders
        kind = "zarr"
    elif path.is_dir():
        kind = "zarr" if _is_zarr(path) else "slices"
    elif path.is_file():
        kind = format_of(path, bool(options.shape))
    elif path.exists():
        raise InputError(f"{path} is a device or a pipe, not a file")
    elif file := next((up for up in path.parents if _is_hdf5_file(up)), None):
        inside = "/".join(path.parts[len(file.parts) :])
        path, kind, options = file, "hdf5", replace(options, dataset=inside)
    elif GLOB.search(str(path)):
        kind = "slices"
    else:
        raise InputError(f"{path} does not exist")
    refuse_unused(options, kind, str(path))
    volume = import_module(f"smapdask.io.readers.{kind}").open_path(path, options)
    return replace(volume, sources=tuple(dict.fromkeys(volume.sources)) or (path,))


def _is_zarr(path: Path) -> bool:
    return any((path / mark).exists() for mark in ZARR_MARKS)


def _is_hdf5_file(path: Path) -> bool:
    return format_by_suffix(path.name) == "hdf5" and path.is_file()


def refuse_unused(options: ReadOptions, kind: str, name: str) -> None:
    if kind != "raw" and (options.shape or options.dtype):
        raise InputError(f"{name} states its own shape and type: --shape and --dtype are for raw")
    if kind not in WITH_DATASETS and options.dataset:
        raise InputError(f"{name} holds one image: leave out --dataset")
