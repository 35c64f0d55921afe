"""Reads and writes the chunks of a run's own arrays, and checksums them on the way.

Zarr's pipeline copies each chunk twice more, passes it through one event loop for all threads,
and would read a lost chunk as zeros.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from smapdask.errors import Damaged
from smapdask.geometry import UNSCALED, Triple
from smapdask.io.checksums import crc32
from smapdask.io.lazy import LazyArray, sizes_of
from smapdask.io.places import concurrently, is_remote
from smapdask.io.shards import Shard, read_chunks, writing

Index = tuple[slice, ...]
CRC_BYTES = 4
MOST_UNIFORM = 64


class Part(NamedTuple):
    """Where a box meets one cell of a grid."""

    cell: tuple[int, ...]
    in_cell: Index
    in_box: Index


def parts_of(box: Index, edges: tuple[int, ...]) -> Iterator[Part]:
    along_axes = (
        [
            (i, slice(a - i * edge, b - i * edge), slice(a - span.start, b - span.start))
            for i in range(span.start // edge, -(-span.stop // edge))
            for a, b in [(max(span.start, i * edge), min(span.stop, (i + 1) * edge))]
        ]
        for span, edge in zip(box, edges, strict=True)
    )
    return (Part(*zip(*parts, strict=True)) for parts in itertools.product(*along_axes))


@dataclass(eq=False)
class ChunkFiles(LazyArray):
    """An array with a file for each chunk or shard, named as in Zarr. A write covers whole chunks.

    Attributes:
        codec: One of numcodecs, or None.
        shards: The shape of what a file holds, if that is more than a chunk.
        group: How many blocks share a shard, along z, y and x.
        is_scratch: Each chunk ends in its own checksum, which every read checks.
        coarser: An array that gets every voxel that `factors` keep.
    """

    folder: Path
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    codec: Any = None
    shards: tuple[int, ...] | None = None
    group: Triple = UNSCALED
    is_scratch: bool = False
    coarser: Any = None
    factors: tuple[int, ...] = ()
    _uniform: dict[bytes, bytes] = field(default_factory=dict)

    def read(self, box: Index) -> np.ndarray:
        values = np.empty(sizes_of(box), self.dtype)

        def fill(path: Path, part: Part) -> None:
            chunks = list(parts_of(part.in_cell, self.chunks))
            try:
                for chunk, stored in zip(chunks, self._stored(path, chunks), strict=True):
                    values[part.in_box][chunk.in_box] = self._decoded(stored)[chunk.in_cell]
            except (FileNotFoundError, RuntimeError, ValueError) as error:
                raise Damaged(f"{path} is lost or damaged") from error

        self._for_files(fill, box)
        return values

    def __setitem__(self, index: Index, values: np.ndarray) -> None:
        def store(path: Path, part: Part) -> None:
            mine = values[part.in_box]
            if not self.shards:
                return written.store(path, *self._encoded(mine))
            chunks = parts_of(part.in_cell, self.chunks)
            encoded = {each.cell: b"".join(self._encoded(mine[each.in_box])) for each in chunks}
            inside = np.minimum(self.shards, self.shape - np.multiply(part.cell, self.shards))
            expected = math.prod(-(-inside // self.chunks))
            written.add_to_shard(path, Shard(self._counts, expected, encoded))

        box = tuple(slice(*span.indices(n)[:2]) for span, n in zip(index, self.shape, strict=True))
        with writing() as written:
            self._for_files(store, box)
        if self.coarser:
            spans = zip(box, self.factors, strict=True)
            coarse = tuple(slice(span.start // f, -(-span.stop // f)) for span, f in spans)
            self.coarser[coarse] = values[tuple(slice(None, None, f) for f in self.factors)]

    @property
    def _counts(self) -> tuple[int, ...]:
        return tuple(np.floor_divide(self.shards or self.chunks, self.chunks).tolist())

    def _stored(self, path: Path, chunks: list[Part]) -> Iterator[bytes]:
        if not self.shards:
            yield path.read_bytes()
            return
        with path.open("rb") as file:
            yield from read_chunks(file, self._counts, [chunk.cell for chunk in chunks])

    def _decoded(self, stored: Any) -> np.ndarray:
        if self.is_scratch:
            stored, crc = memoryview(stored)[:-CRC_BYTES], stored[-CRC_BYTES:]
            if crc32(stored) != int.from_bytes(crc):
                raise ValueError("its checksum differs")
        plain = self.codec.decode(stored) if self.codec else stored
        return np.frombuffer(plain, self.dtype.newbyteorder("<")).reshape(self.chunks)

    def _encoded(self, values: np.ndarray) -> list[Any]:
        chunk = np.ascontiguousarray(values, self.dtype.newbyteorder("<"))
        if chunk.shape != self.chunks:
            chunk = np.pad(chunk, [(0, n) for n in np.subtract(self.chunks, chunk.shape)])
        stored: Any = self._compressed(chunk) if self.codec else chunk.data.cast("B")
        return [stored, crc32(stored).to_bytes(CRC_BYTES)] if self.is_scratch else [stored]

    def _compressed(self, chunk: np.ndarray) -> bytes:
        """Much of a scan may be air, or one phase. Such chunks are compressed once."""
        if (value := chunk.flat[0]) != chunk.flat[-1] or chunk.min() != chunk.max():
            return self.codec.encode(chunk)
        if (key := value.tobytes()) not in self._uniform and len(self._uniform) < MOST_UNIFORM:
            self._uniform[key] = self.codec.encode(chunk)
        return self._uniform.get(key) or self.codec.encode(chunk)

    def _for_files(self, function: Callable[[Path, Part], None], box: Index) -> None:
        def call(part: Part) -> None:
            function(self.folder.joinpath(*map(str, part.cell)), part)

        parts = parts_of(box, self.shards or self.chunks)
        list(concurrently(call, parts) if is_remote(self.folder) else map(call, parts))
