"""Zarr 2 and 3 arrays, and OME-Zarr 0.4 and 0.5 images: by default their finest level."""

import itertools
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import zarr
from zarr.storage import LocalStore

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError, reading
from smapdask.io.arrays import axes_of
from smapdask.io.chunk_files import parts_of
from smapdask.io.formats import ZARR_MARKS
from smapdask.io.lazy import LazyArray, sizes_of
from smapdask.io.places import is_remote
from smapdask.io.readers.files import choose_from
from smapdask.io.readers.zarr_remote import PlainServer
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume

MOST_UNLISTED = 64  # numbered images that are asked for by name
LARGE_CHUNK_BYTES = 1 << 20  # smaller ones gain more from being fetched ten at a time
PLAIN_CODECS = ("blosc", "gzip", "zstd")  # they need no settings to decode


class StoredArray(LazyArray):
    """A Zarr array whose damaged chunks are reported under its name."""

    def __init__(self, array: Any, path: Path) -> None:
        self.array, self.path = array, path
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks
        self.read_once = _is_on_the_web(path)
        is_large = math.prod(self.chunks) * self.dtype.itemsize >= LARGE_CHUNK_BYTES
        self.codec = _only_codec(array) if is_large and not is_remote(path) else None

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        with reading(self.path):
            if not self.codec:
                return self.array[box]
            parts = list(parts_of(box, self.chunks))
            if len(parts) == 1 and math.prod(sizes_of(box)) == math.prod(self.chunks):
                return self._chunk(parts[0].cell)
            values = np.empty(sizes_of(box), self.dtype)
            for part in parts:
                values[part.in_box] = self._chunk(part.cell)[part.in_cell]
            return values

    def _chunk(self, cell: tuple[int, ...]) -> np.ndarray:
        """Zarr itself would copy it once more, on one thread for the whole process."""
        key = self.array.store_path / self.array.metadata.encode_chunk_key(cell)
        try:
            stored = (self.array.store.root / key.path).read_bytes()
        except FileNotFoundError:
            return np.full(self.chunks, self.array.fill_value or 0, self.dtype)
        # NumPy asks for huge pages, which are several times quicker to touch first.
        room = np.empty(math.prod(self.chunks) * self.dtype.itemsize, np.uint8)
        decoded = getattr(imagecodecs, f"{self.codec}_decode")(stored, out=room)
        return np.frombuffer(decoded, self.dtype).reshape(self.chunks)


def _only_codec(array: Any) -> str | None:
    """The one of PLAIN_CODECS that gives a chunk's plain bytes from its file, if one does."""
    if array.shards or array.filters or len(array.compressors) != 1:
        return None
    if not isinstance(array.store, LocalStore):
        return None
    if array.metadata.zarr_format == 2:
        name, is_plain = array.compressors[0].codec_id, array.metadata.order == "C"
    else:
        name, form = array.compressors[0].to_dict()["name"], array.serializer.to_dict()
        order = form.get("configuration", {}).get("endian", sys.byteorder)
        is_plain = (form["name"], order) == ("bytes", sys.byteorder) and array.dtype.isnative
    return name if is_plain and name in PLAIN_CODECS else None


def open_path(path: Path, options: ReadOptions) -> Volume:
    volume = _open_image(path, options)
    if is_remote(path) and not _can_list(path):  # then only its metadata can be watched
        marks = (path / mark for mark in ZARR_MARKS)
        return replace(volume, sources=(next(mark for mark in marks if mark.exists()),))
    return volume


def _can_list(path: Path) -> bool:
    try:
        return not _is_on_the_web(path) and any(path.iterdir())
    except OSError:
        return False


def _open_image(path: Path, options: ReadOptions) -> Volume:
    node, inside = _open(path), path
    parent = _open(path.parent) if _is_level(node, path) else None
    for name in filter(None, (options.dataset or "").split("/")):
        if isinstance(node, zarr.Array) or name not in node:
            raise choose_from(inside, _members(node, inside), options.dataset)
        parent, node, inside = node, node[name], inside / name
    while isinstance(node, zarr.Group):
        if multiscale := _multiscale(node):
            name = multiscale["datasets"][0]["path"]
        elif len(members := _members(node, inside)) == 1:
            name = members[0]
        else:
            prefix = "/".join((*inside.parts[len(path.parts) :], ""))
            raise choose_from(path, [prefix + member for member in members])
        parent, node, inside = node, node[name], inside / name
    array, multiscale = StoredArray(node, path), _multiscale(parent)
    for dataset in multiscale.get("datasets", ()):
        if inside.parts[-len(dataset["path"].split("/")) :] == tuple(dataset["path"].split("/")):
            return _level(array, multiscale, dataset, options)
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")
    return Volume(array, axes_of(array.shape, options, names))


def _open(path: Path) -> Any:
    return zarr.open(PlainServer.at(path) if is_remote(path) else path, mode="r")


def _is_on_the_web(path: Path) -> bool:
    return getattr(path, "protocol", "") in ("http", "https")


def _is_level(node: Any, path: Path) -> bool:
    """An array inside a group, which may know its voxel size."""
    marks = (path.parent / mark for mark in ZARR_MARKS)
    return isinstance(node, zarr.Array) and any(mark.is_file() for mark in marks)


def _members(node: Any, path: Path) -> list[str]:
    """bioformats2raw keeps its images in numbered groups, beside one named OME."""
    if isinstance(node, zarr.Group) and is_remote(path) and not _can_list(path):
        numbers = map(str, range(MOST_UNLISTED))
        if found := list(itertools.takewhile(node.__contains__, numbers)):
            return found
        raise InputError(f"{path} is a group that cannot be listed: give the URL of an image in it")
    members = node.members() if isinstance(node, zarr.Group) else ()
    return sorted(name for name, each in members if name != "OME" and getattr(each, "ndim", 2) > 1)


def _multiscale(group: Any) -> Any:
    attributes: Any = group.attrs.get("ome", group.attrs) if isinstance(group, zarr.Group) else {}
    return attributes.get("multiscales", [{}])[0]


def _level(array: StoredArray, multiscale: Any, dataset: Any, options: ReadOptions) -> Volume:
    axes = multiscale.get("axes", "tczyx")
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in axes]
    names = [
        axis["type"] if axis.get("type") in ("channel", "time") else axis["name"] for axis in axes
    ]
    volume = Volume(array, axes_of(array.shape, options, names))
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for owner in (dataset, multiscale):
        for transformation in owner.get("coordinateTransformations", ()):
            scale = scale * transformation.get("scale", 1)
            shift = shift * transformation.get("scale", 1) + transformation.get("translation", 0)
    units = [axis.get("unit") for axis in axes]
    rulers = dict(zip(volume.axes, map(Ruler, scale, units, shift), strict=False))
    if not shift.any() and all(rulers[axis][:2] == (1, None) for axis in "zyx" if axis in rulers):
        return volume  # the scale is required, so writers that know none give ones
    return measured(volume, rulers, options)
