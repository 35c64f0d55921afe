"""A dataset in an HDF5 file, such as NeXus, DXchange or DREAM.3D."""

import math
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from smapdask.config.read_options import TIME_AS_SLICES, ReadOptions
from smapdask.errors import InputError
from smapdask.io.lazy import LazyArray
from smapdask.io.places import is_remote
from smapdask.io.readers.contiguous import Contiguous
from smapdask.io.readers.files import choose_from, with_sources
from smapdask.io.readers.hdf5_axes import described, text
from smapdask.io.readers.hdf5_links import Files, open_hdf5
from smapdask.io.readers.hdf5_sources import files_behind
from smapdask.io.selection import crop_box, size_along
from smapdask.volume import Volume

MOST_NESTING = 8


class Dataset(LazyArray):
    """A dataset that only HDF5's own library can decode."""

    def __init__(self, path: Path, dataset: h5py.Dataset) -> None:
        self.path, self.name = path, dataset.name
        self.shape, self.dtype = dataset.shape, dataset.dtype.newbyteorder("=")
        # The chunks behind a virtual dataset are unknown, and are mostly planes.
        self.chunks = dataset.chunks or (1,) * (self.ndim - 2) + self.shape[-2:]
        # h5py decodes on one thread at a time, so filters are too slow to repeat.
        is_filtered = dataset.id.get_create_plist().get_nfilters() > 0
        self.read_once = is_filtered or not dataset.chunks or is_remote(path)

    def working_bytes(self, wanted: int) -> int:
        return 3 * math.prod(self.chunks) * self.dtype.itemsize

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        def values_in(file: h5py.File) -> np.ndarray:
            # External storage is beside the file, not in the current folder as HDF5 assumes.
            access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
            access.set_efile_prefix(b"${ORIGIN}")
            dataset = h5py.Dataset(h5py.h5d.open(file.id, self.name.encode(), access))
            return dataset.astype(self.dtype)[box]

        with open_hdf5(self.path, values_in) as values:
            return values


def open_path(path: Path, options: ReadOptions) -> Volume:
    with Files() as files:
        name = options.dataset or _nexus_default(files, path) or _only_image(files, path)
        home, dataset = files.find(path, name)
        if isinstance(dataset, h5py.Group) and "signal" in dataset.attrs:
            name = f"{name}/{text(dataset.attrs['signal'])}"
            home, dataset = files.find(path, name)
        if not _is_image(dataset):
            raise choose_from(path, _listed(_images(files, path)), name)
        if 0 in dataset.shape and dataset.is_virtual:
            raise InputError(f"{dataset.name} in {home} is empty: none of its sources was found")
        array = _voxels(home, dataset)
        volume = described(array, dataset, lambda near: files.get(path, f"{name}/{near}"), options)
        if dataset.chunks and dataset.id.get_space_status() != h5py.h5d.SPACE_STATUS_ALLOCATED:
            note = f"Parts of {dataset.name} were never written, and read as {dataset.fillvalue}."
            volume = replace(volume, notes=(*volume.notes, note))
        passed = (f"A link was passed over: {fault}." for fault in files.dangling[:1])
        volume = replace(volume, findings=tuple(passed))
        wanted = _wanted(volume, options)
        return with_sources(volume, path, [home, *files_behind(home, dataset, wanted)])


def _wanted(volume: Volume, options: ReadOptions) -> list[slice]:
    """The part of the dataset that will be read, or more."""
    spans = [slice(0, size) for size in volume.array.shape]
    if options.time != TIME_AS_SLICES:
        chosen = dict(zip("zyx", crop_box(volume, options.crop).slices(), strict=True))
        if isinstance(options.time, int) and options.time < size_along(volume, "t"):
            chosen["t"] = slice(options.time, options.time + 1)
        spans = list(map(chosen.get, volume.axes, spans))
    return spans


def _is_image(node: object) -> bool:
    return isinstance(node, h5py.Dataset) and node.ndim >= 2 and node.dtype.kind in "buif"


def _voxels(home: Path, dataset: h5py.Dataset) -> LazyArray:
    if not (
        dataset.chunks or dataset.is_virtual or dataset.id.get_storage_size() or dataset.external
    ):
        raise InputError(f"{dataset.name} in {home} was never written")
    # Such bytes are read without the library, whose lock would let only one thread in.
    is_plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)
    if is_plain and (offset := dataset.id.get_offset()):
        return Contiguous(home, offset, dataset.shape, dataset.dtype, slack=home.stat().st_size)
    return Dataset(home, dataset)


def _nexus_default(files: Files, path: Path) -> str | None:
    """NeXus marks the way to a file's main data."""
    name = ""
    for _ in range(MOST_NESTING):
        node = files.find(path, name)[1]
        if not isinstance(node, h5py.Group):
            return name if _is_image(node) and node.ndim > 2 else None
        if (step := node.attrs.get("signal", node.attrs.get("default"))) is None:
            break
        name += "/" + text(step)
    return None


def _images(files: Files, path: Path) -> dict[str, tuple[int, ...]]:
    """The shapes of the volumes, or else of the planes."""
    found = {name: node.shape for name, node in files.walk(path) if _is_image(node)}
    volumes = {name: shape for name, shape in found.items() if sum(n > 1 for n in shape) > 2}
    if files.dangling and not volumes:  # the volume is likely what is lost
        raise files.dangling[0]
    return volumes or found


def _listed(images: dict[str, tuple[int, ...]]) -> list[str]:
    largest_first = sorted(images, key=lambda name: -math.prod(images[name]))
    return [f"{name} ({' x '.join(map(str, images[name]))})" for name in largest_first]


def _only_image(files: Files, path: Path) -> str:
    if len(images := _images(files, path)) != 1:
        raise choose_from(path, _listed(images))
    return min(images)
