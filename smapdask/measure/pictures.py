"""The planes that the report shows, gathered from the blocks as they are labelled."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Level, triple
from smapdask.measure.patchwork import Patchwork, Piece
from smapdask.model import Model
from smapdask.scanner.scan import Block

# Where each plane lies along its axis, and where its detail lies in it, as shares of the volume.
PLACES = ((0.1, 0.3, 0.3), (0.3, 0.3, 0.7), (0.5, 0.5, 0.5), (0.7, 0.7, 0.3), (0.9, 0.7, 0.7))
OVERVIEW_PIXELS, DETAIL_PIXELS = 352, 96
LEAST_DETAIL_PIXELS = 24  # a smaller image is large enough on the page as it is
FLAT_ZOOM = 3  # a 2D image has one plane, so that one can be larger
WINDOW_SPREADS = 2.5
UNLABELLED = 255  # where a preview has not looked


class View(NamedTuple):
    """The voxels of a picture: their positions along z, y and x, one only along `axis`."""

    axis: int
    is_detail: bool
    sites: tuple[range, ...]
    has_every_channel: bool = False

    @property
    def position(self) -> int:
        return self.sites[self.axis][0]

    @property
    def across(self) -> list[int]:
        """The axes of its rows and its columns."""
        return [axis for axis in range(3) if axis != self.axis]

    @property
    def box(self) -> Box:
        return Box(triple(s[0] for s in self.sites), triple(s[-1] + 1 for s in self.sites))


class Picture(NamedTuple):
    """Labels, and uint8 greys (channel, row, column) that span `grey_ranges`; 0 is no value."""

    view: View
    greys: np.ndarray
    labels: np.ndarray


class GreyRange(NamedTuple):
    channel: int
    black: float
    white: float


@lru_cache(maxsize=4)
def views(level: Level) -> tuple[View, ...]:
    """Whole planes, which may skip voxels, and an enlarged square of each that skips none."""
    shape, found = level.shape, []
    axes = [a for a in range(3) if all(shape[b] > 1 for b in range(3) if b != a)] or [0]
    for axis in axes:
        # In a thin stack several places fall in one plane; the most central one keeps it.
        inwards = sorted(PLACES, key=lambda place: -abs(place[0] - 0.5))
        for position, shares in sorted({int(at * shape[axis]): c for at, *c in inwards}.items()):
            is_main = axis == axes[0] and position == shape[axis] // 2
            found.append(whole := overview(level, axis, position, is_main))
            if max(shape[a] for a in whole.across) > 2 * LEAST_DETAIL_PIXELS:
                centre = [share * shape[a] for share, a in zip(shares, whole.across, strict=True)]
                found.append(detail(level, axis, position, centre))
    return tuple(found)


def overview(level: Level, axis: int, position: int, has_every_channel: bool = False) -> View:
    strides = [math.ceil(size / (OVERVIEW_PIXELS * _zoom(level))) for size in level.shape]
    sites = [range(step // 2, size, step) for size, step in zip(level.shape, strides, strict=True)]
    sites[axis] = range(position, position + 1)
    return View(axis, False, tuple(sites), has_every_channel)


def detail(level: Level, axis: int, position: int, centre: Sequence[float]) -> View:
    """A square around the `centre`, which is a row and a column of that plane."""
    (shape, spacing), across = level, [a for a in range(3) if a != axis]
    half = max(max(shape[a] for a in across) // 2, LEAST_DETAIL_PIXELS)
    side = min(DETAIL_PIXELS * min(_zoom(level), 2), half) * min(spacing[a] for a in across)
    sites = [range(position, position + 1)] * 3
    for a, middle in zip(across, centre, strict=True):
        sites[a] = around(middle, math.ceil(side / spacing[a]), shape[a])
    return View(axis, True, tuple(sites))


def _zoom(level: Level) -> int:
    return FLAT_ZOOM if 1 in level.shape else 1


def around(centre: float, count: int, size: int) -> range:
    start = max(min(int(centre - count / 2), size - count), 0)
    return range(start, min(start + count, size))


def grey_ranges(model: Model) -> list[GreyRange]:
    """What the classes cover in each channel. The one that tells them apart best comes first."""
    means = np.array([mixture.mean for mixture in model.mixtures])
    reach = WINDOW_SPREADS * np.sqrt([each.covariance.diagonal() for each in model.mixtures])
    ends = zip(
        (means - reach).min(axis=0).tolist(), (means + reach).max(axis=0).tolist(), strict=True
    )
    ranges = [GreyRange(channel, *own) for channel, own in enumerate(ends)]
    return [ranges.pop(int((means.std(axis=0) / model.noise).argmax())), *ranges]


def cut_pictures(
    model: Model, level: Level, core: Box, block: Block, labels: np.ndarray
) -> Patchwork:
    """A piece of each view that meets `core`, whose `labels` are given."""
    pieces = (_cut(view, model, core, block, labels) for view in views(level))
    return Patchwork({index: piece for index, piece in enumerate(pieces) if piece})


def picture_of(view: View, model: Model, block: Block, labels: np.ndarray) -> Picture:
    """From a block that holds the whole view, and the labels of that block."""
    piece = _cut(view, model, Box.at(block.origin, labels.shape), block, labels)
    assert piece
    return _picture(view, piece)


def assemble_pictures(level: Level, mosaic: Patchwork) -> list[Picture]:
    return [_picture(view, mosaic.pieces[index]) for index, view in enumerate(views(level))]


def _picture(view: View, piece: Piece) -> Picture:
    layers = piece.values.squeeze(1 + view.axis)
    return Picture(view, layers[1:], layers[0])


def _cut(view: View, model: Model, core: Box, block: Block, labels: np.ndarray) -> Piece | None:
    """The labels, then the greys of each channel. What is left out shows as it was read."""
    first, last = (
        triple(
            len(range(along.start, min(along.stop, end), along.step))
            for along, end in zip(view.sites, corner, strict=True)
        )
        for corner in core
    )
    if 0 in Box(first, last).shape:
        return None
    in_core, in_block = (
        tuple(
            slice(along[a] - start, along[b - 1] - start + 1, along.step)
            for along, a, b, start in zip(view.sites, first, last, origin, strict=True)
        )
        for origin in (core.start, block.origin)
    )
    layers = [labels[in_core]]
    for channel, black, white in grey_ranges(model)[: None if view.has_every_channel else 1]:
        codes = block.codes[channel][in_block]
        as_read = np.nan if block.values is None else block.values[channel][in_block]
        values = np.where(codes, model.grey_scales[channel].decode(codes), as_read)
        shares = (values.clip(black, white) - black) / (white - black)
        layers.append(np.nan_to_num(1.5 + 254 * shares).astype(np.uint8))
    return Piece((0, *first), np.stack(layers))
