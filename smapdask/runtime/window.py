"""The `map_overlap` graph of one window of blocks."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.runtime.allocator import worker_reusing_memory
from smapdask.runtime.blocks import BlockJob, Done, Gatherer, Read
from smapdask.volume import Volume


@dataclass(frozen=True)
class Window:
    """Blocks that are read together, with a rim one halo thick that is never computed.

    Attributes:
        blocks: A box of the grid's blocks.
        wanted: Those that are still to do.
    """

    job: BlockJob
    blocks: Box
    wanted: list[Triple]

    def graph(self, gather: Gatherer | None) -> tuple[Any, list[Any]]:
        """With a key for each wanted block. Its value is the outcome, unless that is gathered."""
        import dask.array as da

        (job, reads), (start, stop) = self.job.split(), self.blocks
        # Every input needs the same number of blocks, so all get a rim where one does.
        rim = int(any(read.halo for read in reads))
        before = [rim * (first > 0) for first in start]
        after = [rim * (end < count) for end, count in zip(stop, job.grid.counts, strict=True)]
        places = {(0, *(np.add(index, before) - start).tolist()): index for index in self.wanted}
        arrays = [self._array(read, before, after) for read in reads]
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
        return summaries.dask.cull(set(keys)), keys

    def _array(self, read: Read, before: list[int], after: list[int]) -> Any:
        import dask.array as da

        volume, rim, cuts = read.volume, max(read.halo, 1), []
        for axis, (first, last, factor) in enumerate(zip(*self.blocks, read.factors, strict=True)):
            inner = [-(-self.job.grid.cut(axis, i) // factor) for i in range(first, last + 1)]
            cuts.append([inner[0] - rim] * before[axis] + inner + [inner[-1] + rim] * after[axis])
        chunks = ((volume.channels,), *(tuple(np.diff(along).tolist()) for along in cuts))
        if volume.is_dask:
            box = Box(triple(along[0] for along in cuts), triple(along[-1] for along in cuts))
            piece = volume.arrange(volume.array[volume.index(box)])
            return piece.astype(volume.dtype).rechunk(chunks)
        meta, sizes = np.empty((0, 0, 0, 0), volume.dtype), chunks
        if volume.is_in_rows:  # then the blocks side by side share one read
            cuts[2], sizes = [cuts[2][0], cuts[2][-1]], (*chunks[:3], (sum(chunks[3]),))
        task = _Task(_read, volume, cuts)
        bands = da.map_blocks(task, chunks=sizes, meta=meta, name=f"read-{uuid4().hex}")
        return bands.rechunk(chunks, method="tasks")


def compute_alone(pickled_job: bytes, windows: Sequence[tuple[Box, list[Triple]]]) -> Done:
    """On this thread, as one task of a cluster. Together they cover whole groups."""
    from dask.local import get_sync

    gather = Gatherer(job := pickle.loads(pickled_job), (done := Done()).add)
    with worker_reusing_memory():
        for window in windows:
            get_sync(*Window(job, *window).graph(gather))
    return done


class _Task:
    """Dask would walk, print and hash a function's arguments, whole volumes among them."""

    __name__ = "task"

    def __init__(self, function: Callable[..., Any], *constants: Any) -> None:
        self.function = partial(function, *constants)

    def __dask_tokenize__(self) -> str:
        return uuid4().hex

    def __call__(self, *values: np.ndarray, block_id: tuple[int, ...]) -> Any:
        return self.function(block_id, *values)


def _compute(
    job: BlockJob,
    places: dict[tuple[int, ...], Triple],
    gather: Gatherer | None,
    block_id: tuple[int, ...],
    *values: np.ndarray,
) -> Any:
    outcome = job.run(index := places[block_id], values)
    return gather(index, outcome) if gather else (index, outcome)


def _read(volume: Volume, cuts: list[list[int]], block_id: tuple[int, ...]) -> np.ndarray:
    z, y, x = (along[i : i + 2] for along, i in zip(cuts, block_id[1:], strict=True))
    return volume.read(Box((z[0], y[0], x[0]), (z[1], y[1], x[1])))
