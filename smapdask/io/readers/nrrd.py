"""NRRD, raw or gzipped, with its header attached or in an .nhdr."""

import io
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.arrays import axes_of
from smapdask.io.readers.anatomy import SIGNS, in_scanner
from smapdask.io.readers.contiguous import Contiguous
from smapdask.io.readers.files import MOST_HEADER_BYTES, named_file, opened, with_sources
from smapdask.io.readers.streams import Stream
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume

SPATIAL_KINDS = ("domain", "space", "???", "none")


def open_path(path: Path, options: ReadOptions) -> Volume:
    with opened(path) as file:
        text = io.BytesIO(file.read(MOST_HEADER_BYTES))
    fields = nrrd.read_header(text)
    header = {name.replace(" ", ""): value for name, value in fields.items()}
    for name in ("type", "sizes", "encoding"):
        if name not in header:
            raise InputError(f"{path} lacks the field {name!r}")
    if header["encoding"] not in ("raw", "gzip", "gz"):
        raise InputError(f"{path} has the encoding {header['encoding']}: save it as raw or gzip")
    if header.get("dimension") != len(header["sizes"]):
        raise InputError(f"{path} gives a number of sizes that is not its dimension")
    data, start = path, text.tell()
    if "datafile" in header:
        if "%" in header["datafile"] or header["datafile"].startswith("LIST"):
            raise InputError(f"{path} keeps its voxels in several files: save them in one")
        # pynrrd drops the letters of a name that are not ASCII.
        line = next(
            each
            for each in text.getvalue().splitlines()
            if each.replace(b" ", b"").startswith(b"datafile:")
        )
        data, start = named_file(path, line.split(b":", 1)[1].strip().decode()), 0
    volume = Volume(_voxels(data, start, header), "", viewers_ignore_unit=True)
    return with_sources(_placed(volume, header, options), path, [data])


def _voxels(data: Path, start: int, header: dict[str, Any]) -> Contiguous:
    shape, stored = header["sizes"][::-1].tolist(), _determine_datatype(header)
    if lines := header.get("lineskip"):
        with opened(data) as file:
            file.seek(start)
            start += sum(map(len, io.BytesIO(file.read(MOST_HEADER_BYTES)).readlines()[:lines]))
    skip = header.get("byteskip", 0)
    if header["encoding"] != "raw":
        return Contiguous(data, skip, shape, stored, Stream(start))
    if skip == -1:  # the voxels end the file
        skip = max(data.stat().st_size - math.prod(shape) * stored.itemsize - start, 0)
    return Contiguous(data, start + skip, shape, stored)


def _placed(volume: Volume, header: dict[str, Any], options: ReadOptions) -> Volume:
    """The header lists the fastest axis first."""
    count = volume.array.ndim
    directions = np.array(header.get("spacedirections", np.ones((count, 1))), float)
    letters = iter("xyz")
    names = [
        "t"
        if kind == "time"
        else next(letters, "?")
        if kind in SPATIAL_KINDS and np.isfinite(direction).all()
        else "c"
        for kind, direction in zip(header.get("kinds", ["domain"] * count), directions, strict=True)
    ]
    volume = replace(volume, axes=axes_of(volume.array.shape, options, names[::-1]))
    spatial = {axis: volume.axes[::-1].index(axis) for axis in "xyz" if axis in volume.axes}
    if "spacedirections" not in header:
        steps, units = header.get("spacings", [None] * count), header.get("units", [None] * count)
        rulers = {axis: Ruler(steps[i], units[i]) for axis, i in spatial.items()}
        return measured(volume, rulers, options)
    unit = header.get("spaceunits", [None])[0]
    directions = directions[list(spatial.values())]
    start = header.get("spaceorigin", np.zeros(directions.shape[1]))
    rulers = {
        axis: Ruler(math.hypot(*along), unit)
        for axis, along in zip(spatial, directions, strict=True)
    }
    signs = SIGNS.get(header.get("space", "").lower(), SIGNS["lps"])
    return in_scanner(measured(volume, rulers, options), directions, start, signs)
