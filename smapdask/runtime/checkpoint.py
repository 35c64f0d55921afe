"""What a stopped run had finished.

A job is a fixed sequence of steps. To resume, it is run again from the top: each finished step
gives back its stored answer at once, and a pass skips the blocks that it has written.
"""

import dataclasses
import io
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from smapdask.errors import LostWork
from smapdask.geometry import Triple
from smapdask.io.places import write_whole
from smapdask.runtime.grid import Grid

Value = TypeVar("Value")

CHECKPOINT_VERSION = 1
SAVE_SECONDS = 0.5
MOST_SAVING_SHARE = 0.01  # of the time, on slow storage
_PLAIN = {"ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer", "Counter"}


class Tally:
    """The blocks of a pass that are written, and the sum of their summaries."""

    def __init__(self, done: np.ndarray, total: Any, save: Callable[[Any], None]) -> None:
        self.done, self.total = done, total
        self._save, self._lock = save, threading.Lock()
        self._due, self._is_saved = time.monotonic() + SAVE_SECONDS, True

    def add(self, blocks: Sequence[Triple], summary: Any) -> None:
        with self._lock:
            self.total = added(self.total, summary)
            self.done[*np.transpose(blocks)] = True
            self._is_saved = False
        if time.monotonic() > self._due:
            self.save()

    def save(self) -> None:
        with self._lock:
            started = time.monotonic()
            if not self._is_saved:
                self._save((self.done, self.total))
            pause = max(SAVE_SECONDS, (time.monotonic() - started) / MOST_SAVING_SHARE)
            self._due, self._is_saved = time.monotonic() + pause, True


def added(total: Any, summary: Any) -> Any:
    if total is None:
        return summary
    total += summary
    return total


class Checkpoint:
    """Without a `folder` it remembers nothing."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.steps = folder, 0

    def next_name(self) -> str:
        """The same on each run of a job."""
        self.steps += 1
        return str(self.steps)

    def remembered(self, compute: Callable[[], Value]) -> Value:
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
        earlier, (done, total) = self._load(name) or (grid, (np.zeros(grid.counts, bool), None))
        if earlier != grid:
            raise LostWork("the stopped run had other blocks")
        tally = Tally(done, total, lambda state: self._save(name, (grid, state)))
        try:
            yield tally
        except BaseException:
            with suppress(OSError):  # the disk may be what failed
                tally.save()
            raise
        tally.save()

    def _save(self, name: str, value: Any) -> None:
        if self.folder:
            write_whole(self.folder / name, pickle.dumps(value, 5))

    def _load(self, name: str) -> Any:
        if self.folder is None:
            return None
        try:
            stored = (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None
        try:
            return _RecordsOnly(io.BytesIO(stored)).load()
        except Exception as error:
            raise LostWork(f"step {name} of the checkpoint is damaged") from error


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
        raise pickle.UnpicklingError(f"{module}.{name} is not a record")
