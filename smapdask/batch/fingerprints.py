"""Tells whether a scan is the one that a result was made from."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smapdask.io.places import Stored, files_under, place

SAMPLE_BYTES = 32 << 20
SAMPLE_PIECES = 256
# People and desktops add these to a scan's folder.
NOTES = re.compile(
    r"(^|/)(\.ds_store|\._.*|thumbs\.db|desktop\.ini)$|\.(txt|md|pdf|docx|xlsx)$", re.I
)


@dataclass(frozen=True)
class Fingerprint:
    """What a scan's files were like when it was segmented.

    Attributes:
        others: Its files that lie beside it, relative to its folder if they can be.
        versions: A digest that any write changes, but so does `chmod` or a move.
        times: A digest of the times of modification, which copying tools restore.
        content: A digest of the names, the sizes and a sample of the bytes.
    """

    others: list[str]
    versions: str
    times: str
    content: str

    @classmethod
    def of(cls, path: Path, sources: Iterable[Path] = ()) -> Fingerprint:
        others = [
            str(source).removeprefix(f"{path.parent}/")
            for source in sources
            if not source.is_relative_to(path)
        ]
        return cls._of(_files(path, others), others)

    def is_untouched(self, path: Path) -> bool:
        try:
            return _versions(_files(path, self.others)) == self.versions
        except OSError:
            return False

    def renewed(self, path: Path) -> Fingerprint | None:
        """The fingerprint as it is now, or None if the scan has changed."""
        try:
            files = _files(path, self.others)
        except FileNotFoundError:
            return None
        if _versions(files) == self.versions:
            return self
        now = self._of(files, self.others)
        read_whole = sum(file.size for _, file in files) <= SAMPLE_BYTES
        same = now.content == self.content and (read_whole or now.times == self.times)
        return now if same else None

    @classmethod
    def _of(cls, files: list[tuple[Path, Stored]], others: list[str]) -> Fingerprint:
        # Whole seconds, as archives and some file systems keep no more.
        times = digest([int(file.modified) for _, file in files])
        return cls(others, _versions(files), times, _content(files))


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _files(path: Path, others: list[str]) -> list[tuple[Path, Stored]]:
    tops = [path, *(place(name) if "://" in name else path.parent / name for name in others)]
    return [(top, file) for top in tops for file in files_under(top) if not NOTES.search(file.name)]


def _versions(files: list[tuple[Path, Stored]]) -> str:
    return digest([(file.name, file.size, file.version) for _, file in files])


def _content(files: list[tuple[Path, Stored]]) -> str:
    """Reading 2 TB again would take as long as segmenting it, so pieces are spread over it."""
    found = hashlib.sha256(repr([(file.name, file.size) for _, file in files]).encode())
    starts = np.cumsum([0, *(file.size for _, file in files)])
    total, piece = int(starts[-1]), SAMPLE_BYTES // SAMPLE_PIECES
    if total <= SAMPLE_BYTES:
        pieces = [(index, 0, file.size) for index, (_, file) in enumerate(files)]
    else:
        offsets = np.linspace(0, total - piece, SAMPLE_PIECES).astype(np.int64)
        indices = np.searchsorted(starts, offsets, "right") - 1
        pieces = [(i, int(at - starts[i]), piece) for i, at in zip(indices, offsets, strict=True)]
    for index, offset, size in pieces:
        top, file = files[index]
        with (top / file.name if file.name else top).open("rb") as stream:
            stream.seek(offset)
            found.update(stream.read(size))
    return found.hexdigest()[:32]
