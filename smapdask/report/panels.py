"""The pictures of the report, with their true proportions and scale bars."""

import base64
import struct
import zlib
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Level
from smapdask.io.ome_labels import class_colour
from smapdask.measure.pictures import UNLABELLED, Picture, View
from smapdask.report.chart import round_below
from smapdask.report.units import Units

SPARE_BITS = 2  # 64 greys look the same as 256, and make a noisy picture a third smaller
OUTLINE_PIXELS = 384  # about the width of a picture on the page
# Palettes of red, green, blue and opacity.
GREYS = np.array([[0, 0, 0, 0], *([grey] * 3 + [255] for grey in range(1, 256))], np.uint8)
COLOURS = np.array([[0] * 4, *([*class_colour(k), 255] for k in range(1, UNLABELLED))], np.uint8)
BRIGHT = np.minimum(COLOURS * 1.4, 255).astype(np.uint8)  # for thin lines on a dark image
VEIL = np.array([[0, 0, 0, 0], [58, 44, 92, 150]], np.uint8)  # no phase has such a violet


class Panel(NamedTuple):
    """A picture as the page shows it.

    Attributes:
        greys, labels: PNGs as data URLs.
        veil: One that dims what was left out, if anything was.
        outlines: One of the edges of the phases, for a detail.
        aspect: Width over height.
        bar: The scale bar's share of the width.
        frame: Left, top, width and height of the detail, as shares of this picture.
    """

    view: View
    greys: str
    labels: str
    veil: str | None
    outlines: str | None
    aspect: float
    bar: float
    bar_text: str
    frame: tuple[float, ...] | None


def panels(pictures: list[Picture], level: Level, units: Units) -> list[Panel]:
    """Of the first channel of each picture."""
    details = {(v.axis, v.position): v for v, _, _ in pictures if v.is_detail}
    made = []
    for view, greys, labels in pictures:
        detail = None if view.is_detail else details.get((view.axis, view.position))
        height, width = (
            len(view.sites[a]) * view.sites[a].step * level.spacing[a] for a in view.across
        )
        bar, known = round_below(width / 3), labels * (labels != UNLABELLED)
        layers = (
            _png((greys[0] >> SPARE_BITS << SPARE_BITS) | (greys[0] != 0), GREYS, zlib.Z_RLE),
            _png(known, COLOURS),
            None if labels.all() else _png((labels == 0).view(np.uint8), VEIL),
            _png(_outlines(known), BRIGHT, zlib.Z_RLE) if view.is_detail else None,
        )
        frame = _frame(view, detail) if detail else None
        made.append(Panel(view, *layers, width / height, bar / width, units.length(bar), frame))
    return made


def _outlines(labels: np.ndarray) -> np.ndarray:
    """Enlarged, with the label of the rarer phase along both sides of each edge."""
    rows, columns = (max(min(OUTLINE_PIXELS // size, 16), 2) for size in labels.shape)
    large = labels.repeat(rows, axis=0).repeat(columns, axis=1)
    drawn, areas = np.zeros_like(large), np.bincount(labels.ravel())
    areas[0] = 0  # so that the edge of what is left out gets no line
    for values, lines in ((large, drawn), (large.T, drawn.T)):
        y, x = np.nonzero(values[1:] != values[:-1])
        above, below = values[y, x], values[y + 1, x]
        lines[y, x] = lines[y + 1, x] = np.where(areas[above] < areas[below], above, below)
    return drawn


def _frame(whole: View, detail: View) -> tuple[float, ...]:
    rows, columns = (
        np.array([detail.sites[a].start, len(detail.sites[a])])
        / (len(whole.sites[a]) * whole.sites[a].step)
        for a in whole.across
    )
    return columns[0], rows[0], columns[1], rows[1]


def _png(indices: np.ndarray, palette: np.ndarray, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> str:
    """imagecodecs writes no palettes, and RGBA is four times the work."""
    (height, width), palette = indices.shape, palette[: int(indices.max()) + 1]
    packer = zlib.compressobj(1, strategy=strategy)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE" + palette[:, :3].tobytes(),
        b"tRNS" + palette[:, 3].tobytes(),
        b"IDAT" + packer.compress(np.insert(indices, 0, 0, axis=1).tobytes()) + packer.flush(),
        b"IEND",
    )
    file = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return "data:image/png;base64," + base64.b64encode(file).decode()
