"""Progress on standard error; plain text on standard output."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from smapdask.runtime.progress import Progress

LOG_SECONDS = 30


def console(stderr: bool = False) -> Console:
    # File names are text, never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


class Bars(Progress):
    """Bars on a terminal. In a log file, a line a step, and now and then during a long one."""

    def __init__(self, live: bars.Progress) -> None:
        self.live = live

    def note(self, message: str) -> None:
        self.live.console.print(message)

    @contextmanager
    def step(self, description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        task = self.live.add_task(description, total=total)
        started = logged = time.monotonic()
        done = 0

        def advance() -> None:
            nonlocal done, logged
            done += 1
            self.live.advance(task)
            if self.live.disable and time.monotonic() - logged > LOG_SECONDS:
                self.note(f"{description}: {done} of {total} blocks")
                logged = time.monotonic()

        try:
            yield advance
        finally:
            self.live.remove_task(task)
        if (seconds := time.monotonic() - started) >= 1:
            self.note(f"{description}: {seconds:.1f} s")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    errors = console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    live = bars.Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal)
    if live.disable:
        yield Bars(live)
    else:
        with live:
            yield Bars(live)


def numbers(values: Iterable[float], separator: str = ", ") -> str:
    return separator.join(f"{value:.5g}" for value in values)
