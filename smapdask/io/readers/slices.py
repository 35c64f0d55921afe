"""A folder or a glob of slices: numbered TIFF, PNG, BMP or JPEG files, or a DICOM series."""

import itertools
import math
import re
from collections import defaultdict
from dataclasses import replace
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.channels import as_channels
from smapdask.io.formats import GLOB, open_stored, refuse_unused
from smapdask.io.kinds import format_by_suffix, is_dicom, refuse_known
from smapdask.io.places import is_remote
from smapdask.io.readers import skyscan
from smapdask.io.readers.channel_names import by_channel
from smapdask.io.readers.files import NUMBER, in_numeric_order
from smapdask.volume import Volume

SLICE_KINDS = ("tiff", "pictures", "dicom")
# Of as many slices in two forms, those of the higher rank are previews. TIFF and PNG have 0.
RANKS = {".bmp": 2, ".jpg": 3, ".jpeg": 3}
DICOM_RANK = 1
NEVER_DICOM = re.compile(r".*\.(log|txt|xml|json|csv|ini|db)", re.IGNORECASE)


class Series(NamedTuple):
    """Files of one format whose names differ only in numbers, or all that are DICOM."""

    kind: str
    rank: int
    names: list[str]


def open_path(path: Path, options: ReadOptions) -> Volume:
    folder = next(each for each in (path, *path.parents) if each.is_dir())
    depth = len(folder.parts)
    pattern = "/".join(path.parts[depth:])
    if pattern and not GLOB.search(pattern):
        raise InputError(f"{path} does not exist")
    names = _visible(folder, pattern)
    logs = skyscan.logs_among(folder, _visible(folder, "") if pattern else names, options)
    every = _series_among(folder, names, logs)
    if channels := _channels(names, every, logs, options):
        volume = _open_channels(path, folder, channels, options)
    else:
        volume = _open_series(path, folder, _only_series(path, folder, names, every), logs, options)
    # One listing of a bucket is far quicker than a request for each slice.
    return replace(volume, sources=(folder,)) if is_remote(folder) and not pattern else volume


def _visible(folder: Path, pattern: str) -> list[str]:
    found = folder.glob(pattern) if pattern else folder.iterdir()
    depth = len(folder.parts)
    names = ("/".join(each.parts[depth:]) for each in found if not each.name.startswith("."))
    return sorted(names, key=in_numeric_order)


def _series_among(folder: Path, names: list[str], logs: list[skyscan.Log]) -> list[Series]:
    """The longest first, without previews in a lesser format or what a SkyScan log disowns."""
    grouped, unknown = defaultdict(list), []
    for name in map(PurePosixPath, names):
        kind = format_by_suffix(name.suffix)
        if kind in ("tiff", "pictures"):
            pattern = _pattern(str(name.with_suffix("")))
            grouped[kind, RANKS.get(name.suffix.lower(), 0), pattern].append(str(name))
        elif kind in (None, "dicom", "raw") and not NEVER_DICOM.fullmatch(name.name):
            unknown.append(str(name))
    every = [Series(kind, rank, names) for (kind, rank, _), names in grouped.items()]
    if not any(each.rank < DICOM_RANK and len(each.names) >= len(unknown) for each in every):
        dicom = _dicom_among(folder, unknown)
        every += [Series("dicom", DICOM_RANK, dicom)] if dicom else []
    every = [each for each in every if any(log.names_slice(each.names[0]) for log in logs)] or every
    every.sort(key=lambda each: (-len(each.names), each.rank))
    best_ranks = itertools.accumulate((each.rank for each in every), min)
    return [each for each, best in zip(every, best_ranks, strict=True) if each.rank == best]


def _pattern(name: str) -> str:
    return NUMBER.sub("#", name.lower())


def _dicom_among(folder: Path, names: list[str]) -> list[str]:
    """With the files that are named like them, so that an empty or cut one is not passed over."""
    files, patterns = [name for name in names if (folder / name).is_file()], set()
    for name in files:
        if _pattern(name) not in patterns and (
            format_by_suffix(name) == "dicom" or is_dicom(folder / name)
        ):
            patterns.add(_pattern(name))
    return [name for name in files if _pattern(name) in patterns]


def _only_series(path: Path, folder: Path, names: list[str], every: list[Series]) -> Series:
    """A lone preview is left out."""
    if not every or (len(every[0].names) == 1 and _volumes(names)):
        raise _no_slices(path, folder, names)
    longest, *others = every
    if others and len(others[0].names) >= min(len(longest.names), 2):
        raise InputError(
            f"{path} holds more than one series of slices ({longest.names[0]}, "
            f"{others[0].names[0]}): choose one with a glob in quotes, such as 'folder/name*.tif', "
            "or pass --channel-axis 0 if each is a channel"
        )
    return longest


