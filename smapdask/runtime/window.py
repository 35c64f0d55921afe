"""The `map_overlap` graph of one window of blocks."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.runtime.blocks import BlockJob, Gatherer, Read
from smapdask.runtime.grid import in_layers, windows
from smapdask.volume import Volume

MOST_BLOCKS = 1024  # the graph itself takes memory
Place = tuple[int, ...]  # of a chunk in a graph: (0, z, y, x)


@dataclass(frozen=True)
class Window:
    """Blocks that are read together, with a rim one halo thick that is never computed.

    Attributes:
        blocks: A box of the grid's blocks.
        wanted: Those that are still to do, in the order in which to do them.
    """

    job: BlockJob
    blocks: Box
    wanted: list[Triple]

    def graph(self, gather: Gatherer | None, ahead: int = 0) -> tuple[Any, list[Any]]:
        """With a key for each wanted block. Its value is the outcome, unless that is gathered.

        If `ahead` is given, nothing is read until its first block is only so many behind it.
        """
        import dask.array as da
        from dask.optimization import cull

        (job, reads), (start, stop) = self.job.split(), self.blocks
        # Every input needs the same number of blocks, so all get a rim where one does.
        rim = int(any(read.halo for read in reads))
        before = [rim * (first > 0) for first in start]
        after = [rim * (end < count) for end, count in zip(stop, job.grid.counts, strict=True)]
        places = {(0, *(np.add(index, before) - start).tolist()): index for index in self.wanted}
        sources = [self._source(read, before, after) for read in reads]
        arrays = [source.rechunk(chunks, method="tasks") for source, chunks in sources]
        is_cut = np.array(arrays[0].numblocks) > 1
        summaries = da.map_overlap(
            _Task(_compute, job, places, gather),
            *arrays,
            depth=[tuple((read.halo * is_cut).tolist()) for read in reads],
            boundary="none",
            trim=False,
            align_arrays=False,
            allow_rechunk=False,
            meta=np.empty((0, 0, 0, 0), object),
            name=f"block-{uuid4().hex}",
        )
        keys = [(summaries.name, *place) for place in places]
        if not 0 < ahead < len(keys) or self.job.reads_dask:
            return summaries.dask.cull(set(keys)), keys
        graph = dict(summaries.dask)
        for source, _ in sources:
            for place, turn in _first_turns(list(places), source.numblocks, rim).items():
                if turn >= ahead:
                    graph[source.name, *place] = (
                        _first,
                        graph[source.name, *place],
                        keys[turn - ahead],
                    )
        return cull(graph, keys)[0], keys

    def _source(self, read: Read, before: list[int], after: list[int]) -> tuple[Any, Any]:
        """The array as it is read, and the chunks that it is to have."""
        import dask.array as da

        volume, rim, cuts = read.volume, max(read.halo, 1), []
        for axis, (first, last, factor) in enumerate(zip(*self.blocks, read.factors, strict=True)):
            inner = [-(-self.job.grid.cut(axis, i) // factor) for i in range(first, last + 1)]
            cuts.append([inner[0] - rim] * before[axis] + inner + [inner[-1] + rim] * after[axis])
        chunks = ((volume.channels,), *(tuple(np.diff(along).tolist()) for along in cuts))
        if volume.is_dask:
            box = Box(triple(along[0] for along in cuts), triple(along[-1] for along in cuts))
            piece = volume.arrange(volume.array[volume.index(box)])
            return piece.astype(volume.dtype), chunks
        meta, sizes = np.empty((0, 0, 0, 0), volume.dtype), chunks
        if volume.is_in_rows:  # then the blocks side by side share one read
            cuts[2], sizes = [cuts[2][0], cuts[2][-1]], (*chunks[:3], (sum(chunks[3]),))
        task = _Task(_read, volume, cuts)
        return da.map_blocks(task, chunks=sizes, meta=meta, name=f"read-{uuid4().hex}"), chunks


def windows_of(
    job: BlockJob, wanted: np.ndarray, groups: Box, room: int, ahead: int
) -> Iterator[Window]:
    """For the `wanted` among a box of `groups`, such that about `room` blocks of input are held.

    A graph holds memory in proportion to its size, unless its reads wait for their turn. Then
    a layer of blocks is enough, and a long window spares decoding its rims.
    """
    group, in_rows = sorted(job.group), job.is_in_rows
    widest = (room - ahead) // (group[1] * group[2])
    is_long = (
        widest > 3 and not (in_rows or job.reads_dask) and any(read.halo for read in job.reads)
    )
    most = max(MOST_BLOCKS, 4 * ahead) if is_long else min(room, max(MOST_BLOCKS, 4 * ahead))
    for part in windows(groups, max(most // math.prod(group), 1), in_rows, widest * is_long):
        for box in windows(job.blocks_of(part), most, in_rows):
            if blocks := job.wanted_blocks(wanted, box):
                yield Window(job, box, blocks if in_rows else in_layers(blocks, box))


def _first_turns(places: list[Place], counts: Place, rim: int) -> dict[Place, int]:
    """For each chunk that the blocks at `places` need, the number of the first that does."""
    turns: dict[Place, int] = {}
    for turn, place in enumerate(places):
        # A chunk that spans the window is the last along its axis.
        spans = (
            range(min(max(at - rim, 0), count - 1), min(at + rim + 1, count))
            for at, count in zip(place, counts, strict=True)
        )
        for near in itertools.product(*spans):
            turns.setdefault(near, turn)
    return turns


def _first(value: np.ndarray, awaited: Any) -> np.ndarray:
    return value


class _Task:
    """Dask would walk, print and hash a function's arguments, whole volumes among them."""

    __name__ = "task"

    def __init__(self, function: Callable[..., Any], *constants: Any) -> None:
        self.function = partial(function, *constants)

    def __dask_tokenize__(self) -> str:
        return uuid4().hex

    def __call__(self, *values: np.ndarray, block_id: Place) -> Any:
        return self.function(block_id, *values)


def _compute(
    job: BlockJob,
    places: dict[Place, Triple],
    gather: Gatherer | None,
    block_id: Place,
    *values: np.ndarray,
) -> Any:
    outcome = job.run(index := places[block_id], values)
    return gather(index, outcome) if gather else (index, outcome)


def _read(volume: Volume, cuts: list[list[int]], block_id: Place) -> np.ndarray:
    z, y, x = (along[i : i + 2] for along, i in zip(cuts, block_id[1:], strict=True))
    return volume.read(Box((z[0], y[0], x[0]), (z[1], y[1], x[1])))
