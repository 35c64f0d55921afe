"""Reads and writes the chunks of a run's own arrays, and checksums them on the way.

Zarr's pipeline copies each chunk twice more, passes it through one event loop for all threads,
and would read a lost chunk as zeros.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.errors import Damaged
from smapdask.io.checksums import checksum_of, crc32, record
from smapdask.io.lazy import LazyArray, sizes_of
from smapdask.io.places import concurrently, is_remote, write_whole

Index = tuple[slice, ...]
CRC_BYTES = 4


@dataclass(eq=False)
class ChunkFiles(LazyArray):
    """An array with a file for each chunk, named as in Zarr. A write covers whole chunks.

    Attributes:
        codec: One of numcodecs, or None.
        is_scratch: Each file ends in its own checksum, which every read checks.
        coarser: An array that gets every voxel that `factors` keep.
    """

    folder: Path
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    codec: Any = None
    is_scratch: bool = False
    coarser: Any = None
    factors: tuple[int, ...] = ()

    def read(self, box: Index) -> np.ndarray:
        values = np.empty(sizes_of(box), self.dtype)

        def fill(path: Path, in_chunk: Index, in_box: Index) -> None:
            try:
                stored: Any = memoryview(path.read_bytes())
                if self.is_scratch:
                    stored, crc = stored[:-CRC_BYTES], stored[-CRC_BYTES:]
                    if crc32(stored) != int.from_bytes(crc):
                        raise ValueError("its checksum differs")
                chunk = np.frombuffer(self.codec.decode(stored) if self.codec else stored, kind)
                values[in_box] = chunk.reshape(self.chunks)[in_chunk]
            except (FileNotFoundError, RuntimeError, ValueError) as error:
                raise Damaged(f"{path} is lost or damaged") from error

        kind = self.dtype.newbyteorder("<")
        list(self._for_chunks(fill, box))
        return values

    def __setitem__(self, index: Index, values: np.ndarray) -> None:
        def store(path: Path, in_chunk: Index, in_box: Index) -> tuple[Path, str]:
            chunk = np.ascontiguousarray(values[in_box], self.dtype.newbyteorder("<"))
            if chunk.shape != self.chunks:
                chunk = np.pad(chunk, [(0, n) for n in np.subtract(self.chunks, chunk.shape)])
            pieces: list[Any] = [self.codec.encode(chunk) if self.codec else chunk.data.cast("B")]
            pieces += [crc32(pieces[0]).to_bytes(CRC_BYTES)] if self.is_scratch else []
            write_whole(path, *pieces)
            return path, checksum_of(pieces)

        box = tuple(slice(*span.indices(n)[:2]) for span, n in zip(index, self.shape, strict=True))
        for path, checksum in self._for_chunks(store, box):
            record(path, checksum)
        if self.coarser:
            spans = zip(box, self.factors, strict=True)
            coarse = tuple(slice(span.start // f, -(-span.stop // f)) for span, f in spans)
            self.coarser[coarse] = values[tuple(slice(None, None, f) for f in self.factors)]

    def _for_chunks(self, function: Callable[[Path, Index, Index], Any], box: Index) -> Iterator:
        def call(parts: tuple[Any, ...]) -> Any:
            names, in_chunk, in_box = zip(*parts, strict=True)
            return function(self.folder.joinpath("c", *names), in_chunk, in_box)

        along_axes = (
            [
                (str(i), slice(a - i * edge, b - i * edge), slice(a - span.start, b - span.start))
                for i in range(span.start // edge, -(-span.stop // edge))
                for a, b in [(max(span.start, i * edge), min(span.stop, (i + 1) * edge))]
            ]
            for span, edge in zip(box, self.chunks, strict=True)
        )
        chunks = itertools.product(*along_axes)
        return concurrently(call, chunks) if is_remote(self.folder) else map(call, chunks)
