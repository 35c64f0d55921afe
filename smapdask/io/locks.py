"""Keeps two runs from one output. A killed run's lock does not block the next."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from smapdask.io.places import Stored, files_under, is_remote, remove

LOCK = "lock"
BEAT_SECONDS = 2
MISSED_BEATS = 5


class Taken(OSError):
    """Another run has the lock."""


@contextmanager
def repeating(function: Callable[[], object], seconds: float) -> Iterator[None]:
    """Call it again and again, from another thread."""

    def repeat() -> None:
        while not ended.wait(seconds):
            function()

    ended, thread = threading.Event(), threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextmanager
def locked(folder: Path) -> Iterator[Callable[[], None]]:
    """Yield a function that raises if the lock has been lost."""
    if is_remote(folder):
        with _lease(folder / LOCK) as confirm:
            yield confirm
        return
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, blocking=False)  # the system frees it when a run is killed
    try:
        lock.acquire()
    except Timeout as error:
        raise Taken from error
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _lease(leases: Path) -> Iterator[Callable[[], None]]:
    """Object stores have no locks. Each run keeps rewriting a file, and yields to any that does."""
    own = leases / uuid4().hex

    def others() -> set[Stored]:
        return {file for file in files_under(leases) if file.name != own.name}

    def beat() -> None:
        with suppress(OSError):
            if own.exists():
                own.write_text(uuid4().hex)

    def confirm() -> None:
        if not own.exists():
            raise Taken("this run stalled, and another took over its output")

    own.write_text("")
    try:
        with repeating(beat, BEAT_SECONDS):
            before = others()
            for _ in range(MISSED_BEATS if before else 0):
                time.sleep(BEAT_SECONDS)
                if others() - before:
                    raise Taken
            for file in before:
                remove(leases / file.name)
            yield confirm
    finally:
        remove(own)
