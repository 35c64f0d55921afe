"""Reads and writes the chunks of a run's own local Zarr arrays in the calling thread.

Zarr's pipeline copies each chunk twice more, and passes it through one event loop for all threads.
"""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.errors import LostWork
from smapdask.io.lazy import LazyArray, sizes_of
from smapdask.io.places import write_whole

Index = tuple[slice, ...]


class ChunkFiles(LazyArray):
    """`codec` is a numcodecs codec, or None. A write covers whole chunks."""

    def __init__(self, folder: Path, array: Any, codec: Any) -> None:
        self.folder, self.codec = folder, codec
        self.shape, self.chunks, self.dtype = array.shape, array.chunks, array.dtype

    def read(self, box: Index) -> np.ndarray:
        values, chunk = np.empty(sizes_of(box), self.dtype), self._new_chunk()
        for path, in_chunk, in_box in self._parts(box):
            try:
                if self.codec:
                    self.codec.decode(path.read_bytes(), chunk)
                elif chunk.shape == values.shape == sizes_of(in_chunk):
                    return self._fill(path, chunk, in_chunk)
                else:
                    self._fill(path, chunk, in_chunk)
            except (FileNotFoundError, RuntimeError, ValueError) as error:
                raise LostWork(f"the chunk {path} is lost or damaged") from error
            values[in_box] = chunk[in_chunk]
        return values

    def __setitem__(self, index: Index, values: np.ndarray) -> None:
        box = tuple(slice(*span.indices(n)[:2]) for span, n in zip(index, self.shape, strict=True))
        spare = self._new_chunk()
        for path, in_chunk, in_box in self._parts(box):
            chunk: Any = values[in_box]
            if (chunk.shape, chunk.dtype, chunk.flags.c_contiguous) != (
                spare.shape,
                spare.dtype,
                True,
            ):
                if chunk.shape != spare.shape:
                    spare.fill(0)
                spare[in_chunk], chunk = chunk, spare
            write_whole(path, self.codec.encode(chunk) if self.codec else chunk.data)

    def _new_chunk(self) -> np.ndarray:
        return np.empty(self.chunks, self.dtype.newbyteorder("<"))

    def _fill(self, path: Path, chunk: np.ndarray, wanted: Index) -> np.ndarray:
        """Of an uncompressed (c, z, y, x) chunk, only the `wanted` slices."""
        planes, plane_bytes = wanted[1], math.prod(self.chunks[2:]) * self.dtype.itemsize
        with path.open("rb", buffering=0) as file:
            for channel, part in enumerate(chunk[:, planes]):
                file.seek((channel * self.chunks[1] + planes.start) * plane_bytes)
                if file.readinto(part.data) != part.nbytes:
                    raise ValueError("it is too short")
        return chunk

    def _parts(self, box: Index) -> Iterator[tuple[Path, Index, Index]]:
        along_axes = (
            [
                (str(i), slice(a - i * edge, b - i * edge), slice(a - span.start, b - span.start))
                for i in range(span.start // edge, -(-span.stop // edge))
                for a, b in [(max(span.start, i * edge), min(span.stop, (i + 1) * edge))]
            ]
            for span, edge in zip(box, self.chunks, strict=True)
        )
        for parts in itertools.product(*along_axes):
            names, in_chunk, in_box = zip(*parts, strict=True)
            yield self.folder.joinpath("c", *names), in_chunk, in_box
