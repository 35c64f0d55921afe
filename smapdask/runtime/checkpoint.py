"""What a stopped run had finished.

A job is a fixed sequence of steps. To resume, it is run again from the top: each finished step
gives back its stored answer at once, and a pass skips the blocks that it has written. To mend, each
pass also makes again those blocks whose files are not as it wrote them.
"""

import dataclasses
import io
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from smapdask.errors import Damaged, LostWork
from smapdask.io.checksums import Checksums, checksum_of, mismatches
from smapdask.io.places import write_whole
from smapdask.runtime.blocks import Done
from smapdask.runtime.grid import Grid

SAVE_SECONDS = 0.5
MOST_SAVING_SHARE = 0.01  # of the time, on slow storage
_PLAIN = {"ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer", "Counter"}


class Tally:
    """The finished blocks of a pass, which it saves now and then."""

    def __init__(self, done: Done, save: Callable[[], None]) -> None:
        self.done, self._save, self._lock = done, save, threading.Lock()
        self._due, self._is_saved = time.monotonic() + SAVE_SECONDS, True

    def add(self, blocks: Done) -> None:
        with self._lock:
            self.done.add(blocks)
            self._is_saved = False
        if time.monotonic() > self._due:
            self.save()

    def save(self) -> None:
        with self._lock:
            started = time.monotonic()
            if not self._is_saved:
                self._save()
            pause = max(SAVE_SECONDS, (time.monotonic() - started) / MOST_SAVING_SHARE)
            self._due, self._is_saved = time.monotonic() + pause, True


@dataclasses.dataclass
class Checkpoint:
    """The stored answers of a job's steps. Without a `folder` it remembers nothing.

    Attributes:
        result: How the paths begin whose checksums are gathered in `written`.
        inherited: Those of them that an earlier attempt wrote, until they are confirmed.
    """

    folder: Path | None = None
    result: Path | None = None
    is_mending: bool = False
    steps: int = 0
    written: Checksums = dataclasses.field(default_factory=dict)
    inherited: set[str] = dataclasses.field(default_factory=set)

    def next_name(self) -> str:
        """The same on each run of a job."""
        self.steps += 1
        return str(self.steps)

    def remembered[Value](self, compute: Callable[[], Value]) -> Value:
        name = self.next_name()
        stored = self._load(name)
        if stored is None:
            value = compute()
            self._save(name, stored := (value, self.steps))
        value, self.steps = stored
        return value

    @contextmanager
    def tally(self, grid: Grid) -> Iterator[Tally]:
        name = self.next_name()
        earlier, done = self._load(name) or (grid, Done())
        if earlier != grid:
            raise LostWork("the stopped run had other blocks")
        tally, inherited = Tally(done, lambda: self._save(name, (grid, done))), self._kept(done)
        try:
            yield tally
        except BaseException:
            with suppress(OSError):  # the disk may be what failed
                tally.save()
            raise
        tally.save()
        self.written |= self._kept(done)
        self.inherited |= set() if self.is_mending else inherited.keys()

    def confirm(self) -> None:
        """Check what a stopped run left of the result, before it is read or published."""
        for path, fault in mismatches({path: self.written[path] for path in self.inherited}):
            raise Damaged(f"{path} is {fault}")
        self.inherited = set()

    def _kept(self, done: Done) -> Checksums:
        files, start = done.files.values() if self.result else (), str(self.result)
        return {path: each[path] for each in files for path in each if path.startswith(start)}

    def _save(self, name: str, value: Any) -> None:
        if self.folder:
            content = pickle.dumps(value, 5)
            write_whole(self.folder / name, f"{checksum_of([content])}\n".encode(), content)

    def _load(self, name: str) -> Any:
        if self.folder is None:
            return None
        try:
            checksum, _, content = (self.folder / name).read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        if checksum == checksum_of([content]).encode():
            return _RecordsOnly(io.BytesIO(content)).load()
        if not self.is_mending:
            raise Damaged(f"step {name} of the checkpoint is damaged")


class _RecordsOnly(pickle.Unpickler):
    """A checkpoint on shared storage must not be a way to run code."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package in ("numpy", "collections") and name in _PLAIN:
            return super().find_class(module, name)
        if package == "smapdask" and "." not in name and "__" not in module:
            found = super().find_class(module, name)
            if dataclasses.is_dataclass(found) or hasattr(found, "_fields"):
                return found
        raise LostWork(f"the checkpoint holds {module}.{name}, which is not a record")
