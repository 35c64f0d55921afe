"""Tells a scan that is still being written from one that is whole."""

import glob
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

from smapdask.batch.scans import Item, State
from smapdask.io.places import files_under, is_remote, stamp

MOST_WATCH_SECONDS = 10
RECENT_SECONDS = 600
RHYTHM_FILES = 9
MISSED_BEATS = 3
HEADER_SUFFIXES = (".mhd", ".nhdr", ".hdr", ".vgi")
GROWING = "it is still being written"


def snapshot(item: Item) -> str | None:
    """It changes with any of the item's files. None if one is missing."""
    try:
        return stamp(_watched(item))
    except OSError:
        return None


def hold_back_unsettled(items: Sequence[Item], settle: float) -> dict[Item, str | None]:
    """Mark those that are still being written as waiting. Return how each of the others looks.

    They are watched whatever their age, as a file server's clock may be wrong.
    """
    before = {item: snapshot(item) for item in items}
    if not (items and settle):
        return before
    time.sleep(settle if settle <= MOST_WATCH_SECONDS else 1)  # a longer wait goes by age
    being_written = _open_for_writing()
    for item in items:
        try:
            reason = (
                GROWING if snapshot(item) != before[item] else _sign(item, settle, being_written)
            )
        except OSError:
            continue  # opening it will name the cause
        if reason:
            item.mark(State.WAITING, reason)
    return before


def _watched(item: Item) -> list[Path]:
    paths = list(item.inputs.values())
    for header in [path for path in paths if path.suffix.lower() in HEADER_SUFFIXES]:
        paths += sorted(header.parent.glob(f"{glob.escape(header.stem)}.*"))
    return paths


def _sign(item: Item, settle: float, being_written: dict[Path, str]) -> str | None:
    """A sign that the writer has only paused."""
    for path in _watched(item):
        arrivals = sorted(_arrivals(path))
        if not arrivals:
            is_new = not is_remote(path) and time.time() - path.stat().st_mtime < RECENT_SECONDS
            return "its folder is still empty" if is_new else None
        age = time.time() - arrivals[-1]
        if settle > MOST_WATCH_SECONDS and age < settle:
            return f"it changed {max(age, 0):.0f} s ago, and settle is {settle:g} s"
        beat = np.median(np.diff(arrivals[-RHYTHM_FILES:])) if len(arrivals) > 2 else 0
        if 0 <= age < min(MISSED_BEATS * beat, 6 * RECENT_SECONDS):
            return f"it gains a file every {beat:.0f} s, and the last came {age:.0f} s ago"
        if age < RECENT_SECONDS and not is_remote(path):
            real = path.resolve()
            for file, program in being_written.items():
                if file.is_relative_to(real):
                    return f"{program} has it open for writing"
    return None


def _arrivals(path: Path) -> list[float]:
    """When each file was last written here, whatever time a copying tool gave it."""
    files = files_under(path)
    if is_remote(path):
        return [file.modified for file in files]
    # On Windows `st_ctime` is when it was made. A time of modification far ahead is a tool's.
    times, latest = (os.stat(path / file.name) for file in files), time.time() + RECENT_SECONDS
    return [max(own.st_ctime, own.st_mtime * (own.st_mtime < latest)) for own in times]


def _open_for_writing() -> dict[Path, str]:
    """By programs on this machine that this user may look at. Only Linux tells the mode."""
    return {
        Path(file.path): process.info["name"]
        for process in psutil.process_iter(["name", "open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r"
    }
