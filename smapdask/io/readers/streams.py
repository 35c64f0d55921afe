"""Byte ranges of one deflated stream, without decoding it anew for each."""

import threading
import zlib
from dataclasses import dataclass, field, replace
from typing import IO, Any

GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
BARE_DEFLATE = -zlib.MAX_WBITS
MOST_RATIO = 1032  # deflate cannot shrink anything further
PIECE_BYTES = 256 << 10
MARKS = 64
STATE_BYTES = 2 * MARKS * (100 << 10)  # each decoder has a window, and input that it has not used


@dataclass
class Cursor:
    """A decoder that has taken the file up to `taken`, and given the stream up to `given`."""

    wrapping: int
    taken: int
    given: int = 0
    decoder: Any = None

    def copy(self) -> Cursor:
        return replace(self, decoder=self.decoder and self.decoder.copy())

    def pull(self, file: IO[bytes], most: int) -> bytes:
        """Up to `most` bytes; none only at the end of the stream."""
        while True:
            if self.decoder is None or self.decoder.eof:
                file.seek(self.taken)
                if self.decoder and file.read(2) != b"\x1f\x8b":  # gzip may come in members
                    return b""
                self.decoder = zlib.decompressobj(self.wrapping)
            file.seek(self.taken)
            packed = file.read(PIECE_BYTES // 4)
            piece = self.decoder.decompress(packed, min(most, PIECE_BYTES))
            left = self.decoder.unused_data if self.decoder.eof else self.decoder.unconsumed_tail
            self.taken += len(packed) - len(left)
            self.given += len(piece)
            if piece:
                return piece
            if not packed and not self.decoder.eof:
                raise EOFError("it is truncated")


@dataclass
class Stream:
    """A compressed stream, with its decoder's state where recent reads ended and at marks.

    Attributes:
        start: Where the compressed bytes begin in the file.
    """

    start: int = 0
    wrapping: int = GZIP_OR_ZLIB
    _recent: dict[int, Cursor] = field(default_factory=dict)
    _marks: dict[int, Cursor] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.start, self.wrapping)

    def head(self, file: IO[bytes], count: int) -> bytes:
        cursor, head = Cursor(self.wrapping, self.start), b""
        while len(head) < count and (piece := cursor.pull(file, count - len(head))):
            head += piece
        return head

    def read_into(
        self, file: IO[bytes], offset: int, target: memoryview, size: int, slack: int
    ) -> None:
        """The stream must hold `size` bytes, and at most `slack` more."""
        stop, gap = offset + len(target), max(size // MARKS, PIECE_BYTES)
        with self._lock:
            behind = [
                at for at in (*self._recent.values(), *self._marks.values()) if at.given <= offset
            ]
            cursor = max(
                behind, key=lambda at: at.given, default=Cursor(self.wrapping, self.start)
            ).copy()
            while (at := cursor.given) < stop:
                if at // gap not in self._marks:
                    self._marks[at // gap] = cursor.copy()
                if not (piece := cursor.pull(file, (offset if at < offset else stop) - at)):
                    raise EOFError("it holds less than its header says")
                if at >= offset:
                    target[at - offset : cursor.given - offset] = piece
            while stop == size and cursor.pull(file, slack + 1):  # the checksum comes last
                if cursor.given > size + slack:
                    raise ValueError("it holds more than its header says")
            self._recent[stop] = cursor
            if len(self._recent) > MARKS:
                del self._recent[next(iter(self._recent))]
