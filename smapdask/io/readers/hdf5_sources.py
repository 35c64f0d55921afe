"""The files behind an external or virtual HDF5 dataset, of which HDF5 reads any gap as zeros."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5s

from smapdask.errors import InputError
from smapdask.io.places import is_remote
from smapdask.io.readers.files import named_file
from smapdask.io.readers.hdf5_links import Files, linked_file

MOST_NESTING = 8
LOOK_AHEAD = 16  # numbers that are tried after the last file of a pattern
PATTERN = re.compile("%[b%]")

Spans = Sequence[slice]


class Mapping(NamedTuple):
    """One source of a virtual dataset: `taken` from it goes to `filled`. Both are selections."""

    file: str
    name: str
    taken: Any
    filled: Any


def files_behind(home: Path, dataset: h5py.Dataset, wanted: Spans, depth: int = 0) -> list[Path]:
    """They must hold all of the `wanted` part of the dataset."""
    if not (dataset.external or dataset.is_virtual):
        return []
    if is_remote(home) or depth > MOST_NESTING:
        raise InputError(f"{dataset.name} in {home} is spread over files that are not local")
    if dataset.external:
        return list(_external_files(home, dataset))
    found, unmapped = [], _box(dataset.shape, wanted)
    for mapping in _mappings(home, dataset):
        slabs = list(_slabs(mapping.filled, dataset.shape))
        if not _overlaps(slabs, dataset.shape, wanted):
            continue
        found += _source_files(home, mapping, sum(map(_voxels, slabs)), depth)
        for slab in slabs:
            unmapped.select_hyperslab(*slab, op=h5s.SELECT_NOTB)
    if unmapped.get_select_npoints():
        ends = zip(*unmapped.get_select_bounds(), strict=True)
        raise InputError(
            f"the virtual dataset {dataset.name} in {home} has no source for part of "
            f"[{', '.join(f'{first}:{last + 1}' for first, last in ends)}]"
            + (f", beside {found[-1].name}" if found else "")
            + ": map it, or leave it out with --crop"
        )
    return found


def _external_files(home: Path, dataset: h5py.Dataset) -> Iterator[Path]:
    missing = dataset.nbytes
    for name, offset, size in dataset.external:
        yield (file := named_file(home, name))
        if file.stat().st_size < offset + min(size, missing):
            raise InputError(f"{file} is truncated: {home} needs more of it")
        missing -= min(size, missing)


def _mappings(home: Path, dataset: h5py.Dataset) -> Iterator[Mapping]:
    """A pattern, in which %b counts the blocks of an endless selection, gives one for each."""
    layout = dataset.id.get_create_plist()
    for index in range(layout.get_virtual_count()):
        names = layout.get_virtual_filename(index), layout.get_virtual_dsetname(index)
        taken, filled = layout.get_virtual_srcspace(index), layout.get_virtual_vspace(index)
        if "%b" not in PATTERN.findall(" ".join(names)):
            yield Mapping(*_numbered(names, 0), taken, filled)
            continue
        start, stride, count, block = map(list, filled.get_regular_hyperslab())
        axis = count.index(h5s.UNLIMITED)
        firsts, count[axis] = range(start[axis], dataset.shape[axis], stride[axis]), 1
        for number, first in enumerate(firsts):
            one, start[axis] = h5s.create_simple(dataset.shape), first
            one.select_hyperslab(*map(tuple, (start, count, stride, block)))
            yield Mapping(*_numbered(names, number), taken, one)
        _refuse_gap(home, names, len(firsts))


def _numbered(names: tuple[str, str], number: int) -> tuple[str, str]:
    meanings = {"%b": str(number), "%%": "%"}
    file, name = (PATTERN.sub(lambda found: meanings[found[0]], each) for each in names)
    return file, name


def _refuse_gap(home: Path, names: tuple[str, str], count: int) -> None:
    """HDF5 ends the dataset at the first missing source of a pattern, without a word."""
    for number in range(count + 1, count + LOOK_AHEAD):
        file, name = _numbered(names, number)
        with Files() as files:
            try:
                later = files.find(_file(home, file), name)[1]
            except InputError:
                continue
            if later is not None:
                file, name = _numbered(names, count)
                raise InputError(f"{home} refers to {name} in {file}, which is missing")


def _file(home: Path, name: str) -> Path:
    return home if name == "." else linked_file(home, name, "HDF5_VDS_PREFIX")


def _source_files(home: Path, mapping: Mapping, needed: int, depth: int) -> list[Path]:
    file = _file(home, mapping.file)
    with Files() as files:  # a scan may have more files than a process can hold open
        where, source = files.find(file, mapping.name)
        fault = "is missing"
        if isinstance(source, h5py.Dataset):
            slabs = list(_slabs(mapping.taken, source.shape))
            if sum(map(_voxels, slabs)) < needed:
                fault = f"is too short: it is {' x '.join(map(str, source.shape))}"
            elif not _is_written(source, used := _bounds(slabs)):
                fault = "was not written to its end"
            else:
                return [file, where, *files_behind(where, source, used, depth + 1)]
    raise InputError(f"{home} refers to {mapping.name} in {file}, which {fault}")


def _is_written(source: h5py.Dataset, used: Spans) -> bool:
    if not source.chunks:
        return bool(source.is_virtual or source.external or source.id.get_storage_size())
    stored: set[tuple[int, ...]] = set()
    source.id.chunk_iter(lambda chunk: stored.add(chunk.chunk_offset))
    starts = (
        range(span.start // edge * edge, span.stop, edge)
        for span, edge in zip(used, source.chunks, strict=True)
    )
    return all(corner in stored for corner in itertools.product(*starts))


class Slab(NamedTuple):
    """HDF5's hyperslab: along each axis, `count` blocks that lie `stride` apart."""

    start: tuple[int, ...]
    counts: tuple[int, ...]
    stride: tuple[int, ...]
    block: tuple[int, ...]


