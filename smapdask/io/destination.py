"""What an output may replace, and how a finished result takes its place.

One rule holds throughout: only files that a result's own list of checksums names are removed.
"""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import psutil

from smapdask.errors import InputError
from smapdask.io.checksums import LABEL_FILE, checksum_of, faults, listed
from smapdask.io.layout import CHECKSUMS, GROUP, SUMMARY, folder_of, is_label_file
from smapdask.io.places import (
    UNFINISHED,
    concurrently,
    files_under,
    holds,
    is_remote,
    remove,
    resolved,
)

FOLDER_VIEWS = (".DS_Store", "Thumbs.db")  # what a file manager leaves wherever it has looked
OTHER_FORMATS = (".gz", ".h5", ".hdf5", ".npy", ".npz", ".png", ".mrc", ".nrrd", ".mha", ".raw")
PUBLISHING = "publishing"


def partial_of(output: Path) -> Path:
    return output.with_name(output.name + UNFINISHED)


def check_destination(
    output: Path, inputs: Iterable[Path], overwrite: bool, scratch: Path | None = None
) -> None:
    """Refuse an output that cannot be put in place, or would destroy more than an old result."""
    target = resolved(output)
    if not target.name:
        raise InputError(f"the output {output} needs a name, such as NAME.ome.zarr")
    folder = folder_of(target)
    ours = target, folder, partial_of(target)
    for source in inputs:
        if holds(theirs := source.resolve(), target):
            raise InputError(f"the output {output} is the input {source}, or is inside it")
        if any(holds(own, theirs) for own in ours):
            raise InputError(f"the output {output} contains the input {source}")
    for what, path in (("the current folder", Path()), ("--scratch", scratch)):
        if path and any(holds(own, resolved(path)) for own in ours):
            raise InputError(f"the output {output} is replaced whole, so it cannot hold {what}")
    # Unlike `ismount`, the system's table knows of a folder that is bound from the same disk.
    if {str(target), str(folder)} & {disk.mountpoint for disk in psutil.disk_partitions(all=True)}:
        raise InputError(f"the output {output} is a mount point: name a new folder inside it")
    if target.suffix.lower() in OTHER_FORMATS and not is_label_file(target):
        raise InputError(f"cannot write {output}: name it *.ome.zarr, *.tif or *.nii.gz")
    _check_contents(output, target, overwrite)


def _check_contents(output: Path, target: Path, overwrite: bool) -> None:
    folder = folder_of(target)
    found = _names_in(folder) if folder.is_dir() else set()
    is_there = target.exists() if is_label_file(target) else bool(found)
    files = listed(target) if found else {}
    is_misshapen = folder.is_file() or (is_label_file(target) and target.is_dir())
    if is_misshapen or ((is_there or found) and not files):
        raise InputError(f"{output} exists and is not a smapdask result: choose another name")
    known = {CHECKSUMS, *files, *(str(up) for name in files for up in PurePosixPath(name).parents)}
    if added := sorted(found - known):
        raise InputError(f"will not replace {output}: {added[0]} was added to {folder.name}")
    if is_there and not (overwrite or _was_being_replaced(target)):
        raise InputError(f"{output} exists: pass --overwrite to replace it")


def _names_in(folder: Path) -> set[str]:
    if is_remote(folder):
        paths = [PurePosixPath(file.name) for file in files_under(folder)]
    else:
        paths = [PurePosixPath(*path.relative_to(folder).parts) for path in folder.rglob("*")]
    return {str(path) for path in paths if path.name not in FOLDER_VIEWS}


def _identity(result: Path) -> str:
    return checksum_of([repr(listed(result)).encode()])


def _was_being_replaced(target: Path) -> bool:
    """Whether it is, unchanged, the old or the new result of a run that stopped as it published."""
    note = partial_of(target) / PUBLISHING
    if not note.exists() or _identity(target) not in note.read_text().splitlines():
        return False
    return all(fault == "missing" for _, fault in faults(target))


def publish(built: Path, target: Path) -> None:
    """Put the result at `built` in the place of any earlier one. It can be repeated if stopped."""
    (partial_of(target) / PUBLISHING).write_text(f"{_identity(target)}\n{_identity(built)}\n")
    if is_remote(target):
        return _copy(built, target)
    # A file of labels goes first and comes last, so it is never there without its list.
    moves = {built: target, folder_of(built): folder_of(target)}
    for new, old in moves.items():
        if old.exists():
            remove(aside := new.with_name(f"{new.name}.replaced"))
            old.rename(aside)
    for new, old in reversed(moves.items()):
        new.rename(old)


def _copy(built: Any, target: Path) -> None:
    """Object stores cannot rename. A list outlasts its files; what marks them complete does not."""

    def at(result: Path, name: str) -> Any:
        return result if name == LABEL_FILE else folder_of(result) / name

    def stages(result: Path) -> list[list[str]]:
        files, marks = listed(result), (GROUP, ".zattrs", SUMMARY, LABEL_FILE)
        last = [[mark] for mark in marks if mark in files]
        return [[CHECKSUMS], [name for name in files if name not in marks], *last]

    def copy(name: str) -> None:
        built.fs.cp_file(at(built, name).path, at(target, name).path)

    for names in reversed(stages(target)):
        list(concurrently(built.fs.rm_file, (at(target, name).path for name in names)))
    for names in stages(built):
        list(concurrently(copy, names))
