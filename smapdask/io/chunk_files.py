"""Writes the chunks of an uncompressed local Zarr array without Zarr, which takes twice as long."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.io.places import is_remote, write_whole
from smapdask.volume import Volume


@dataclass(frozen=True)
class _ChunkFiles:
    folder: Path
    metadata: Any
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype

    def __setitem__(self, index: tuple[slice, ...], values: np.ndarray) -> None:
        """`index` covers whole chunks."""
        chunk: Any = np.empty(self.chunks, self.dtype.newbyteorder("<"))
        first = [(span.start or 0) // edge for span, edge in zip(index, self.chunks, strict=True)]
        for corner in itertools.product(*map(range, [0] * values.ndim, values.shape, self.chunks)):
            part = values[tuple(map(slice, corner, np.add(corner, self.chunks)))]
            if part.shape != chunk.shape:
                chunk.fill(0)
            chunk[tuple(map(slice, part.shape))] = part
            place = tuple((np.floor_divide(corner, self.chunks) + first).tolist())
            write_whole(self.folder / self.metadata.encode_chunk_key(place), chunk.data)


def for_quick_writing(volume: Volume) -> Volume:
    """Any other kind of array is left to write itself."""
    array = volume.array
    if not volume.sources or is_remote(volume.sources[0]) or array.compressors or array.shards:
        return volume
    files = _ChunkFiles(volume.sources[0], array.metadata, array.shape, array.chunks, array.dtype)
    return replace(volume, array=files)
