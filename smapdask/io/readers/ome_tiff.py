"""OME-TIFF: one file, or a set with its XML in one member or in a companion file."""

import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.files import choose_from, named_file, opened, with_sources
from smapdask.io.readers.planes import AXES
from smapdask.io.readers.tiff_pages import check_stored, open_tiff, page_at, refusing_damage
from smapdask.io.readers.tiff_planes import TiffPlanes
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume


class Description(NamedTuple):
    """The XML, the file that holds it, and the one that was asked for."""

    root: ElementTree.Element
    home: Path
    entry: Path


def description_of(path: Path, tiff: Any) -> Description | None:
    if not tiff.pages.first.is_ome:
        return None
    root = ElementTree.fromstring(tiff.pages.first.description)
    if (pointer := root.find("{*}BinaryOnly")) is None:
        return Description(root, path, path)
    return description_in(named_file(path, pointer.attrib["MetadataFile"]))._replace(entry=path)


def description_in(path: Path) -> Description:
    if path.suffix.lower() in (".ome", ".xml"):
        with opened(path) as file:
            return Description(ElementTree.parse(file).getroot(), path, path)
    with open_tiff(path) as tiff:
        return Description(ElementTree.fromstring(tiff.pages.first.description), path, path)


def open_set(description: Description, options: ReadOptions) -> Volume:
    pixels, home = _pixels(description, options.dataset), description.home
    if description.root.find(".//{*}ModuloAlongZ") is not None:
        raise InputError(f"{home} interleaves another axis with z, which is not supported")
    channel = pixels.find("{*}Channel")
    samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    axes = pixels.attrib["DimensionOrder"][:1:-1]
    sizes = [int(pixels.attrib[f"Size{axis}"]) // (samples if axis == "C" else 1) for axis in axes]
    names, places = _places(description, pixels, axes, sizes)
    table = in_tcz_order(places, sizes, axes)
    name, offset, _ = table[0, 0, 0].tolist()
    with open_tiff(home.parent / names[name]) as tiff:
        key = page_at(tiff, offset)
        check_stored(home.parent / names[name], key)
        if (key.imagelength, key.imagewidth) != tuple(int(pixels.attrib[f"Size{a}"]) for a in "YX"):
            raise InputError(f"the planes of {home} do not have the size that its XML states")
        planes = TiffPlanes(home.parent, names, table, key, options.channel)
    volume = Volume(planes, AXES if table.shape[2] > 1 else "tc_yx")
    files = [home, *(home.parent / name for name in names)]
    return with_sources(measured(volume, _rulers(pixels), options), description.entry, files)


def rulers_of_slices(description: Description) -> dict[str, Ruler]:
    images = description.root.findall("{*}Image/{*}Pixels")
    if (
        len(images) != 1
        or len(images[0].findall("{*}Channel")) > 1
        or images[0].get("SizeT") != "1"
    ):
        raise InputError(
            f"{description.entry} is part of an OME-TIFF set with more than slices: give its path"
        )
    return _rulers(images[0])


def in_tcz_order(planes: np.ndarray, sizes: list[int], axes: str) -> np.ndarray:
    """`planes` are in the order of a file whose `axes`, some of "TCZ", have `sizes`."""
    absent = [axis for axis in "TCZ" if axis not in axes]
    planes = planes.reshape(*sizes, *[1] * len(absent), *planes.shape[1:])
    return np.moveaxis(planes, [[*axes, *absent].index(axis) for axis in "TCZ"], [0, 1, 2])


def _rulers(pixels: ElementTree.Element) -> dict[str, Ruler]:
    sizes = {axis: f"PhysicalSize{axis.upper()}" for axis in "zyx"}
    return {
        axis: Ruler(pixels.get(size), pixels.get(size + "Unit", "um"))
        for axis, size in sizes.items()
    }


def _pixels(description: Description, dataset: str | None) -> ElementTree.Element:
    images = description.root.findall("{*}Image[{*}Pixels]")
    listed = []
    for index, image in enumerate(images):
        pixels, name = image.findall("{*}Pixels")[0], image.get("Name", "")
        if dataset in (str(index), name) or (dataset is None and len(images) == 1):
            return pixels
        size = " x ".join(pixels.get(f"Size{axis}", "?") for axis in "ZYX")
        listed.append(f"{index} ({name + ', ' if name else ''}{size})")
    raise choose_from(description.entry, listed, dataset)


def _places(
    description: Description, pixels: ElementTree.Element, axes: str, sizes: list[int]
) -> tuple[list[str], np.ndarray]:
    """The files, and a row of `TiffPlanes`' table for each plane."""
    home, own_id, total = description.home, description.root.get("UUID"), math.prod(sizes)
    runs: dict[str, list[tuple[int, int, int]]] = {}
    for run in pixels.findall("{*}TiffData") or [ElementTree.Element("TiffData")]:
        file = run.find("{*}UUID")
        # Files get renamed, so the XML's own file is known by its UUID.
        is_own = file is None or (own_id is not None and file.text == own_id)
        name = home.name if file is None or is_own else file.attrib["FileName"]
        first = int(np.ravel_multi_index([int(run.get(f"First{a}", 0)) for a in axes], sizes))
        count = int(run.get("PlaneCount", run.get("NumPlanes", 1 if "IFD" in run.attrib else 0)))
        runs.setdefault(name, []).append((first, int(run.get("IFD", 0)), count))
    if len(runs) == 1 and home.suffix.lower() not in (".ome", ".xml") and own_id is None:
        runs = {home.name: runs.popitem()[1]}
    places: dict[int, tuple[int, int, int]] = {}
    for number, (name, in_file) in enumerate(runs.items()):
        offsets = _page_offsets(named_file(home, name), in_file)
        places |= {plane: (number, offset, 0) for plane, offset in offsets.items() if plane < total}
    if len(places) != total:
        raise InputError(f"{home} is incomplete: it has {len(places)} of its {total} planes")
    return list(runs), np.array([places[plane] for plane in range(total)])


def _page_offsets(path: Path, runs: list[tuple[int, int, int]]) -> dict[int, int]:
    """By plane, from runs of (first plane, first page, count or 0 for all)."""
    if all(run[1:] == (0, 1) for run in runs):
        return {plane: 0 for plane, _, _ in runs}  # a set may have thousands of such files
    offsets = {}
    with refusing_damage(path), open_tiff(path) as tiff:
        tiff.pages.useframes = True
        tiff.pages.set_keyframe(runs[0][1])
        for plane, first, count in runs:
            pages = range(len(tiff.pages))[first : first + count if count else None]
            for step, index in enumerate(pages):
                check_stored(path, page := tiff.pages[index])
                offsets[plane + step] = page.offset
    return offsets
