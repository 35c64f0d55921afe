"""Keeps what a fit has decoded, as far as there is room, so that the pass need not read it again.

A tile of the sample costs a whole stored chunk, so a fit may decode half of a scan of a few GB.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from smapdask.geometry import Box, triple
from smapdask.io.chunk_files import parts_of
from smapdask.io.lazy import LazyArray, sizes_of
from smapdask.runtime.blocks import BlockJob, Patch
from smapdask.volume import Volume

PIECE_EDGE = 256  # so that a piece lies within one block, or is one chunk
LEAST_BYTES = 2 << 20  # a smaller piece would cost the pass more than it spares


@dataclass
class Held:
    """Boxes of whole chunks, each with its `Patch`, or on a cluster with the future of that."""

    room: int = 0
    _cells: dict[Volume, dict[tuple[int, ...], dict[Box, Any]]] = field(default_factory=dict)

    def meeting(self, volume: Volume, box: Box) -> list[Any]:
        if not (cells := self._cells.get(volume)):
            return []
        near = (cells.get(cell, {}) for cell, _ in _in_cells(volume, box))
        return [piece for own in near for place, piece in own.items() if place.shared_with(box)]

    def add(
        self, volume: Volume, boxes: Iterable[Box], read: Callable[[list[Box]], Sequence[Any]]
    ) -> None:
        """`read` what the `boxes` would decode anew, as far as there is room."""
        if volume.is_at_hand or volume.is_in_rows or volume.is_dask:
            return
        cells, claimed = self._cells.setdefault(volume, {}), {}
        for box in boxes:
            decoded = _in_whole_chunks(volume, box)
            if min(_bytes(volume, decoded), self.room) < LEAST_BYTES:
                continue
            for cell, place in _in_cells(volume, decoded):
                for new in _uncovered(place, own := cells.setdefault(cell, {})):
                    if (size := _bytes(volume, new)) <= self.room:
                        self.room, own[new], claimed[new] = self.room - size, None, own
        for place, piece in zip(claimed, read(list(claimed)) if claimed else (), strict=True):
            claimed[place][place] = piece


def _in_whole_chunks(volume: Volume, box: Box) -> Box:
    unit = np.array(volume.read_unit)
    stop = np.minimum(-(-np.array(box.stop) // unit) * unit, volume.shape)
    return Box(triple(box.start // unit * unit), triple(stop))


def _in_cells(volume: Volume, box: Box) -> Iterator[tuple[tuple[int, ...], Box]]:
    edges = triple(-(-PIECE_EDGE // unit) * unit for unit in volume.read_unit)
    for part in parts_of(box.slices(), edges):
        start = np.add(box.start, [span.start for span in part.in_box])
        yield part.cell, Box.at(triple(start), sizes_of(part.in_box))


def read_patch(volume: Volume, box: Box, patches: Sequence[Patch] = ()) -> Patch:
    """From storage, but for what the `patches` hold."""
    for patch in patches:
        if box.shared_with(patch.box) == box:
            return Patch(patch.values[:, *box.slices(patch.origin)], box.start)
    if not (meeting := [patch for patch in patches if box.shared_with(patch.box)]):
        return Patch(volume.read(box), box.start)
    values = np.empty((volume.channels, *box.shape), volume.dtype)
    for patch in meeting:
        if shared := box.shared_with(patch.box):
            values[:, *shared.slices(box.start)] = patch.values[:, *shared.slices(patch.origin)]
    for rest in _uncovered(box, [patch.box for patch in meeting]):
        values[:, *rest.slices(box.start)] = volume.read(rest)
    return Patch(values, box.start)


def with_patches(job: BlockJob, patches: Iterable[Sequence[Patch]]) -> BlockJob:
    """With some for each of its reads."""
    reads = [
        read._replace(volume=Volume(_Patched(read.volume, own), "czyx")) if own else read
        for read, own in zip(job.reads, patches, strict=True)
    ]
    return replace(job, reads=reads)


class _Patched(LazyArray):
    def __init__(self, volume: Volume, patches: Sequence[Patch]) -> None:
        self.volume, self.patches, self.dtype = volume, patches, volume.dtype
        self.shape, self.chunks = (volume.channels, *volume.shape), (1, *volume.read_unit)
        self.bounds = np.array([patch.box for patch in patches])

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        channels, *spans = box
        own = Box(triple(span.start for span in spans), triple(span.stop for span in spans))
        meets = ((self.bounds[:, 0] < own.stop) & (self.bounds[:, 1] > own.start)).all(axis=1)
        near = [self.patches[index] for index in np.flatnonzero(meets).tolist()]
        return read_patch(self.volume, own, near).values[channels]


def _uncovered(box: Box, covers: Iterable[Box]) -> list[Box]:
    rest = [box]
    for cover in filter(box.shared_with, covers):
        parts = ((each, each.shared_with(cover)) for each in rest)
        rest = [
            part for each, shared in parts for part in (each.without(shared) if shared else [each])
        ]
    return rest


def _bytes(volume: Volume, box: Box) -> int:
    return math.prod(box.shape) * volume.voxel_bytes
