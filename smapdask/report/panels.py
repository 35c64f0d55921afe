"""The pictures of the report, with their true proportions and scale bars."""

import base64
import struct
import zlib
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Level
from smapdask.io.ome_labels import class_colour
from smapdask.measure.pictures import Picture, View
from smapdask.report.chart import round_below
from smapdask.report.units import Units

GREYS = bytes(np.arange(256, dtype=np.uint8).repeat(3))
SPARE_BITS = 2  # 64 greys look the same as 256, and make a noisy picture a third smaller


class Panel(NamedTuple):
    """Attributes:
    greys, labels: PNGs as data URLs.
    aspect: Width over height.
    bar: The scale bar's share of the width.
    frame: Left, top, width and height of the detail, as shares of this picture.
    """

    view: View
    greys: str
    labels: str
    aspect: float
    bar: float
    bar_text: str
    frame: tuple[float, ...] | None


def panels(pictures: list[Picture], level: Level, units: Units, classes: int) -> list[Panel]:
    colours = bytes(3) + b"".join(bytes(class_colour(k + 1)) for k in range(classes))
    details = {(v.axis, v.position): v for v, _, _ in pictures if v.is_detail}
    made = []
    for view, greys, labels in pictures:
        detail = None if view.is_detail else details.get((view.axis, view.position))
        height, width = (
            len(view.sites[a]) * view.sites[a].step * level.spacing[a] for a in view.across
        )
        bar = round_below(width / 3)
        coarse = (greys >> SPARE_BITS << SPARE_BITS) | (greys != 0)
        pngs = _png(coarse, GREYS, zlib.Z_RLE), _png(labels, colours, zlib.Z_DEFAULT_STRATEGY)
        frame = _frame(view, detail) if detail else None
        made.append(Panel(view, *pngs, width / height, bar / width, units.length(bar), frame))
    return made


def _frame(whole: View, detail: View) -> tuple[float, ...]:
    rows, columns = (
        np.array([detail.sites[a].start, len(detail.sites[a])])
        / (len(whole.sites[a]) * whole.sites[a].step)
        for a in whole.across
    )
    return columns[0], rows[0], columns[1], rows[1]


def _png(indices: np.ndarray, palette: bytes, strategy: int) -> str:
    """Index 0 is transparent. imagecodecs writes no palettes, and RGBA is four times the work."""
    height, width = indices.shape
    packer = zlib.compressobj(1, strategy=strategy)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE" + palette,
        b"tRNS\0",
        b"IDAT" + packer.compress(np.insert(indices, 0, 0, axis=1).tobytes()) + packer.flush(),
        b"IEND",
    )
    file = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return "data:image/png;base64," + base64.b64encode(file).decode()
