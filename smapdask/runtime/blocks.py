"""What a block function sees, and the `map_overlap` graph of one window of blocks."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from smapdask.geometry import UNSCALED, Box, Triple, triple
from smapdask.runtime.grid import box_between
from smapdask.volume import Volume


class Patch(NamedTuple):
    """A block with its halo: (c, z, y, x) values, and where they start in their volume."""

    values: np.ndarray
    origin: Triple

    @property
    def box(self) -> Box:
        return Box.at(self.origin, self.values.shape[1:])


class Read(NamedTuple):
    """An input. It is coarser than the grid by `factors`, and `halo` is in its own voxels."""

    volume: Volume
    halo: int = 0
    factors: Triple = UNSCALED

    def box_for(self, core: Box) -> Box:
        return core.shrunk(self.factors).grown(self.halo, self.volume.shape)


class Write(NamedTuple):
    """An output, coarser than the grid by `factors`. It is never also an input."""

    volume: Volume
    factors: Triple = UNSCALED


# (core, a patch for each Read) -> (an array for each Write, a summary that adds, or None)
BlockFunction = Callable[..., tuple[Sequence[np.ndarray], Any]]


def copy_block(core: Box, source: Patch) -> tuple[list[np.ndarray], None]:
    return [source.values], None


@dataclass(frozen=True)
class BlockJob:
    function: BlockFunction
    reads: Sequence[Read]
    writes: Sequence[Write]

    def run(self, core: Box) -> Any:
        """One block, without a graph."""
        values = [read.volume.read(read.box_for(core)) for read in self.reads]
        return _finish(self.function, self.writes, core, values, self._origins(core))

    def graph(self, cuts: list[list[int]], shape: Triple) -> tuple[Any, list[Any]]:
        """The graph of the blocks between `cuts`, and the keys of their summaries.

        The window is read with a rim one halo thick. The rim's own blocks are never computed.
        """
        import dask.array as da

        window = Box(triple(along[0] for along in cuts), triple(along[-1] for along in cuts))
        # Every input needs the same number of blocks, so all get a rim where one does.
        rim = int(any(read.halo for read in self.reads))
        rims = [
            (rim * (a > 0), rim * (b < size)) for a, b, size in zip(*window, shape, strict=True)
        ]
        blocks = {}
        for index in itertools.product(*(range(len(along) - 1) for along in cuts)):
            core = box_between(cuts, triple(index))
            block_id = (0, *(i + before for i, (before, _) in zip(index, rims, strict=True)))
            blocks[block_id] = core, self._origins(core)
        arrays = [_window_array(read, cuts, rims) for read in self.reads]
        is_cut = np.array(arrays[0].numblocks) > 1
        summaries = da.map_overlap(
            _WindowTask(self.function, self.writes, blocks),
            *arrays,
            depth=[tuple((read.halo * is_cut).tolist()) for read in self.reads],
            boundary="none",
            trim=False,
            align_arrays=False,
            allow_rechunk=False,
            meta=np.empty((0, 0, 0, 0), object),
            name=f"block-{uuid4().hex}",
        )
        return summaries.dask, [(summaries.name, *block_id) for block_id in blocks]

    def _origins(self, core: Box) -> list[Triple]:
        return [read.box_for(core).start for read in self.reads]


def _finish(
    function: BlockFunction,
    writes: Sequence[Write],
    core: Box,
    values: Sequence[np.ndarray],
    origins: Sequence[Triple],
) -> Any:
    outputs, summary = function(core, *map(Patch, values, origins))
    for write, output in zip(writes, outputs, strict=True):
        write.volume.write(core.shrunk(write.factors), output)
    return summary


class _Untokenised:
    """Dask would pickle and hash whole in-memory volumes to name a task."""

    def __dask_tokenize__(self) -> str:
        return uuid4().hex


@dataclass(frozen=True, eq=False)
class _WindowTask(_Untokenised):
    function: BlockFunction
    writes: Sequence[Write]
    blocks: dict[tuple[int, ...], tuple[Box, list[Triple]]]

    def __call__(self, *values: np.ndarray, block_id: tuple[int, ...]) -> Any:
        core, origins = self.blocks[block_id]
        return _finish(self.function, self.writes, core, values, origins)


@dataclass(frozen=True, eq=False)
class _ReadTask(_Untokenised):
    volume: Volume
    cuts: list[list[int]]

    def __call__(self, block_id: tuple[int, ...]) -> np.ndarray:
        return self.volume.read(box_between(self.cuts, triple(block_id[1:])))


def _window_array(read: Read, cuts: list[list[int]], rims: list[tuple[int, int]]) -> Any:
    import dask.array as da

    volume, rim = read.volume, max(read.halo, 1)
    own_cuts = []
    for along, factor, (before, after) in zip(cuts, read.factors, rims, strict=True):
        inner = [-(-cut // factor) for cut in along]
        own_cuts.append([inner[0] - rim] * before + inner + [inner[-1] + rim] * after)
    chunks = ((volume.channels,), *(tuple(np.diff(along).tolist()) for along in own_cuts))
    if volume.is_dask:
        box = Box(triple(along[0] for along in own_cuts), triple(along[-1] for along in own_cuts))
        return volume.arrange(volume.array[volume.index(box)]).astype(volume.dtype).rechunk(chunks)
    meta = np.empty((0, 0, 0, 0), volume.dtype)
    task = _ReadTask(volume, own_cuts)
    return da.map_blocks(task, chunks=chunks, meta=meta, name=f"read-{uuid4().hex}")
