"""The folder beside an output in which its result is built, and a stopped run's work waits."""

import hashlib
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from smapdask.errors import InputError
from smapdask.io.destination import PUBLISHING, partial_of
from smapdask.io.locks import LEASES, LOCK, Taken, locked
from smapdask.io.places import make_folder, place, remove, remove_if_empty, resolved, write_whole

MARK = "INCOMPLETE"
ELSEWHERE = "scratch-folder"
JOB = re.compile(r"job-[0-9a-f-]{24,}")
WORTH_KEEPING_SECONDS = 60


@dataclass
class Workspace:
    """One job's folders. They are under its key, where late writes of another cannot reach them.

    Attributes:
        output: What is being built, under the output's own name.
        confirm: Raises if another run has taken over.
    """

    output: Path
    scratch: Path
    checkpoint: Path
    confirm: Callable[[], None]

    def clear(self) -> None:
        for path in (self.checkpoint, self.scratch, self.output.parent):
            remove(path)


@contextmanager
def building(
    output: Path, build: str, key: str | None, scratch: Path | None, note: Callable[[str], None]
) -> Iterator[Workspace]:
    """Work of the same `build` and `key` is kept for this run, and if it fails, for the next."""
    target, started = resolved(output), time.monotonic()
    partial, prefix = partial_of(target), f"job-{_digest(build)}-"
    job, own_name = partial / f"{prefix}{_digest(key or uuid4())}", f"smapdask-{_digest(target)}"
    elsewhere = scratch and scratch.absolute() / own_name
    with _claimed(partial, output) as confirm:
        if is_resumed := (job / "checkpoint").exists():
            note("Resuming the run that was stopped.")
        else:
            if any(not each.name.startswith(prefix) for each in _jobs(partial)):
                note("Starting again: the stopped run was of another build of smapdask.")
            _empty(partial, own_name)
        if elsewhere:
            write_whole(partial / ELSEWHERE, str(elsewhere).encode())
        arrays = elsewhere / job.name if elsewhere else job / "scratch"
        workspace = Workspace(job / "result" / target.name, arrays, job / "checkpoint", confirm)
        is_kept = False
        try:
            yield workspace
        except BaseException as error:
            is_quick = not is_resumed and time.monotonic() - started < WORTH_KEEPING_SECONDS
            is_kept = bool(key) and not (isinstance(error, InputError) and is_quick)
            raise
        finally:
            if not is_kept:
                remove(workspace.checkpoint)
                _empty(partial, own_name)
                for name in (PUBLISHING, ELSEWHERE, MARK, LOCK):
                    remove(partial / name)


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode(errors="backslashreplace")).hexdigest()[:16]


def _jobs(partial: Path) -> list[Path]:
    return [entry for entry in partial.iterdir() if JOB.fullmatch(entry.name)]


def _empty(partial: Path, own_name: str) -> None:
    if (partial / ELSEWHERE).exists():
        earlier = place((partial / ELSEWHERE).read_text())
        if earlier.name == own_name:
            remove(earlier)
    for job in _jobs(partial):
        remove(job)


@contextmanager
def _claimed(partial: Path, output: Path) -> Iterator[Callable[[], None]]:
    with ExitStack() as stack:
        try:
            make_folder(partial)
            stack.callback(remove_if_empty, partial)
            names = {entry.name for entry in partial.iterdir()} if partial.exists() else set()
            # Without the mark it may hold a chunk whose write outlived an interrupted run.
            if MARK not in names and not all(map(JOB.fullmatch, names - {LOCK, LEASES})):
                raise InputError(f"{partial} is in the way, and smapdask did not make it")
            (partial / MARK).write_text(
                "smapdask is writing this folder, or was stopped. The same command resumes.\n"
            )
            confirm = stack.enter_context(locked(partial))
        except Taken as error:
            raise InputError(f"another run is writing {output}") from error
        except OSError as error:
            raise InputError(f"cannot write {output}: {error.strerror or error}") from error
        yield confirm
