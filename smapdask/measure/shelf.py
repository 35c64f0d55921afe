"""Tables of integers in scratch files, for lists whose length only the data decides."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from uuid import uuid4

import numpy as np

from smapdask.errors import LostWork
from smapdask.io.places import UNFINISHED, is_remote

HEADER = struct.Struct("<qqq")  # of a page: rows, columns, and bytes a number
CHECK = struct.Struct("<I")
END = HEADER.pack(0, 0, 0)


@dataclass(frozen=True)
class Pages:
    """A file that is being written."""

    file: IO[bytes]

    def add(self, rows: np.ndarray) -> int:
        """Returns where the page starts."""
        offset = self.file.tell()
        self.put(HEADER.pack(*rows.shape, rows.itemsize))
        self.put(rows.astype(f"<i{rows.itemsize}", copy=False).tobytes())
        return offset

    def put(self, content: bytes) -> None:
        self.file.write(content)
        self.file.write(CHECK.pack(zlib.crc32(content)))


@dataclass(frozen=True)
class Shelf:
    """A folder of files, each a series of pages that are read one at a time and checked."""

    folder: Path

    @contextmanager
    def writing(self, name: str) -> Iterator[Pages]:
        """A reader finds the whole file or none, also where a task runs twice."""
        path = draft = self.folder / name
        if not is_remote(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{path.name}.{uuid4().hex}{UNFINISHED}")
        with draft.open("wb") as file:
            yield (pages := Pages(file))
            pages.put(END)
        if draft != path:
            draft.replace(path)

    def put(self, name: str, tables: Iterable[np.ndarray]) -> list[int]:
        with self.writing(name) as pages:
            return [pages.add(rows) for rows in tables]

    def pages(self, name: str, offset: int = 0) -> Iterator[np.ndarray]:
        def take(size: int) -> bytes:
            content = file.read(size)
            if file.read(CHECK.size) != CHECK.pack(zlib.crc32(content)):
                raise LostWork(f"{path} is damaged")
            return content

        path = self.folder / name
        try:
            with path.open("rb") as file:
                file.seek(offset)
                while (header := take(HEADER.size)) != END:
                    rows, columns, size = HEADER.unpack(header)
                    values = np.frombuffer(take(rows * columns * size), f"<i{size}")
                    yield values.reshape(rows, columns)
        except FileNotFoundError as error:
            raise LostWork(f"{path} is lost") from error
