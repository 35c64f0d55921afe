"""The size and CRC-32 of every file of a result, taken as it is written.

That list finds files that are missing or damaged, and names all that a later run may replace.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from imagecodecs import deflate_crc32 as crc32  # zlib's sum, eight times as fast

from smapdask.errors import Damaged, InputError
from smapdask.io.layout import CHECKSUMS, folder_of, is_label_file
from smapdask.io.places import UNFINISHED, concurrently, files_under, place, remove

VERSION = 1
HEAD = '{"format": "smapdask-checksums"'
LABEL_FILE = "(labels)"  # stands for the TIFF or NIfTI file, so that it can be renamed
PIECE_BYTES = 1 << 20

Checksums = dict[str, str]  # "size crc", by a file's path


def checksum_of(pieces: Any) -> str:
    size = crc = 0
    for piece in pieces:
        size, crc = size + len(piece), crc32(piece, crc)
    return f"{size} {crc:08x}"


def mismatches(expected: Checksums) -> Iterator[tuple[str, str]]:
    """Each path whose file is "missing" or "damaged", with that word."""
    for path, found in zip(expected, concurrently(_stored_checksum, expected), strict=True):
        if found != expected[path]:
            yield path, "damaged" if found else "missing"


def seal(output: Path, written: Checksums) -> None:
    """List all files, one a line. Those that were not `written` by blocks have just been made."""
    folder, sums = folder_of(output), {}
    found = {file.name: file.size for file in files_under(folder) if file.name != CHECKSUMS}
    for path, checksum in written.items():
        sums[name := path.removeprefix(str(folder))[1:].replace("\\", "/")] = checksum
        if found.pop(name, None) != int(checksum.split()[0]):
            raise Damaged(f"{path} is lost")
    for name in [*found, *[LABEL_FILE] * is_label_file(output)]:
        if name.endswith(UNFINISHED):
            remove(folder / name)
        else:
            sums[name] = _stored_checksum(_path(output, name))
    files = json.dumps(sums, indent=0, sort_keys=True)
    (folder / CHECKSUMS).write_text(f'{HEAD}, "version": {VERSION}, "files": {files}}}\n')


def listed(output: Path) -> Checksums:
    """By name in the result. It is empty if the list is missing or damaged."""
    try:
        stored = json.loads((folder_of(output) / CHECKSUMS).read_bytes())
        is_newer, files = stored["version"] > VERSION, dict(stored["files"])
    except FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError:
        return {}
    if is_newer:
        raise InputError(f"{output} needs a newer smapdask")
    is_sound = stored.get("format") == "smapdask-checksums" and not any(
        name.startswith("/") or ".." in name for name in files
    )
    return files if is_sound else {}


def faults(output: Path) -> Iterator[tuple[str, str]]:
    """The `mismatches` of a result."""
    if not (files := listed(output)):
        path = folder_of(output) / CHECKSUMS
        yield str(path), "damaged" if path.exists() else "missing"
    yield from mismatches({_path(output, name): files[name] for name in files})


def _path(output: Path, name: str) -> str:
    return str(output if name == LABEL_FILE else folder_of(output) / name)


def _stored_checksum(path: str) -> str:
    try:
        with place(path).open("rb") as file:
            return checksum_of(iter(lambda: file.read(PIECE_BYTES), b""))
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return ""
