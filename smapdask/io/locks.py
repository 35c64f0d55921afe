"""Keeps two runs from one output. A killed run's lock does not block the next."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from smapdask.io.places import is_remote, make_folder, remove, remove_if_empty

LOCK = "lock"
LEASES = "leases"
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
    with ExitStack() as stack:
        if is_remote(folder) or not _flock(folder / LOCK, stack):
            yield stack.enter_context(_lease(folder / LEASES))
        else:
            yield lambda: None


def _flock(path: Path, stack: ExitStack) -> bool:
    """Whether the system has such locks. It frees them at once when a run is killed."""
    try:
        import fcntl
    except ImportError:  # Windows
        return False
    with ExitStack() as opened:
        file = opened.enter_context(path.open("ab"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Taken from error
        except OSError:  # ENOSYS under Lustre's noflock, ENOLCK on NFS, 524 on Cray's DVS
            return False
        if not os.fstat(file.fileno()).st_nlink:  # its holder removed it as it ended
            raise Taken
        stack.push(opened.pop_all())
    return True


@contextmanager
def _lease(leases: Path) -> Iterator[Callable[[], None]]:
    """Each run keeps rewriting a file, and yields to any that does.

    It goes by their content, as nodes' clocks differ and NFS caches a file's times.
    """
    own = leases / uuid4().hex

    def others() -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for file in leases.iterdir():
            try:
                found |= {} if file.name == own.name else {file.name: file.read_bytes()}
            except FileNotFoundError:
                pass
            except OSError:  # S3 refuses a read that a rewrite overtakes
                found[file.name] = uuid4().bytes
        return found

    def beat() -> None:
        with suppress(OSError):
            if own.exists():
                own.write_text(uuid4().hex)

    def confirm() -> None:
        if not own.exists():
            raise Taken("this run stalled, and another took over its output")

    make_folder(leases)
    own.write_text("")
    try:
        with repeating(beat, BEAT_SECONDS):
            before = others()
            for _ in range(MISSED_BEATS if before else 0):
                time.sleep(BEAT_SECONDS)
                if others().items() - before.items():
                    raise Taken
            for name in before:
                remove(leases / name)
            yield confirm
    finally:
        remove(own)
        remove_if_empty(leases)
