"""Arrays that live only during a run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from smapdask.geometry import Triple
from smapdask.io.chunk_files import ChunkFiles
from smapdask.io.own_arrays import dividing_chunk
from smapdask.io.places import remove
from smapdask.volume import Volume


@dataclass(frozen=True)
class Scratch:
    """Makes temporary arrays.

    Attributes:
        folder: For their chunks; None keeps everything in memory.
        next_name: Gives a resumed run the arrays that the stopped one wrote.
    """

    folder: Path | None = None
    next_name: Callable[[], str] = str

    def create(self, shape: Triple, channels: int, dtype: DTypeLike, chunk: Triple) -> Volume:
        if self.folder is None:
            return Volume(np.empty((channels, *shape), dtype), "czyx")
        path, chunks = self.folder / self.next_name(), (channels, *dividing_chunk(chunk, shape))
        # Uncompressed, as noise and costs hardly shrink.
        array = ChunkFiles(path / "c", (channels, *shape), chunks, np.dtype(dtype), is_scratch=True)
        return Volume(array, "czyx", sources=(path,))

    def release(self, volume: Volume) -> None:
        """Free the disk space of an array from `create`."""
        for path in volume.sources:
            remove(path)
