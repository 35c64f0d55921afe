"""What an output may replace, and how a finished result takes its place."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from smapdask.errors import InputError
from smapdask.io.checksums import is_sealed
from smapdask.io.layout import (
    CHECKSUMS,
    DOCUMENTS,
    GROUP,
    PROBABILITIES,
    SUMMARY,
    folder_of,
    is_label_file,
)
from smapdask.io.ome_labels import is_result
from smapdask.io.places import REQUESTS, UNFINISHED, files_under, is_remote, remove

RESULT_FILES = {GROUP, *DOCUMENTS, CHECKSUMS, PROBABILITIES, ".DS_Store", "Thumbs.db"}
OTHER_FORMATS = (".gz", ".h5", ".hdf5", ".npy", ".npz", ".png", ".mrc", ".nrrd", ".mha", ".raw")
PUBLISHING = "publishing"


def partial_of(output: Path) -> Path:
    return output.with_name(output.name + UNFINISHED)


def check_destination(output: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse an output that would destroy anything but an earlier result."""
    target = output.resolve()
    if not target.name:
        raise InputError(f"the output {output} needs a name, such as NAME.ome.zarr")
    ours = [f"{path}/" for path in (target, folder_of(target), partial_of(target))]
    for source in inputs:
        if ours[0].startswith(theirs := f"{source.resolve()}/"):
            raise InputError(f"the output {output} is the input {source}, or is inside it")
        if theirs.startswith(tuple(ours)):
            raise InputError(f"the output {output} contains the input {source}")
    if target.suffix.lower() in OTHER_FORMATS and not is_label_file(target):
        raise InputError(f"cannot write {output}: name it *.ome.zarr, *.tif or *.nii.gz")
    if (partial_of(target) / PUBLISHING).exists():
        return  # what is there is this job's own, half in place
    folder = folder_of(target)
    names = {entry.name for entry in folder.iterdir()} if folder.is_dir() else set()
    is_there = target.exists() if is_label_file(target) else bool(names)
    is_ours = bool(names) and (is_sealed(folder) or is_result(folder))
    if folder.is_file() or (is_label_file(target) and target.is_dir()):
        is_there, is_ours = True, False
    if (is_there or names) and not is_ours:
        raise InputError(f"{output} exists and is not a smapdask result: choose another name")
    if is_there and not overwrite:
        raise InputError(f"{output} exists: pass --overwrite to replace it")
    for name in sorted(names):
        if not (name.isdigit() or name in RESULT_FILES):
            raise InputError(f"will not replace {output}: {name} was added to {folder.name}")


def publish(built: Path, target: Path) -> None:
    """Put the result at `built` in the place of any earlier one. It can be repeated if stopped."""
    (partial_of(target) / PUBLISHING).write_text("")
    # A file comes after its folder, so it is never there without it.
    for new, old in {folder_of(built): folder_of(target), built: target}.items():
        if is_remote(target):
            _copy(new, old)
        elif new.exists():
            if old.is_dir():
                old.rename(new.with_name(f"{new.name}.replaced"))
            new.replace(old)


def _copy(new: Any, old: Any) -> None:
    """Object stores cannot rename. What marks a result as complete goes first, and comes last."""
    marks = GROUP, SUMMARY, CHECKSUMS
    names = [file.name for file in files_under(new)]
    for path in (*(old / mark for mark in marks if mark in names), old):
        remove(path)

    def copy(name: str) -> None:
        source, copied = (f"{path.path}/{name}".rstrip("/") for path in (new, old))
        new.fs.cp_file(source, copied)

    with ThreadPoolExecutor(REQUESTS) as pool:
        list(pool.map(copy, (name for name in names if name not in marks)))
    for mark in marks:
        if mark in names:
            copy(mark)
