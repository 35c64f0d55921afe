"""A folder of numbered TIFF slices."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.io.formats import TIFF_SUFFIXES
from smapdask.io.planes import PlaneStack, spread
from smapdask.io.tiff_pages import Appearance, check_stored, open_tiff, stored_rows
from smapdask.volume import Volume

NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class SliceFolder(PlaneStack):
    appearance: Appearance
    names: tuple[str, ...]
    layout: str

    def planes(self, indices: range, rows: slice) -> Iterator[np.ndarray]:
        for z in indices:
            with open_tiff(self.filename / self.names[z]) as tiff:
                yield self.appearance.shown(stored_rows(_only_page(tiff, self.layout), rows))


def open_path(folder: Path, channel_axis: int | None) -> Volume:
    names = _slice_names(folder)
    with ExitStack() as files:
        tiffs = [files.enter_context(open_tiff(folder / names[i])) for i in spread(len(names))]
        # The middle slice sets the norm, so that an odd first file is the one that is named.
        key = tiffs[len(tiffs) // 2].pages.first
        layout = _layout(key)
        appearance = Appearance.of([_only_page(tiff, layout) for tiff in tiffs])
        shape = appearance.channels, len(names), key.imagelength, key.imagewidth
        banded = key.is_final and key.shaped[0] == 1
    return Volume(
        SliceFolder(folder, shape, appearance.dtype, banded, appearance, names, layout), "czyx"
    )


def _layout(page: Any) -> str:
    return f"{' x '.join(map(str, page.shape))} {page.dtype} {page.photometric.name.lower()}"


def _only_page(tiff: Any, layout: str) -> Any:
    path, page = tiff.filehandle.path, tiff.pages.first
    stacked = (tiff.imagej_metadata or {}).get("images", 1) > 1
    if stacked or any(not other.is_reduced for other in tiff.pages[1:2]):
        raise InputError(f"{path} is a stack, not a slice: give the path of one file")
    if _layout(page) != layout:
        raise InputError(f"{path} is {_layout(page)}, but the other slices are {layout}")
    check_stored(page)
    return page


def _slice_names(folder: Path) -> tuple[str, ...]:
    """The numbered series in numeric order. Logs, hidden files and lone previews are left out."""
    series = defaultdict(list)
    for path in folder.iterdir():
        if path.suffix.lower() in TIFF_SUFFIXES and not path.name.startswith("."):
            series[NUMBER.sub("#", path.stem.lower())].append(path.name)
    if not series:
        raise InputError(f"{folder} holds no TIFF slices, and is not a Zarr folder")
    longest, *others = sorted(series.values(), key=len, reverse=True)
    if others and len(others[0]) >= min(len(longest), 2):
        raise InputError(
            f"{folder} holds more than one series of slices ({min(longest)}, {min(others[0])}): "
            "put each in its own folder"
        )
    numbered = sorted(([int(n) for n in NUMBER.findall(Path(name).stem)], name) for name in longest)
    _check_sequence(folder, numbered)
    return tuple(name for _, name in numbered)


def _check_sequence(folder: Path, numbered: list[tuple[list[int], str]]) -> None:
    """The first number that varies counts the slices. Later ones may be depths or time stamps."""
    if len(numbered) < 2:
        return
    columns = zip(*(numbers for numbers, _ in numbered), strict=True)
    counter = next((column for column in columns if len(set(column)) > 1), [0] * len(numbered))
    gaps = np.diff(counter).tolist()
    step = math.gcd(*gaps) if len(gaps) > 1 else 1
    for gap, ((_, before), (_, after)) in zip(gaps, itertools.pairwise(numbered), strict=True):
        if gap == 0:
            raise InputError(f"{before} and {after} in {folder} have the same slice number")
        if gap != step:
            raise InputError(f"a slice is missing between {before} and {after} in {folder}")
