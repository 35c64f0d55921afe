"""Arrays that live only during a run."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike

from smapdask.geometry import Triple
from smapdask.volume import Volume

IN_MEMORY_BYTES = 160 << 20


@dataclass(frozen=True)
class Scratch:
    """Small arrays stay in memory and the rest go to Zarr under `folder`.

    Attributes:
        folder: None keeps everything in memory.
        shared: Whether other processes use the arrays, which rules memory out.
        memory_bytes: The largest array that stays in memory.
    """

    folder: Path | None = None
    shared: bool = False
    memory_bytes: int = IN_MEMORY_BYTES

    @classmethod
    def beside(cls, image: Volume, folder: Path, shared: bool) -> "Scratch":
        """Whoever holds an image in memory has room for another array of its size."""
        held = image.array.nbytes if type(image.array) is np.ndarray else 0
        return cls(folder, shared, max(held, IN_MEMORY_BYTES))

    def fits_in_memory(self, shape: Triple, voxel_bytes: int) -> bool:
        return not self.shared and math.prod(shape) * voxel_bytes <= self.memory_bytes

    def create(self, shape: Triple, channels: int, dtype: DTypeLike, chunk: Triple) -> Volume:
        if self.folder is None or self.fits_in_memory(shape, channels * np.dtype(dtype).itemsize):
            return Volume(np.empty((channels, *shape), dtype), "czyx")
        import zarr

        array = zarr.create_array(
            self.folder / uuid4().hex,
            shape=(channels, *shape),
            chunks=(channels, *map(min, chunk, shape)),
            dtype=np.dtype(dtype),
            compressors=None,  # noise and costs hardly compress
            config={"write_empty_chunks": True},
        )
        return Volume(array, "czyx")

    def release(self, volume: Volume) -> None:
        """Free the disk space of an array from `create`."""
        if not isinstance(volume.array, np.ndarray):
            shutil.rmtree(volume.array.store.root)