def _volumes(names: list[str]) -> list[str]:
    """The files in formats that never hold one slice of many."""
    return [name for name in names if format_by_suffix(name) not in (None, "raw", *SLICE_KINDS)]


def _no_slices(path: Path, folder: Path, names: list[str]) -> InputError:
    fault = "is not a Zarr folder, and holds" if path.is_dir() else "does not exist, and matches"
    advice = ""
    if volumes := _volumes(names):
        advice = f": give the path of one file, such as {volumes[0]}"
        advice += ", or pass --channel-axis 0 if each is a channel" if volumes[1:] else ""
    else:
        for each in (path, *(folder / name for name in names if not NEVER_DICOM.fullmatch(name))):
            refuse_known(each)
        if inner := next((name for name in names if (folder / name).is_dir()), None):
            advice = f": give a folder inside it, such as {inner}"
    return InputError(f"{path} {fault} no TIFF slices, nor PNG, BMP, JPEG or DICOM ones{advice}")


def _open_series(
    path: Path, folder: Path, series: Series, logs: list[skyscan.Log], options: ReadOptions
) -> Volume:
    reader, names = import_module(f"smapdask.io.readers.{series.kind}"), series.names
    if series.kind == "dicom":  # its headers give the order, and have all been checked
        return reader.open_slices(folder, names, options)
    refuse_unused(options, "numbered slices", str(path))
    step = _step(path, names)
    volume = reader.open_slices(folder, names, options)
    files, suspects = [folder / name for name in names], {0, len(names) - 1}
    if not is_remote(folder):
        # A cut or odd slice is mostly the smallest or largest file. It is better found now.
        sizes = [file.stat().st_size for file in files]
        suspects |= {int(np.argmin(sizes)), int(np.argmax(sizes))}
    for z in sorted(suspects):
        volume.array.check_slice(z)
    volume = replace(volume, sources=(*files, *volume.sources))
    return skyscan.described(volume, logs, names[0], step, options)


def _step(folder: Path, names: list[str]) -> int:
    """The first number that varies counts the slices. Later ones may be depths or time stamps."""
    numbers = (map(int, NUMBER.findall(name.rpartition(".")[0])) for name in names)
    columns = zip(*numbers, strict=True)
    counter = next((column for column in columns if len(set(column)) > 1), [0] * len(names))
    gaps = np.diff(counter).tolist()
    step = math.gcd(*gaps) if len(gaps) > 1 else 1
    for gap, (before, after) in zip(gaps, itertools.pairwise(names), strict=True):
        if gap == 0:
            raise InputError(f"{before} and {after} in {folder} have the same slice number")
        if gap != step:
            raise InputError(f"a slice is missing between {before} and {after} in {folder}")
    return step


def _channels(
    names: list[str], every: list[Series], logs: list[skyscan.Log], options: ReadOptions
) -> list[Series]:
    """The files of each channel, if their names or --channel-axis 0 say that there are several."""
    if logs or any(each.kind == "dicom" for each in every):
        return []
    if not every and (files := _volumes(names)):
        every = [Series("volumes", 0, files)]
    longest = [each for each in every if len(each.names) >= min(len(every[0].names), 2)]
    series_of = {name: each for each in longest for name in each.names}
    groups = by_channel(list(series_of))
    if not groups and options.channel_axis == 0:
        groups = [each.names for each in longest] if longest[1:] else [[n] for n in series_of]
    if any(series_of[name] is not series_of[group[0]] for group in groups for name in group):
        return []  # several scans
    return [series_of[group[0]]._replace(names=group) for group in groups]


def _open_channels(
    path: Path, folder: Path, channels: list[Series], options: ReadOptions
) -> Volume:
    own, parts = replace(options, channel=None, channel_axis=None), {}
    for series in channels:
        first = series.names[0]
        if len(series.names) == 1:
            parts[first] = open_stored(folder / first, own)
        elif series.kind == "volumes":
            raise InputError(f"{path} holds several volumes for each channel: choose with a glob")
        else:
            parts[first] = _open_series(path, folder, series, [], own)
        if {folder / each.names[0] for each in channels} <= set(parts[first].sources):
            return parts[first]  # an OME-TIFF set, which knows its own channels
    volume = as_channels(parts)
    found = f"The channels are separate files, in the order {', '.join(parts)}."
    return replace(volume, findings=(*volume.findings, found))
