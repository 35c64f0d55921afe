"""Zarr's shards: many chunks in one file, which one writer stores at once.

A shard may span several blocks. Their chunks then wait, encoded, until the last has come.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

from smapdask.io.checksums import Checksums, checksum_of
from smapdask.io.places import write_whole

ABSENT = 2**64 - 1  # the offset and size of a chunk beyond the array's edge
INDEX_CRC_BYTES = 4


@dataclass
class Shard:
    """The chunks that have come so far.

    Attributes:
        counts: How many it has room for, along each axis.
        expected: How many of those are inside the array.
    """

    counts: tuple[int, ...]
    expected: int
    chunks: dict[tuple[int, ...], bytes]

    def pieces(self) -> list[bytes]:
        """Its file: the chunks in order, then where each is, then a checksum of that."""
        index, offset = np.full((*self.counts, 2), ABSENT, "<u8"), 0
        for place in (order := sorted(self.chunks)):
            index[place] = offset, len(self.chunks[place])
            offset += len(self.chunks[place])
        crc = google_crc32c.value(table := index.tobytes()).to_bytes(INDEX_CRC_BYTES, "little")
        return [*(self.chunks[place] for place in order), table, crc]


def read_chunks(file: BinaryIO, counts: tuple[int, ...], places: list[Any]) -> Iterator[bytes]:
    index = np.empty((*counts, 2), "<u8")
    file.seek(-index.nbytes - INDEX_CRC_BYTES, 2)
    table, crc = file.read(index.nbytes), file.read()
    if google_crc32c.value(table) != int.from_bytes(crc, "little"):
        raise ValueError("its index is damaged")
    for place in places:
        offset, size = np.frombuffer(table, "<u8").reshape(index.shape)[place].tolist()
        file.seek(offset)
        yield file.read(size)


@dataclass
class Written:
    """What some blocks wrote: the checksums of whole files, and shards that await other blocks."""

    files: Checksums = field(default_factory=dict)
    waiting: dict[Path, Shard] = field(default_factory=dict)

    def store(self, path: Path, *pieces: Any) -> None:
        write_whole(path, *pieces)
        self.files[str(path)] = checksum_of(pieces)

    def add_to_shard(self, path: Path, part: Shard) -> None:
        shard = self.waiting.setdefault(path, part)
        shard.chunks |= part.chunks
        if len(shard.chunks) == shard.expected:
            self.store(path, *self.waiting.pop(path).pieces())

    def add(self, other: Written) -> None:
        self.files |= other.files
        for path, part in other.waiting.items():
            self.add_to_shard(path, part)

    def finished(self) -> Checksums:
        if self.waiting:
            raise ValueError(f"a write covers only part of the shard {next(iter(self.waiting))}")
        return self.files


_written: ContextVar[Written] = ContextVar("written")


@contextmanager
def recording() -> Iterator[Written]:
    """Collects what this thread writes."""
    token = _written.set(Written())
    try:
        yield _written.get()
    finally:
        _written.reset(token)


@contextmanager
def writing() -> Iterator[Written]:
    """The current record. A write outside any must cover whole shards."""
    if (written := _written.get(None)) is not None:
        yield written
    else:
        yield (written := Written())
        written.finished()
