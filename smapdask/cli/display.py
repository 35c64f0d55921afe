"""Progress on standard error, and tables on standard output."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box, filesize
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from smapdask.runtime.progress import Progress

if TYPE_CHECKING:
    from smapdask.result import Result

LOG_SECONDS = 30
FINDINGS = {
    "non_finite_voxels": "  NaN or infinite: {:,}",
    "padding_voxels": "  padding of one exact value: {:,}",
    "cylinder": "  outside a cylinder of radius {0[radius]:.1f} voxels",
    "saturated_voxels": "Saturated: {:,} voxels",
    "hot_voxels": "Hot pixels, replaced by their neighbours' median: {:,}",
    "drift": "Drift from slice to slice, corrected: {:.1%} of the grey range",
    "shading": "Shading, corrected: {:.1%} of the grey range",
}


def _console(stderr: bool = False) -> Console:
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
    console = _console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    live = bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    if live.disable:
        yield Bars(live)
    else:
        with live:
            yield Bars(live)


def print_classes(result: "Result") -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in ("Class", "Fraction", "Voxels", "Mean", "Spread"):
        table.add_column(heading, justify="right", overflow="fold")
    columns = result.fractions, result.counts[1:], result.means, result.spreads
    for index, (fraction, voxels, mean, spread) in enumerate(zip(*columns, strict=True)):
        name = f"{index + 1} {result.names[index]}" if result.model.names else str(index + 1)
        table.add_row(name, f"{fraction:.3%}", f"{voxels:,}", _numbers(mean), _numbers(spread))
    _console().print(table)
    if result.counts[0]:
        print(f"Left out, with label 0: {result.counts[0]:,} voxels")
    for key, line in FINDINGS.items():
        if result.findings.get(key):
            print(line.format(result.findings[key]))
    if result.unfit >= 0.0005:
        print(f"Voxels that fit no class: {result.unfit:.2%}")
    print(f"Written to {result.path}")


def print_facts(facts: dict[str, Any]) -> None:
    spacing = facts["spacing"] and f"{_numbers(facts['spacing'], ' x ')} {facts['unit'] or ''}"
    print(f"Shape (z, y, x)  {' x '.join(map(str, facts['shape']))}")
    print(f"Channels         {facts['channels']}")
    print(f"Type             {facts['dtype']}")
    print(f"Voxel size       {spacing or 'unknown'}")
    print(f"Uncompressed     {filesize.decimal(facts['bytes'])}")


def _numbers(values: Iterable[float], separator: str = ", ") -> str:
    return separator.join(f"{value:.5g}" for value in values)
