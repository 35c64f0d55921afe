"""TIFF stacks: plain, ImageJ, OME and BigTIFF; and one TIFF file for each slice."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers import ome_tiff
from smapdask.io.readers.appearance import Appearance
from smapdask.io.readers.files import choose_from
from smapdask.io.readers.planes import AXES, one_a_file
from smapdask.io.readers.tiff_pages import check_stored, is_plain, open_tiff, refusing_damage
from smapdask.io.readers.tiff_planes import TiffPlanes, check_one_plane
from smapdask.io.readers.tiff_scales import scaled
from smapdask.io.units import measured
from smapdask.volume import Volume

MOST_IMAGEJ_CHANNELS = 7


def open_path(path: Path, options: ReadOptions) -> Volume:
    if path.suffix.lower() == ".ome":
        return ome_tiff.open_set(ome_tiff.description_in(path), options)
    with refusing_damage(path), open_tiff(path) as tiff:
        check_stored(path, tiff.pages.first)
        if description := ome_tiff.description_of(path, tiff):
            return ome_tiff.open_set(description, options)
        series = _image_series(path, tiff, options.dataset)
        key, numbers = series[0].keyframe, _plane_numbers(path, series, options)
        table = _places(path, series, numbers.size)[numbers]
        planes = TiffPlanes(path.parent, [path.name], table, key, options.channel)
        axes = AXES if table.shape[2] > 1 else "tc_yx"
        # Given three or four slices and no axes, tifffile stores them as the colours of one page.
        if series[0].kind == "shaped" and series[0].axes == "SYX" and options.channel_axis is None:
            planes.describe(
                key.shape[1:], planes.chunks[-2:], Appearance(planes.dtype, key.shape[0])
            )
            axes = "_z_yx"
        return scaled(Volume(planes, axes), tiff, options)


def open_slices(folder: Path, names: Sequence[str], options: ReadOptions) -> Volume:
    # The middle slice sets the norm, so that an odd first file is the one that is named.
    middle = folder / names[len(names) // 2]
    with open_tiff(middle) as tiff:
        check_stored(middle, key := tiff.pages.first)
        check_one_plane(middle, tiff)
        planes = TiffPlanes(folder, names, one_a_file(len(names)), key, options.channel, True)
        volume = Volume(planes, AXES)
        if description := ome_tiff.description_of(middle, tiff):
            volume = replace(volume, sources=(description.home,))
            return measured(volume, ome_tiff.rulers_of_slices(description), options)
        return scaled(volume, tiff, options)


def _image_series(path: Path, tiff: Any, dataset: str | None) -> list[Any]:
    """The chosen or only image, or the equal slices of a file that was written by appending."""
    series = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
    if dataset is None:
        alike = len({(each.shape, each.dtype) for each in series}) == 1
        if len(series) == 1 or (alike and series[0].shape == series[0].keyframe.shape):
            return list(series)
    elif dataset.isdecimal() and int(dataset) < len(series):
        return [series[int(dataset)]]
    listed = [f"{i} ({' x '.join(map(str, each.shape))})" for i, each in enumerate(series)]
    raise choose_from(path, listed, dataset)


def _places(path: Path, series: list[Any], count: int) -> np.ndarray:
    """A row of `TiffPlanes`' table for each plane."""
    first = series[0][0]
    if len(series) == 1 and is_plain(first.keyframe) and series[0].dataoffset is not None:
        check_stored(path, first, count)  # end to end, as in ImageJ's stacks over 4 GB
        return np.outer(np.arange(count), [0, 0, 1]) + np.array([0, first.offset, 0])
    places = []
    for page in (page for each in series for page in each if page is not None):
        check_stored(path, page)
        places.append((0, page.offset, 0))
    if len(places) != count:
        raise InputError(f"{path} is incomplete: it has {len(places)} of its {count} planes")
    return np.array(places)


def _plane_numbers(path: Path, series: list[Any], options: ReadOptions) -> np.ndarray:
    """For each (t, c, z)."""
    image, key = series[0], series[0].keyframe
    if len(series) > 1:
        return np.arange(len(series))[None, None]
    count = image.size // key.size
    if count * key.size // 8 > key.parent.filehandle.size * (
        1 if key.compression == 1 else key.size
    ):
        raise InputError(f"{path} is truncated: it claims {count} planes")
    sizes, axes = [], ""
    for index, (axis, size) in enumerate(zip(image.axes, image.shape, strict=True)):
        if size > 1 and math.prod(image.shape[: index + 1]) <= count:
            named = options.channel_axis is not None and index == options.channel_axis % image.ndim
            sizes.append(size)
            axes += "C" if named else axis if axis in "TC" else "Z"
    # tifffile writes a plain 3D array to ImageJ's format as channels.
    if (
        axes == "C"
        and sizes[0] > MOST_IMAGEJ_CHANNELS
        and options.channel_axis is None
        and options.channel is None
    ):
        axes = "Z"
    if axes.count("Z") == 2 and "T" not in axes and options.time is not None:
        axes = axes.replace("Z", "T", 1)
    if len(set(axes)) < len(axes) or math.prod(sizes) != count:
        raise InputError(
            f"{path} has the shape {image.shape}: name an axis that holds channels with "
            "--channel-axis, or choose along the first with --time"
        )
    return ome_tiff.in_tcz_order(np.arange(count), sizes, axes)