def _slabs(selection: Any, shape: tuple[int, ...]) -> Iterator[Slab]:
    """What a selection, which may be endless, holds of an array of this shape."""
    ones = (1,) * len(shape)
    if selection.get_select_type() == h5s.SEL_ALL:
        regular = [((0,) * len(shape), ones, ones, shape)]
    elif selection.is_regular_hyperslab():
        regular = [selection.get_regular_hyperslab()]
    else:
        corners = selection.get_select_hyper_blocklist()
        regular = [(low.tolist(), ones, ones, (high - low + 1).tolist()) for low, high in corners]
    for parts in regular:
        along_axes = map(_clipped, *parts, shape, strict=True)
        for runs in itertools.product(*along_axes):
            yield Slab(*zip(*runs, strict=True))


def _clipped(start: int, stride: int, count: int, block: int, size: int) -> list[tuple[int, ...]]:
    """Along one axis: the whole blocks, and the one that the edge cuts."""
    whole = min(count, max((size - start - block) // stride + 1, 0))
    runs: list[tuple[int, ...]] = [(start, whole, stride, block)] if whole else []
    if whole < count and (cut := start + whole * stride) < size:
        runs.append((cut, 1, 1, size - cut))
    return runs


def _voxels(slab: Slab) -> int:
    return math.prod(slab.counts) * math.prod(slab.block)


def _bounds(slabs: list[Slab]) -> Spans:
    start, count, stride, block = np.array(slabs).swapaxes(0, 1)
    stop = start + (count - 1) * stride + block
    return list(map(slice, start.min(axis=0).tolist(), stop.max(axis=0).tolist()))


def _box(shape: tuple[int, ...], spans: Spans) -> Any:
    space = h5s.create_simple(shape)
    starts, sizes = zip(*((span.start, span.stop - span.start) for span in spans), strict=True)
    space.select_hyperslab(starts, (1,) * len(shape), block=sizes)
    return space


def _overlaps(slabs: list[Slab], shape: tuple[int, ...], wanted: Spans) -> bool:
    for slab in slabs:
        (both := _box(shape, wanted)).select_hyperslab(*slab, op=h5s.SELECT_AND)
        if both.get_select_npoints():
            return True
    return False
