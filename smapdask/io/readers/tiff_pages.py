"""The pixels of one TIFF page."""

import logging
import math
import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from smapdask.errors import InputError
from smapdask.io.readers.appearance import Appearance, rescaled_type
from smapdask.io.readers.files import MOST_CODEC_RATIO, opened

READ_BYTES = 2 << 20
IMAGEJ_STRAIGHT_LINE = 0

# Otherwise an odd tag in a vendor's slices is printed each time that one is opened.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    """Without the dialects in which tifffile would open other files, or guess where pages are."""
    off: Any = {f"is_{kind}": False for kind in ("ome", "mmstack", "ndtiff", "scanimage")}
    with opened(path) as file, tifffile.TiffFile(file, name=path.name, **off) as tiff:
        if not tiff.pages:
            raise InputError(f"{path} is truncated or damaged: it holds no image")
        yield tiff


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """tifffile only logs a broken chain of pages, and goes on with the part before it."""
    complaints: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        message = record.getMessage().split("> ")[-1]  # without the file's name
        if any(word in message for word in ("page", "series", "corrupt")):
            complaints.append(message)
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(intercept)
    try:
        yield
    finally:
        logger.removeFilter(intercept)
    if complaints:
        raise InputError(f"{path} is truncated or damaged: {complaints[0]}")


def page_at(tiff: Any, offset: int) -> Any:
    """The page whose directory is there; the first for 0."""
    if offset in (0, tiff.pages.first.offset):
        return tiff.pages.first
    tiff.filehandle.seek(offset)
    return tifffile.TiffPage(tiff, index=1)


def layout_of(page: Any) -> str:
    colours = getattr(page.photometric, "name", "unknown").lower()
    return f"{' x '.join(map(str, page.shape))} {page.dtype} {colours}"


def check_stored(path: Path, page: Any, planes: int = 1) -> None:
    """Refuse a page whose pixels are not all in its file, or the `planes` that follow it."""
    key, counts = page.keyframe, page.databytecounts
    if key.dtype is None or key.imagedepth > 1:
        raise InputError(f"{path} has an unknown type of pixel, or a volume in one page")
    needed = key.size * key.bitspersample // 8 // (1 if key.compression == 1 else MOST_CODEC_RATIO)
    if key.is_final:
        end, is_whole = page.dataoffsets[0] + planes * key.nbytes, True
    else:
        end = max(map(operator.add, page.dataoffsets, counts))
        is_whole = planes == 1 and len(counts) >= math.prod(key.chunked) and sum(counts) >= needed
    if not (is_whole and all(counts)) or end > page.parent.filehandle.size:
        raise InputError(f"{path} is truncated: it ends before its pixels do")


def piece_of(key: Any) -> tuple[int, int]:
    """The rows and columns that are decoded together."""
    if is_plain(key):
        return 1, key.imagewidth
    rows, columns = (
        (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
    )
    return rows, columns


def is_plain(key: Any) -> bool:
    return key.is_final and key.shaped[0] == 1


class PlainPixels(NamedTuple):
    """Where an uncompressed page's (y, x, samples) are. They can be read again without parsing."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def of(cls, page: Any) -> PlainPixels:
        key = page.keyframe
        return cls(
            page.dataoffsets[0], key.shaped[2:], key.dtype.newbyteorder(page.parent.byteorder)
        )

    def read(self, file: Any, y: slice, x: slice, later_planes: int) -> np.ndarray:
        top, bottom, _ = y.indices(self.shape[0])
        rows = np.empty((bottom - top, *self.shape[1:]), self.dtype)
        file.seek(self.offset + (later_planes * self.shape[0] + top) * rows.strides[0])
        if file.readinto(rows.reshape(-1).view(np.uint8)) != rows.nbytes:
            raise EOFError("it is truncated")
        return rows[:, x].transpose(2, 0, 1)


def stored_pixels(page: Any, y: slice, x: slice, later_planes: int = 0) -> np.ndarray:
    """(samples, y, x), from only the rows, strips or tiles that hold them.

    `later_planes` skips ahead in a stack whose planes lie end to end after this page.
    """
    key, file = page.keyframe, page.parent.filehandle
    separate, _, height, width, interleaved = key.shaped
    (top, bottom, _), (left, right, _) = y.indices(height), x.indices(width)
    if is_plain(key):
        return PlainPixels.of(page).read(file, y, x, later_planes)
    tall, wide = piece_of(key)
    grid = np.arange(math.prod(key.chunked)).reshape(separate, -(-height // tall), -1)
    wanted = (
        grid[:, top // tall : -(-bottom // tall), left // wide : -(-right // wide)].ravel().tolist()
    )
    offsets, counts = (
        [each[i] for i in wanted] for each in (page.dataoffsets, page.databytecounts)
    )
    values = np.empty((separate, bottom - top, right - left, interleaved), key.dtype)
    for packed, index in file.read_segments(offsets, counts, indices=wanted, buffersize=READ_BYTES):
        piece, (sample, _, row, column, _), _ = key.decode(
            packed, index, jpegtables=page.jpegtables
        )
        piece = piece[0, max(top - row, 0) : bottom - row, max(left - column, 0) : right - column]
        if len(wanted) == 1:
            return piece.transpose(2, 0, 1)
        row, column = max(row - top, 0), max(column - left, 0)
        values[sample, row : row + len(piece), column : column + piece.shape[1]] = piece
    return np.moveaxis(values, 3, 1).reshape(-1, *values.shape[1:3])


def appearance_of(key: Any, planes: Iterable[np.ndarray], channel: int | None) -> Appearance:
    """`planes` are some stored ones, which are looked at only if they may be grey in RGB."""
    dtype = np.dtype(np.uint8 if key.dtype == bool else key.dtype)
    if key.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and key.samplesperpixel >= 3:
        return Appearance.of_rgb(dtype, planes, channel)
    # In ImageJ's files a palette is only a display table over true intensities.
    if key.photometric == PHOTOMETRIC.PALETTE and not key.parent.is_imagej:
        return Appearance.of_palette(dtype, key.colormap)
    if rescale := _imagej_rescale(key):
        return Appearance(rescaled_type(0, 2**16 - 1, [rescale]), rescale=rescale)
    white = None
    if key.photometric == PHOTOMETRIC.MINISWHITE:
        white = 2**key.bitspersample - 1 if dtype.kind == "u" else -1 if dtype.kind == "i" else 1
    samples = key.samplesperpixel - sum(extra != 0 for extra in key.extrasamples)
    return Appearance(dtype, samples, white=white)


def _imagej_rescale(key: Any) -> tuple[float, float] | None:
    """ImageJ has no signed type: it adds 32768, and states the straight line that undoes that.

    An 8-bit image is left alone, as a mask may have inherited the line of its scan.
    """
    facts = key.parent.imagej_metadata or {}
    if key.dtype != np.uint16 or key.samplesperpixel > 1 or facts.get("cf") != IMAGEJ_STRAIGHT_LINE:
        return None
    slope, intercept = float(facts.get("c1", 0)), float(facts.get("c0", 0))
    return (slope, intercept) if slope and math.isfinite(slope + intercept) else None
