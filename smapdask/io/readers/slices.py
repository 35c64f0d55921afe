"""A folder or a glob of numbered TIFF or PNG slices."""

import itertools
import math
import re
from collections import defaultdict
from dataclasses import replace
from importlib import import_module
from pathlib import Path, PurePosixPath

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.formats import GLOB, format_by_suffix
from smapdask.io.places import is_remote
from smapdask.volume import Volume

NUMBER = re.compile(r"[0-9]+")


def open_path(path: Path, options: ReadOptions) -> Volume:
    folder = next(each for each in (path, *path.parents) if each.is_dir())
    depth = len(folder.parts)
    pattern = "/".join(path.parts[depth:])
    if pattern and not GLOB.search(pattern):
        raise InputError(f"{path} does not exist")
    found = folder.glob(pattern) if pattern else folder.iterdir()
    kind, names = _series(path, ["/".join(each.parts[depth:]) for each in found])
    volume = import_module(f"smapdask.io.readers.{kind}").open_slices(folder, names, options)
    files, suspects = [folder / name for name in names], {0, len(names) - 1}
    if not is_remote(folder):
        # A cut or odd slice is mostly the smallest or largest file. It is better found now.
        sizes = [file.stat().st_size for file in files]
        suspects |= {int(np.argmin(sizes)), int(np.argmax(sizes))}
    for z in sorted(suspects):
        volume.array.check_slice(z)
    # One listing of a bucket is far quicker than a request for each slice.
    is_listed = is_remote(folder) and not pattern
    return replace(volume, sources=(folder,) if is_listed else (*files, *volume.sources))


def _series(path: Path, found: list[str]) -> tuple[str, list[str]]:
    """Its format, and its names in numeric order. Logs, hidden files and previews are left out."""
    series = defaultdict(list)
    for name in map(PurePosixPath, found):
        kind = format_by_suffix(name.suffix)
        if kind in ("tiff", "png") and not name.name.startswith("."):
            series[kind, NUMBER.sub("#", str(name.with_suffix("")).lower())].append(str(name))
    if not series:
        fault = (
            "is not a Zarr folder, and holds" if path.is_dir() else "does not exist, and matches"
        )
        raise InputError(f"{path} {fault} no TIFF slices or PNG slices")
    ((kind, _), longest), *others = sorted(series.items(), key=lambda each: -len(each[1]))
    if others and len(others[0][1]) >= min(len(longest), 2):
        raise InputError(
            f"{path} holds more than one series of slices ({min(longest)}, {min(others[0][1])}): "
            "choose one with a glob in quotes, such as 'folder/name*.tif'"
        )
    numbered = sorted(
        ([int(n) for n in NUMBER.findall(name.rpartition(".")[0])], name) for name in longest
    )
    _check_sequence(path, numbered)
    return kind, [name for _, name in numbered]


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
