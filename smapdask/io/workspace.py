"""Builds a result beside its destination, and publishes it by renaming."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from smapdask.errors import InputError
from smapdask.io.layout import DOCUMENTS, GROUP, PROBABILITIES
from smapdask.io.ome_labels import is_result

MARK = "INCOMPLETE"
RESULT_FILES = {GROUP, *DOCUMENTS, PROBABILITIES, ".DS_Store", "Thumbs.db"}
OTHER_FORMATS = (".tif", ".tiff", ".nii", ".gz", ".h5", ".hdf5", ".npy", ".npz", ".png", ".mrc")


@dataclass(frozen=True)
class Workspace:
    result: Path
    scratch: Path


def check_destination(output: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse an output that would destroy anything but an earlier result."""
    target = output.resolve()
    for source in inputs:
        if target.is_relative_to(source.resolve()):
            raise InputError(f"the output {output} is the input {source}, or is inside it")
        if any(source.resolve().is_relative_to(ours) for ours in (target, _partial(target))):
            raise InputError(f"the output {output} contains the input {source}")
    if target.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"cannot write {output}: the output is an OME-Zarr folder, NAME.ome.zarr")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not is_result(target):
        raise InputError(f"{output} exists and is not a smapdask result: choose another name")
    if not overwrite:
        raise InputError(f"{output} exists: pass --overwrite to replace it")
    for entry in target.iterdir():
        if not (entry.name.isdigit() or entry.name in RESULT_FILES):
            raise InputError(f"will not replace {output}: {entry.name} was added to it")


@contextmanager
def building(output: Path, overwrite: bool) -> Iterator[Workspace]:
    """An earlier result stays in place until the new one is complete."""
    target = output.resolve()
    partial = _partial(target)
    with _claimed(partial, output):
        workspace = Workspace(partial / "result", partial / "scratch")
        try:
            for leftover in partial.iterdir():
                if leftover.is_dir():
                    shutil.rmtree(leftover)
            workspace.result.mkdir()
            yield workspace
            check_destination(output, (), overwrite)  # hours may have passed
            if target.exists():
                target.rename(partial / "replaced")
            workspace.result.rename(target)
        finally:
            if (partial / "replaced").exists() and not target.exists():
                (partial / "replaced").rename(target)
            shutil.rmtree(partial, ignore_errors=True)


def _partial(target: Path) -> Path:
    return target.parent / f"{target.name}.partial"


@contextmanager
def _claimed(partial: Path, output: Path) -> Iterator[None]:
    """The system frees the lock when a run is killed, so it never blocks the next one."""
    lock = FileLock(partial / "lock", blocking=False)
    try:
        partial.mkdir(parents=True, exist_ok=True)
        # Without the mark it may hold a chunk whose write outlived an interrupted run.
        entries = {entry.name for entry in partial.iterdir()}
        if MARK not in entries and entries - {"result", "scratch"}:
            raise InputError(f"{partial} is in the way, and smapdask did not make it")
        (partial / MARK).write_text(
            "smapdask is writing this folder, or was stopped while it was.\n"
        )
        lock.acquire()
    except Timeout as error:
        raise InputError(f"another run is writing {output}") from error
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
