"""Bytes of local and remote files, and the files that headers name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from os.path import normpath
from pathlib import Path
from typing import Any

from smapdask.errors import InputError, reading
from smapdask.io.places import is_remote
from smapdask.volume import Volume

REMOTE_READ_AHEAD = 64 << 10  # the default is tens of megabytes for each small read
READ_AHEAD = 8 << 10  # Python's own would double a read of a few rows
MOST_HEADER_BYTES = 4 << 20
MOST_CODEC_RATIO = 50_000  # past what any codec makes of a blank plane
MOST_LISTED = 12
NUMBER = re.compile(r"([0-9]+)")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """Whatever goes wrong while it is open is reported under its name."""
    ahead: dict[str, Any] = (
        {"block_size": REMOTE_READ_AHEAD} if is_remote(path) else {"buffering": READ_AHEAD}
    )
    with reading(path), path.open("rb", **ahead) as file:
        yield file


def named_file(header: Path, name: str) -> Path:
    """Only a regular file: a device or a pipe could be endless."""
    path = header.parent / name.replace("\\", "/")
    if not path.is_file():
        fault = "is not a regular file" if path.exists() else "is missing"
        raise InputError(f"{header} refers to {path}, which {fault}")
    return path


def beside(path: Path, names: Iterable[str]) -> Path | None:
    """The first of the files that is in the same folder. Windows ignores the case of names."""
    listed = None
    for name in names:
        if (exact := path.parent / name).is_file():
            return exact
        listed = listed or {each.name.lower(): each for each in sorted(path.parent.iterdir())}
        if (other := listed.get(name.lower())) and other.is_file():
            return other
    return None


def in_numeric_order(name: str) -> list[str | int]:
    """A key by which s2 comes before s10."""
    return [int(part) if at % 2 else part for at, part in enumerate(NUMBER.split(name.lower()))]


def with_sources(volume: Volume, header: Path, others: Iterable[Path]) -> Volume:
    """It says so if a header leads out of its own folder."""
    sources = (header, *others)
    folder = Path(normpath(str(header.parent)))
    far = [path for path in sources if not Path(normpath(str(path))).is_relative_to(folder)]
    notes = [f"{header.name} takes its voxels from {path}." for path in far[:1]]
    return replace(volume, sources=sources, notes=(*volume.notes, *notes))


def choose_from(path: Path, members: list[str], wanted: str | None = None) -> InputError:
    more = f" and {len(members) - MOST_LISTED} more" if len(members) > MOST_LISTED else ""
    listed = ", ".join(members[:MOST_LISTED]) + more
    if not members:
        return InputError(f"{path} holds no image")
    fault = f"has no image {wanted!r}" if wanted else f"holds {len(members)} images"
    return InputError(f"{path} {fault}: choose with --dataset from {listed}")
