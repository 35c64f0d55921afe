"""Local paths and `s3://` URLs behind pathlib's interface, and whether their files changed."""

import atexit
import errno
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, NamedTuple, cast
from uuid import uuid4

from smapdask.errors import InputError

URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
REQUESTS = 16  # at once, to an object store
BATCH = 4096
UNFINISHED = ".partial"  # Zarr too writes each file under such a name first


def place(name: str | PathLike[str]) -> Path:
    """For a URL it is a `UPath`, which `open`, `os` and `shutil` cannot take."""
    text = str(name) if is_remote(name) else os.fspath(name)
    if not URL.match(text):
        return Path(text).expanduser()
    try:
        from upath import UPath

        remote = UPath(text, use_listings_cache=False)  # workers write behind a cache's back
        _ = remote.fs
    except ImportError as error:
        raise InputError(f"{text} needs the s3 extra: pip install '.[s3]' in a clone") from error
    except ValueError as error:
        raise InputError(f"cannot use {text}: {error}") from error
    return cast(Path, remote)


def is_remote(path: object) -> bool:
    return bool(getattr(path, "protocol", ""))


def resolved(path: Path) -> Path:
    """Without links. It need not exist."""
    if is_remote(path):
        return path.resolve()
    try:
        return Path(os.path.realpath(path, strict=True))
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"{path} is a loop of symbolic links") from error
        return Path(os.path.realpath(path))


def concurrently(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map`, for calls that wait on storage."""
    with ThreadPoolExecutor(REQUESTS) as pool:
        yield from pool.map(function, items, buffersize=BATCH)


class Stored(NamedTuple):
    """One file. `version` changes whenever it is written."""

    name: str
    size: int
    modified: float
    version: str


def files_under(path: Path) -> Iterator[Stored]:
    """The file itself, or all files in a folder at any depth, by name relative to it."""
    if is_remote(path):
        remote: Any = path
        # A file is asked for by name: a web server or a public bucket may list nothing.
        alone = path.is_file() and {remote.path: remote.fs.info(remote.path)}
        for name, facts in sorted((alone or remote.fs.find(remote.path, detail=True)).items()):
            modified = facts["LastModified"].timestamp() if "LastModified" in facts else 0.0
            inside = name.removeprefix(remote.path).lstrip("/")
            yield Stored(inside, facts["size"], modified, f"{facts.get('ETag')} {modified}")
        return
    names = [""]
    if path.is_dir():
        walk = os.walk(path, followlinks=True)
        names = [os.path.relpath(f"{top}/{file}", path) for top, _, files in walk for file in files]
    for name in sorted(names):
        status = os.stat(os.path.join(path, name) if name else path)
        # Copying tools restore the time of modification, but cannot set that of the change.
        version = f"{status.st_mtime_ns} {status.st_ctime_ns}"
        yield Stored(name.replace(os.sep, "/"), status.st_size, status.st_mtime, version)


def stamp(paths: Iterable[Path]) -> str:
    """A digest that changes when any file under `paths` does."""
    digest = hashlib.sha256()
    for path in paths:
        for file in files_under(path):
            digest.update(repr((path.name, file.name, file.size, file.version)).encode())
    return digest.hexdigest()


def make_folder(path: Path) -> None:
    if not is_remote(path):  # where it would make a bucket
        path.mkdir(parents=True, exist_ok=True)


def write_whole(path: Path, *pieces: Any) -> None:
    """A reader, or a run that was killed meanwhile, finds the old file or the new one."""
    if is_remote(path):
        path.write_bytes(b"".join(pieces))
        return
    make_folder(path.parent)
    with (unfinished := path.with_name(path.name + UNFINISHED)).open("wb") as file:
        file.writelines(pieces)
    unfinished.replace(path)


def remove(path: Path) -> None:
    """A file or a folder, if it is there."""
    remote: Any = path
    if is_remote(path):  # `rm` would take brackets for a pattern
        list(concurrently(remote.fs.rm_file, remote.fs.find(remote.path)))
    elif path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_if_empty(folder: Path) -> None:
    if not is_remote(folder):  # where a folder is no more than its files
        with suppress(OSError):
            folder.rmdir()


def holds(outer: PurePath, inner: PurePath) -> bool:
    """Whether `inner` is `outer` or lies in it. Both are resolved, and either may be remote."""
    return f"{inner.as_posix()}/".startswith(f"{outer.as_posix()}/")


def temporary_folder(parent: Path) -> Path:
    """It lasts until Python exits."""
    folder = parent.absolute() / f"smapdask-{uuid4().hex}"
    if not is_remote(folder):
        folder.mkdir(0o700, parents=True)
    atexit.register(remove, folder)
    return folder
