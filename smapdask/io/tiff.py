"""TIFF stacks: plain, ImageJ, OME and BigTIFF."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Spacing
from smapdask.io.planes import PlaneStack, spread
from smapdask.io.tiff_pages import Appearance, check_stored, open_tiff, refusing_damage, stored_rows
from smapdask.io.units import in_one_unit
from smapdask.volume import Volume


@dataclass(frozen=True)
class TiffStack(PlaneStack):
    """Attributes:
    pages: The page number of each (z, channel).
    """

    appearance: Appearance
    pages: np.ndarray

    def planes(self, indices: range, rows: slice) -> Iterator[np.ndarray]:
        with open_tiff(self.filename) as tiff:
            series = _image_series(tiff)
            pages = _pages(series)
            for z in indices:
                stored = (
                    stored_rows(pages[number], rows)
                    if len(pages) > 1
                    else stored_rows(pages[0], rows, later_planes=number)
                    for number in self.pages[z].tolist()
                )
                yield np.concatenate([self.appearance.shown(values) for values in stored])


def open_path(path: Path, channel_axis: int | None) -> Volume:
    with refusing_damage(path), open_tiff(path) as tiff:
        if tiff.is_ome and "BinaryOnly" in tiff.ome_metadata:
            raise InputError(
                f"{path} is one part of an OME-TIFF set: give the file that holds the set's "
                "metadata, or the folder if each file is one slice"
            )
        series = _image_series(tiff)
        pages, key = _pages(series), series[0].keyframe
        numbers = _page_numbers(path, series, channel_axis)
        _check_complete(path, pages, numbers.size)
        appearance = Appearance.of([pages[i] for i in spread(len(pages))])
        axes = "czyx" if len(numbers) > 1 else "c_yx"
        # Given three or four slices and no axes, tifffile stores them as the colours of one page.
        if series[0].kind == "shaped" and series[0].axes == "SYX" and channel_axis is None:
            appearance, axes = Appearance(key.samplesperpixel, None, None, key.dtype), "z_yx"
        channels = numbers.shape[1] * appearance.channels
        shape = channels, len(numbers), key.imagelength, key.imagewidth
        banded = key.is_final and key.shaped[0] == 1
        stack = TiffStack(path, shape, appearance.dtype, banded, appearance, numbers)
        return Volume(stack, axes, *voxel_size(tiff, len(numbers) > 1))


def voxel_size(tiff: Any, has_depth: bool) -> tuple[Spacing | None, str | None]:
    """From OME or ImageJ metadata. A plain resolution tag is a print size, such as 72 dpi."""
    steps: list[Any] = []
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        sizes = pixels.attrib if pixels is not None else {}
        steps = [sizes.get(f"PhysicalSize{axis}") for axis in "ZYX"]
        units = [sizes.get(f"PhysicalSize{axis}Unit", "um") for axis in "ZYX"]
    elif tiff.is_imagej and "unit" in (sizes := tiff.imagej_metadata):
        per_x, per_y = tiff.pages.first.resolution
        # ImageJ leaves out a spacing of 1, and takes the unit "inch" from a print size.
        implied = None if sizes["unit"] == "inch" else 1.0
        steps = [sizes.get("spacing", implied), per_y and 1 / per_y, per_x and 1 / per_x]
        units = [sizes.get(f"{axis}unit", sizes["unit"]) for axis in "zyx"]
    if steps and not has_depth:
        steps[0], units[0] = steps[2], units[2]
    if not steps or not all(step and 0 < abs(float(step)) < math.inf for step in steps):
        return None, None
    (z, y, x), unit = in_one_unit([abs(float(step)) for step in steps], list(units))
    return (z, y, x), unit


def _image_series(tiff: Any) -> list[Any]:
    """The one image, or the equal slices of a file that was written by appending."""
    series = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
    alike = len({(each.shape, each.dtype) for each in series}) == 1
    if len(series) == 1 or (
        alike and not tiff.is_ome and series[0].shape == series[0].keyframe.shape
    ):
        return list(series)
    shapes = ", ".join(str(each.shape) for each in series[:6])
    raise InputError(
        f"{tiff.filehandle.path} holds {len(series)} images ({shapes}): save one of them alone"
    )


def _pages(series: list[Any]) -> list[Any]:
    """Just the first if the others follow it end to end, as in ImageJ's stacks over 4 GB."""
    key = series[0].keyframe
    if len(series) == 1 and series[0].dataoffset is not None and key.shaped[0] == 1:
        return [series[0][0]]
    return [page for each in series for page in each]


def _page_numbers(path: Path, series: list[Any], channel_axis: int | None) -> np.ndarray:
    key = series[0].keyframe
    if key.imagedepth > 1:
        raise InputError(f"{path} stores a volume in one page, which is not supported")
    if len(series) > 1:
        return np.arange(len(series))[:, None]
    count = series[0].size // key.size
    if count > key.parent.filehandle.size:
        raise InputError(f"{path} is truncated: it claims {count} planes")
    sizes = {}
    for index, (axis, size) in enumerate(zip(series[0].axes, series[0].shape, strict=True)):
        if size > 1 and math.prod(series[0].shape[: index + 1]) <= count:
            named = channel_axis is not None and index == channel_axis % series[0].ndim
            sizes["C" if named else axis if axis not in sizes else "Z"] = size
    if "T" in sizes:
        raise InputError(
            f"{path} has {sizes['T']} time points: save one alone or, if they are slices, "
            "mark them so (in Fiji: Image > Properties)"
        )
    # tifffile writes a plain 3D array to ImageJ's format as channels.
    if list(sizes) == ["C"] and sizes["C"] > 7 and channel_axis is None:
        sizes = {"Z": sizes["C"]}
    if len(sizes.keys() - {"C"}) > 1 or math.prod(sizes.values()) != count:
        raise InputError(
            f"{path} has the shape {series[0].shape}: name its channel axis with --channel-axis"
        )
    numbers = np.arange(count).reshape(list(sizes.values()))
    if "C" in sizes:
        numbers = np.moveaxis(numbers, list(sizes).index("C"), -1)
    return numbers.reshape(-1, sizes.get("C", 1))


def _check_complete(path: Path, pages: list[Any], planes: int) -> None:
    if None in pages or 1 < len(pages) < planes:
        raise InputError(f"{path} is incomplete: some of its {planes} planes are missing")
    for page in pages:
        check_stored(page)
    first = pages[0]
    if len(pages) == 1 and planes > 1:
        end = first.dataoffsets[0] + planes * first.keyframe.nbytes
        if end > first.parent.filehandle.size or not first.keyframe.is_final:
            raise InputError(f"{path} is truncated: it ends before its {planes} planes do")
