"""The size and CRC-32 of every file of a result, to find those that are missing or damaged."""

import json
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

from smapdask.errors import InputError, LostWork
from smapdask.io.layout import CHECKSUMS, folder_of, is_label_file
from smapdask.io.places import UNFINISHED, files_under, remove

VERSION = 1
HEAD = '{"format": "smapdask-checksums"'
LABEL_FILE = "(labels)"  # stands for the TIFF or NIfTI file, so that it can be renamed
READERS = 8
PIECE_BYTES = 1 << 20
BATCH = 4096


def seal(output: Path, chunks: Iterable[str]) -> None:
    """Record all files, among which the `chunks` must be. It is one line a file."""
    folder, sizes = folder_of(output), {}
    for file in files_under(folder):
        if file.name.endswith(UNFINISHED):
            remove(folder / file.name)
        elif file.name != CHECKSUMS:
            sizes[file.name] = file.size
    for name in chunks:
        if not sizes.get(name):
            raise LostWork(f"the chunk {folder / name} is lost")
    names = [*sizes, *[LABEL_FILE] * is_label_file(output)]
    with (folder / CHECKSUMS).open("w") as stored:
        stored.write(f'{HEAD}, "version": {VERSION}, "files": {{')
        for index, (name, checksum) in enumerate(_checksums(output, names)):
            stored.write(f"{',' * bool(index)}\n{json.dumps(name)}: {json.dumps(checksum)}")
        stored.write("\n}}\n")


def faults(output: Path) -> Iterator[str]:
    """A sentence for each file that is not as it was written."""
    path = folder_of(output) / CHECKSUMS
    try:
        stored = json.loads(path.read_bytes())
        is_newer, expected = stored["version"] > VERSION, dict(stored["files"])
    except FileNotFoundError:
        yield f"{path} is missing: this is not a complete smapdask result"
        return
    except (ValueError, KeyError, TypeError):
        is_newer, expected = False, {}
    if is_newer:
        raise InputError(f"{output} needs a newer smapdask")
    if not expected or any(name.startswith("/") or ".." in name for name in expected):
        yield f"{path} is damaged"
        return
    for name, checksum in _checksums(output, expected):
        if checksum != expected[name]:
            yield f"{_path(output, name)} is {'damaged' if checksum else 'missing'}"


def is_sealed(folder: Path) -> bool:
    if not (folder / CHECKSUMS).is_file():
        return False
    with (folder / CHECKSUMS).open("rb") as stored:
        return stored.read(len(HEAD)) == HEAD.encode()


def _path(output: Path, name: str) -> Path:
    return output if name == LABEL_FILE else folder_of(output) / name


def _checksums(output: Path, names: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    remaining = iter(names)
    with ThreadPoolExecutor(READERS) as pool:
        while batch := list(islice(remaining, BATCH)):
            yield from zip(batch, pool.map(partial(_checksum, output), batch), strict=True)


def _checksum(output: Path, name: str) -> str | None:
    size = crc = 0
    try:
        with _path(output, name).open("rb") as file:
            while piece := file.read(PIECE_BYTES):
                size, crc = size + len(piece), zlib.crc32(piece, crc)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    return f"{size} {crc:08x}"
