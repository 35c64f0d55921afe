"""What a block function sees, and how it is run on one block."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from smapdask.geometry import UNSCALED, Box, Triple, shrunk, triple
from smapdask.io.checksums import Checksums
from smapdask.io.shards import Written, recording
from smapdask.runtime.grid import Grid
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

    def waste(self, edges: Iterable[int]) -> float:
        """How many times over it is decoded, if boxes with these `edges` each read their halo."""
        waste, volume = 1.0, self.volume
        for size, edge, unit in zip(
            volume.shape, shrunk(triple(edges), self.factors), volume.read_unit, strict=True
        ):
            cuts = -(-size // edge) - 1
            waste *= 1 + cuts * 2 * -(-self.halo // unit) * unit / size
        return waste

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


@dataclass
class Done:
    """Finished groups of blocks: the files that each wrote, and the sum of their summaries."""

    files: dict[Triple, Checksums] = field(default_factory=dict)
    total: Any = None

    def add(self, other: Done) -> None:
        """Groups that were made a second time are counted once."""
        if self.total is None:
            self.total = other.total
        elif not any(index in self.files for index in other.files):
            self.total += other.total
        self.files |= other.files


@dataclass(frozen=True)
class BlockJob:
    """A block function, with what it reads and writes."""

    function: BlockFunction
    grid: Grid
    reads: Sequence[Read]
    writes: Sequence[Write]

    @property
    def group(self) -> Triple:
        """How many blocks share a file. They are computed in one process, and finish together."""
        groups = (getattr(write.volume.array, "group", UNSCALED) for write in self.writes)
        return max(groups, default=UNSCALED)

    @property
    def group_counts(self) -> Triple:
        return shrunk(self.grid.counts, self.group)

    def blocks_of(self, groups: Box) -> Box:
        ends = np.minimum(np.multiply(groups, self.group), self.grid.counts)
        return Box(triple(ends[0]), triple(ends[1]))

    def wanted_blocks(self, groups: np.ndarray, box: Box) -> list[Triple]:
        """Those of a `box` of blocks whose `groups` are true, x fastest."""
        blocks = np.argwhere(np.ones(box.shape, bool)) + box.start
        return list(map(triple, blocks[groups[*(blocks // self.group).T]]))

    @property
    def block_bytes(self) -> float:
        """Of the input that waits for a block."""
        reads = self.split()[1]
        sizes = (read.volume.voxel_bytes / math.prod(read.factors) for read in reads)
        return self.grid.most_voxels(0) * sum(sizes)

    @property
    def is_in_rows(self) -> bool:
        return any(read.volume.is_in_rows for read in self.reads)

    @property
    def reads_dask(self) -> bool:
        return any(read.volume.is_dask for read in self.reads)

    def split(self) -> tuple[BlockJob, list[Read]]:
        """The reads that a graph is to supply, and this job without their data.

        Those at hand need no graph for their halos. The first read stays, to give it a shape.
        """
        own, supplied = list(self.reads), []
        for index, read in enumerate(self.reads):
            if not (index and read.volume.is_at_hand):
                own[index] = read._replace(volume=Volume(_Supplied(read.volume.shape), "zyx"))
                supplied.append(read)
        return replace(self, reads=own), supplied

    def run(self, index: Triple, supplied: Iterable[np.ndarray] = ()) -> tuple[Written, Any]:
        core, patches, given = self.grid.core(index), [], iter(supplied)
        for read in self.reads:
            box, is_given = read.box_for(core), isinstance(read.volume.array, _Supplied)
            patches.append(Patch(next(given) if is_given else read.volume.read(box), box.start))
        outputs, summary = self.function(core, *patches)
        with recording() as written:
            for write, output in zip(self.writes, outputs, strict=True):
                write.volume.write(core.shrunk(write.factors), output)
        return written, summary


class Gatherer:
    """Takes a job's blocks as they finish, on any thread, and delivers each whole group."""

    def __init__(self, job: BlockJob, deliver: Callable[[Done], None]) -> None:
        self.job, self.deliver, self.lock = job, deliver, threading.Lock()
        self.waiting: dict[Triple, list[tuple[Written, Any]]] = {}

    def __call__(self, index: Triple, outcome: tuple[Written, Any]) -> None:
        group = triple(np.floor_divide(index, self.job.group))
        size = math.prod(self.job.blocks_of(Box.at(group, (1, 1, 1))).shape)
        with self.lock:
            self.waiting.setdefault(group, []).append(outcome)
            if len(self.waiting[group]) < size:
                return
            (written, total), *others = self.waiting.pop(group)
        for more, summary in others:
            written.add(more)
            total = summary if total is None else total + summary
        self.deliver(Done({group: written.finished()}, total))


class _Supplied(NamedTuple):
    shape: Triple
