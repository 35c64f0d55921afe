"""What a block function sees, and how it is run on one block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from smapdask.geometry import UNSCALED, Box, Triple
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

    @property
    def reads_dask(self) -> bool:
        return any(read.volume.is_dask for read in self.reads)

    def run(self, core: Box) -> Any:
        """One block, without a graph."""
        return self.compute(core, [read.volume.read(read.box_for(core)) for read in self.reads])

    def compute(self, core: Box, values: Sequence[np.ndarray]) -> Any:
        origins = (read.box_for(core).start for read in self.reads)
        outputs, summary = self.function(core, *map(Patch, values, origins))
        for write, output in zip(self.writes, outputs, strict=True):
            write.volume.write(core.shrunk(write.factors), output)
        return summary

    def detached(self) -> "BlockJob":
        """For `compute` alone: it keeps only the shapes of its inputs, so it travels light."""
        reads = [
            read._replace(volume=Volume(_Shape(read.volume.shape), "zyx")) for read in self.reads
        ]
        return replace(self, reads=reads)


class _Shape(NamedTuple):
    shape: Triple
