"""What a block function sees, and how it is run on one block."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from smapdask.geometry import UNSCALED, Box, Triple
from smapdask.io.checksums import Checksums, recording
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
    """Finished blocks: the files that each wrote, and the sum of their summaries."""

    files: dict[Triple, Checksums] = field(default_factory=dict)
    total: Any = None

    def add(self, other: "Done") -> None:
        """Blocks that were made a second time are counted once."""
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
    def reads_dask(self) -> bool:
        return any(read.volume.is_dask for read in self.reads)

    def split(self) -> tuple["BlockJob", list[Read]]:
        """The reads that a graph is to supply, and this job without their data.

        An array in memory has its halos at hand. The first read stays, to give the graph a shape.
        """
        own, supplied = list(self.reads), []
        for index, read in enumerate(self.reads):
            if not (index and isinstance(read.volume.array, np.ndarray)):
                own[index] = read._replace(volume=Volume(_Supplied(read.volume.shape), "zyx"))
                supplied.append(read)
        return replace(self, reads=own), supplied

    def run(self, index: Triple, supplied: Iterable[np.ndarray] = ()) -> Done:
        core, patches, given = self.grid.core(index), [], iter(supplied)
        for read in self.reads:
            box, is_given = read.box_for(core), isinstance(read.volume.array, _Supplied)
            patches.append(Patch(next(given) if is_given else read.volume.read(box), box.start))
        outputs, summary = self.function(core, *patches)
        with recording() as files:
            for write, output in zip(self.writes, outputs, strict=True):
                write.volume.write(core.shrunk(write.factors), output)
        return Done({index: files}, summary)


class _Supplied(NamedTuple):
    shape: Triple
