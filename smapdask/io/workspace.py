"""The folder beside an output in which its result is built, and a stopped run's work waits."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from smapdask.errors import InputError
from smapdask.io.destination import PUBLISHING, partial_of
from smapdask.io.locks import LOCK, Taken, locked
from smapdask.io.places import is_remote, place, remove, write_whole

MARK = "INCOMPLETE"
ELSEWHERE = "scratch-folder"
WORTH_KEEPING_SECONDS = 60


@dataclass
class Workspace:
    """Everything is under the job's key, where late writes of another job cannot reach it.

    Attributes:
        output: What is being built, under the output's own name.
        confirm: Raises if another run has taken over.
    """

    output: Path
    scratch: Path
    checkpoint: Path
    confirm: Callable[[], None]
    is_resumed: bool

    def clear(self) -> None:
        for path in (self.checkpoint, self.scratch, self.output.parent):
            remove(path)
        self.is_resumed = False


@contextmanager
def building(output: Path, key: str | None, scratch: Path | None) -> Iterator[Workspace]:
    """Work under the same `key` is kept for this run, and if this one fails, for the next."""
    target, started = output.resolve(), time.monotonic()
    partial = partial_of(target)
    job = partial / f"job-{(key or uuid4().hex)[:24]}"
    own_name = f"smapdask-{hashlib.sha256(str(target).encode()).hexdigest()[:16]}"
    elsewhere = scratch and scratch.absolute() / own_name
    with _claimed(partial, output) as confirm:
        is_resumed = (job / "checkpoint").exists()
        if not is_resumed:
            _empty(partial, own_name)
        if elsewhere:
            write_whole(partial / ELSEWHERE, str(elsewhere).encode())
        arrays = elsewhere / job.name if elsewhere else job / "scratch"
        workspace = Workspace(
            job / "result" / target.name, arrays, job / "checkpoint", confirm, is_resumed
        )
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
                remove(partial)


def _empty(partial: Path, own_name: str) -> None:
    if (partial / ELSEWHERE).exists():
        earlier = place((partial / ELSEWHERE).read_text())
        if earlier.name == own_name:
            remove(earlier)
    for entry in list(partial.iterdir()):
        if entry.name not in (MARK, LOCK, PUBLISHING):
            remove(entry)


@contextmanager
def _claimed(partial: Path, output: Path) -> Iterator[Callable[[], None]]:
    with ExitStack() as stack:
        try:
            if not is_remote(partial):
                partial.mkdir(parents=True, exist_ok=True)
            names = {entry.name for entry in partial.iterdir()} if partial.exists() else set()
            # Without the mark it may hold a chunk whose write outlived an interrupted run.
            if MARK not in names and not all(name.startswith(("job-", LOCK)) for name in names):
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
