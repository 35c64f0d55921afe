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

MOST_BLOCKS = 1024
GRAPH_BYTES, GRAPH_SHARE = 100_000, 0.1  # for each block, and of the room for input
READ = "read"
Place = tuple[int, ...]  # of a chunk in a graph: (0, z, y, x)


@dataclass(frozen=True)
class Window:
    """Blocks that are read together, with a rim one halo thick that is never computed.

    Attributes:
        blocks: A box of the grid's blocks.
        wanted: Those that are still to do, in the order in which to do them.
        ahead: If not 0, nothing is read until its first block is only so many turns away.
    """

    job: BlockJob
    blocks: Box
    wanted: list[Triple]
    ahead: int

    def compute(self, get: Callable[..., Any], gather: Gatherer) -> None:
        """With one of Dask's local schedulers. Alone it would take the newest task first."""
        graph, keys = self.graph(gather)
        turns = {key[1:]: turn for turn, key in enumerate(keys)}

        def urgency(key: Any) -> int:
            """Reads, and the slices that are cut for neighbours, come before any block."""
            return 1 if key[0].startswith(READ) else -turns.get(key[1:], -1)

        def take_turns(key: Any, result: Any, graph: Any, state: Any, thread: Any) -> None:
            state["ready"].sort(key=urgency)

        get(graph, keys, callbacks=[(None, None, None, take_turns, None)] * bool(self.ahead))

    def graph(self, gather: Gatherer | None) -> tuple[Any, list[Any]]:
        """With a key for each wanted block. Its value is the outcome, unless that is gathered."""
        import dask.array as da
        from dask.optimization import cull

        (job, reads), (start, stop) = self.job.split(), self.blocks
        # Every input needs the same number of blocks, so all get a rim where one does.
        rim = int(any(read.halo for read in reads))
        before = [rim * (first > 0) for first in start]
        after = [rim * (end < count) for end, count in zip(stop, job.grid.counts, strict=True)]
        places = {(0, *(np.add(index, before) - start).tolist()): index for index in self.wanted}
        sources, arrays, halos = zip(
            *(self._input(read, before, after) for read in reads), strict=True
        )
        is_cut = np.array(arrays[0].numblocks) > 1
        summaries = da.map_overlap(
            _Task(_compute, job, places, gather),
            *arrays,
            depth=[tuple((halo * is_cut).tolist()) for halo in halos],
            boundary="none",
            trim=False,
            align_arrays=False,
            allow_rechunk=False,
            meta=np.empty((0, 0, 0, 0), object),
            name=_name("block"),
        )
        keys = [(summaries.name, *place) for place in places]
        if not 0 < self.ahead < len(keys):
            return summaries.dask.cull(set(keys)), keys
        # A neighbour's slice, whose place has a fraction, would keep its whole block alive.
        graph = {
            key: (np.copy, task) if any(at % 1 for at in key[1:]) else task
            for key, task in summaries.dask.items()
        }
        for source, halo in zip(sources, halos, strict=True):
            for place, turn in _first_turns(list(places), source.numblocks, halo > 0).items():
                if turn >= self.ahead:
                    key = source.name, *place
                    graph[key] = _first, graph[key], keys[turn - self.ahead]
        return cull(graph, keys)[0], keys

    def _input(self, read: Read, before: list[int], after: list[int]) -> tuple[Any, Any, int]:
        """The array as it is read, then with a chunk for each block, and the halo they lack."""
        import dask.array as da

        volume, rim, cuts = read.volume, max(read.halo, 1), []
        for axis, (first, last, factor) in enumerate(zip(*self.blocks, read.factors, strict=True)):
            inner = [-(-self.job.grid.cut(axis, i) // factor) for i in range(first, last + 1)]
            cuts.append([inner[0] - rim] * before[axis] + inner + [inner[-1] + rim] * after[axis])
        chunks = ((volume.channels,), *(tuple(np.diff(along).tolist()) for along in cuts))
        if volume.is_dask:
            box = Box(triple(along[0] for along in cuts), triple(along[-1] for along in cuts))
            piece = volume.arrange(volume.array[volume.index(box)])
            return piece, piece.astype(volume.dtype).rechunk(chunks), read.halo
        lazily = partial(da.map_blocks, meta=np.empty((0, 0, 0, 0), volume.dtype))
        if not volume.is_in_rows:
            array = lazily(_Task(_read, volume, cuts, 0), chunks=chunks, name=_name(READ))
            return array, array, read.halo
        # The blocks side by side share one read. In plain rows, its halo costs only its own bytes.
        row, sizes = [*cuts[:2], [cuts[2][before[2]], cuts[2][-1 - after[2]]]], (*chunks[:3], (1,))
        bands = lazily(_Task(_read, volume, row, read.halo), chunks=sizes, name=_name(READ))
        task = _Task(_cut, cuts[2], read.halo, max(row[2][0] - read.halo, 0))
        repeated = da.concatenate([bands] * len(chunks[3]), axis=3)
        return bands, lazily(task, repeated, chunks=chunks, name=_name("cut")), 0


def windows_of(
    job: BlockJob, wanted: np.ndarray, groups: Box, room: int, threads: int
) -> Iterator[Window]:
    """For the `wanted` among a box of `groups`, such that about `room` blocks of input are held.

    A graph holds memory in proportion to its size, unless its reads wait for their turn. Then one
    layer of blocks is enough, or one row, and a long window spares decoding its rims.
    """
    group, in_rows, row = sorted(job.group), job.is_in_rows, job.blocks_of(groups).shape[2]
    ahead, widest = 2 * threads - 1, 0
    if job.reads_dask:
        ahead, is_long = 0, False
    elif in_rows:
        is_long = row <= room and all(read.volume.is_in_rows for read in job.split()[1])
        more_rows = min(room // row - 1, math.ceil(3 * (threads - 1) / row) + (threads > 1))
        ahead = 1 + row * more_rows if is_long else 0
    else:
        widest = (room - ahead) // (group[1] * group[2])
        is_long = widest > 3 and any(read.halo for read in job.reads)
    longer = max(GRAPH_SHARE * job.block_bytes / GRAPH_BYTES, 1) if is_long else 1
    most = min(int(room * longer), max(MOST_BLOCKS, 8 * threads))
    for part in windows(groups, max(most // math.prod(group), 1), in_rows, widest * is_long):
        for box in windows(job.blocks_of(part), most, in_rows):
            if blocks := job.wanted_blocks(wanted, box):
                yield Window(job, box, blocks if in_rows else in_layers(blocks, box), ahead)


def _name(kind: str) -> str:
    return f"{kind}-{uuid4().hex}"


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


def _read(volume: Volume, cuts: list[list[int]], halo: int, block_id: Place) -> np.ndarray:
    z, y, x = (along[i : i + 2] for along, i in zip(cuts, block_id[1:], strict=True))
    return volume.read(Box((z[0], y[0], x[0]), (z[1], y[1], x[1])).grown(halo, volume.shape))


def _cut(cuts: list[int], halo: int, first: int, block_id: Place, band: np.ndarray) -> np.ndarray:
    start, stop = cuts[block_id[3] : block_id[3] + 2]
    return band[..., max(start - halo, 0) - first : stop + halo - first]
