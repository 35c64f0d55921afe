"""MetaImage: .mha, and .mhd with its data file. ITK, which defines it, is too large to need."""

import io
import math
from pathlib import Path

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.anatomy import SIGNS, in_scanner
from smapdask.io.readers.contiguous import Contiguous
from smapdask.io.readers.files import MOST_HEADER_BYTES, named_file, opened, with_sources
from smapdask.io.readers.streams import Stream
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume

SIGNED = {"CHAR": "1", "SHORT": "2", "INT": "4", "LONG": "4", "LONG_LONG": "8"}
TYPES = (
    {f"MET_{name}": f"i{size}" for name, size in SIGNED.items()}
    | {f"MET_U{name}": f"u{size}" for name, size in SIGNED.items()}
    | {"MET_FLOAT": "f4", "MET_DOUBLE": "f8"}
)
SYNONYMS = {
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
}


def open_path(path: Path, options: ReadOptions) -> Volume:
    header, start = _header(path)
    sizes = [int(size) for size in header["DimSize"].split()]
    if len(sizes) != int(header["NDims"]) or not 2 <= len(sizes) <= 4:
        raise InputError(f"{path} has NDims = {header['NDims']} and DimSize = {header['DimSize']}")
    shape, axes = sizes[::-1], "tzyx"[-len(sizes) :]
    if (channels := int(header.get("ElementNumberOfChannels", 1))) != 1:
        shape, axes = [*shape, channels], axes + "c"
    if (kind := header["ElementType"].removesuffix("_ARRAY")) not in TYPES:
        raise InputError(f"{path} has the unknown ElementType {kind}")
    if not _is_true(header.get("BinaryData", "True")):
        raise InputError(f"{path} holds its voxels as text: save it as binary")
    stored = np.dtype("<>"[_is_true(header.get("BinaryDataByteOrderMSB", ""))] + TYPES[kind])
    data, name = path, header["ElementDataFile"]
    if name.startswith("LIST") or "%" in name:
        raise InputError(f"{path} keeps its voxels in several files: save them in one")
    if name.upper() != "LOCAL":
        data, start = named_file(path, name), 0
    if (skip := int(header.get("HeaderSize", 0))) == -1:  # the voxels end the file
        skip = max(data.stat().st_size - math.prod(shape) * stored.itemsize, start)
    if _is_true(header.get("CompressedData", "")):
        array = Contiguous(data, 0, shape, stored, Stream(skip or start))
    else:
        array = Contiguous(data, skip or start, shape, stored)
    return with_sources(_placed(Volume(array, axes), header, len(sizes), options), path, [data])


def _header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, and where they end."""
    with opened(path) as file:
        text = io.BytesIO(file.read(MOST_HEADER_BYTES))
    header: dict[str, str] = {}
    while "ElementDataFile" not in header and (line := text.readline()):
        name, _, value = map(str.strip, line.decode("utf-8-sig", "surrogateescape").partition("="))
        header[SYNONYMS.get(name, name)] = value
    for name in ("NDims", "DimSize", "ElementType", "ElementDataFile"):
        if not header.get(name):
            raise InputError(f"{path} lacks the field {name}")
    return header, text.tell()


def _is_true(value: str) -> bool:
    return value.lower().startswith(("t", "1"))


@np.errstate(all="ignore")
def _placed(volume: Volume, header: dict[str, str], count: int, options: ReadOptions) -> Volume:
    """The format has no unit."""

    def numbers(name: str, default: np.ndarray) -> np.ndarray:
        given = np.array(header.get(name, "").split(), float)
        return given.reshape(default.shape) if given.size else default

    steps = numbers("ElementSpacing", numbers("ElementSize", np.ones(count)))
    rulers = dict(zip("xyz", map(Ruler, steps), strict=False))
    directions = numbers("TransformMatrix", np.eye(count)) * steps[:, None]
    start = numbers("Offset", np.zeros(count))
    return in_scanner(measured(volume, rulers, options), directions, start, SIGNS["lps"])
