"""One TIFF page, as a viewer shows it."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from smapdask.errors import InputError, reading

GREY_PALETTE_SHARE = 0.75  # SEM vendors keep a few coloured entries for annotations


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    with reading(path), tifffile.TiffFile(path) as tiff:
        yield tiff


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """tifffile only logs a broken chain of pages, and goes on with the part before it."""
    complaints: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        if any(word in record.getMessage() for word in ("page", "series", "corrupt")):
            complaints.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(intercept)
    try:
        yield
    finally:
        logger.removeFilter(intercept)
    if complaints:
        raise InputError(f"{path} is truncated or damaged: {complaints[0].split('> ')[-1]}")


def check_stored(page: Any) -> None:
    """Refuse a page whose pixels are not all in its file."""
    file = page.parent.filehandle
    end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
    raw_bits = page.size * page.keyframe.bitspersample if page.keyframe.compression == 1 else 0
    if max(end, raw_bits // 8) > file.size:
        raise InputError(f"{file.path} is truncated: it ends before its pixels do")


def stored_rows(page: Any, rows: slice, later_planes: int = 0) -> np.ndarray:
    """Stored values (samples, rows, x). Uncompressed pages are read in part.

    `later_planes` skips ahead in a stack whose planes lie end to end after this page.
    """
    key = page.keyframe
    separate, _, height, width, interleaved = key.shaped
    if key.is_final and separate == 1:
        first, last, _ = rows.indices(height)
        row_bytes = width * interleaved * key.dtype.itemsize
        file = page.parent.filehandle
        offset = page.dataoffsets[0] + (later_planes * height + first) * row_bytes
        dtype = key.dtype.newbyteorder(page.parent.byteorder)
        shape = 1, last - first, width, interleaved
        values = np.fromfile(file.path, dtype, math.prod(shape), offset=offset).reshape(shape)
    else:
        values = page.asarray(maxworkers=1).reshape(separate, height, width, interleaved)[:, rows]
    return np.moveaxis(values, 3, 1).reshape(-1, *values.shape[1:3])


@dataclass(frozen=True)
class Appearance:
    """How stored values become channels.

    Attributes:
        samples: How many leading samples are kept: not alpha, and one of three equal ones.
        palette: (channels, entries), or None.
        white: What to subtract the values from in a min-is-white image, or None.
    """

    samples: int
    palette: np.ndarray | None
    white: float | None
    dtype: np.dtype

    @classmethod
    def of(cls, pages: list[Any]) -> "Appearance":
        """From a few pages spread over a stack."""
        key = pages[0].keyframe
        samples = key.samplesperpixel - sum(extra != 0 for extra in key.extrasamples)
        if key.photometric == PHOTOMETRIC.RGB:
            colours = (stored_rows(page, slice(None))[:3] for page in pages)
            samples = 1 if all((rgb == rgb[0]).all() for rgb in colours) else 3
        dtype = np.dtype(np.uint8 if key.dtype == bool else key.dtype)
        # In ImageJ's files a palette is only a display table over true intensities.
        if key.photometric == PHOTOMETRIC.PALETTE and not key.parent.is_imagej:
            palette = _palette(key.colormap, dtype)
            return cls(1, palette, None, palette.dtype)
        white = None
        if key.photometric == PHOTOMETRIC.MINISWHITE:
            white = (
                2**key.bitspersample - 1 if dtype.kind == "u" else -1 if dtype.kind == "i" else 1
            )
        return cls(samples, None, white, dtype)

    @property
    def channels(self) -> int:
        return self.samples if self.palette is None else len(self.palette)

    def shown(self, stored: np.ndarray) -> np.ndarray:
        if self.palette is not None:
            return self.palette[:, stored[0].astype(np.uint16, copy=False)]
        values = stored[: self.samples].astype(self.dtype, copy=False)
        return values if self.white is None else self.white - values


def _palette(colours: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype == np.uint8:
        colours = colours >> 8 if colours.max() > 255 else colours
    if (colours == colours[0]).all(axis=0).mean() >= GREY_PALETTE_SHARE:
        colours = np.rint(colours.mean(axis=0, keepdims=True))
    return colours.astype(dtype)
