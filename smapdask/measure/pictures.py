"""The planes that the report shows, gathered from the blocks as they are labelled."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Level, triple
from smapdask.measure.patchwork import Patchwork, Piece
from smapdask.model import Model

# Where each plane lies along its axis, and where its detail lies in it, as shares of the volume.
PLACES = ((0.1, 0.3, 0.3), (0.3, 0.3, 0.7), (0.5, 0.5, 0.5), (0.7, 0.7, 0.3), (0.9, 0.7, 0.7))
OVERVIEW_PIXELS, DETAIL_PIXELS = 352, 112
FLAT_ZOOM = 3  # a 2D image has one plane, so that one can be larger
WINDOW_SPREADS = 2.5


class View(NamedTuple):
    """The voxels of a picture: their positions along z, y and x, one only along `axis`."""

    axis: int
    is_detail: bool
    sites: tuple[range, ...]

    @property
    def position(self) -> int:
        return self.sites[self.axis][0]

    @property
    def across(self) -> list[int]:
        """The axes of its rows and its columns."""
        return [axis for axis in range(3) if axis != self.axis]


class Picture(NamedTuple):
    """uint8 (row, column). A grey of 0 is no data; the others span `grey_window`."""

    view: View
    greys: np.ndarray
    labels: np.ndarray


class GreyRange(NamedTuple):
    channel: int
    black: float
    white: float


@lru_cache(maxsize=4)
def views(level: Level) -> tuple[View, ...]:
    """Whole planes. Where those must skip voxels, also a square of each that skips none."""
    shape, spacing = level
    axes = [a for a in range(3) if all(shape[b] > 1 for b in range(3) if b != a)] or [0]
    zoom = FLAT_ZOOM if len(axes) == 1 else 1
    strides = [math.ceil(size / (OVERVIEW_PIXELS * zoom)) for size in shape]
    whole = [range(step // 2, size, step) for size, step in zip(shape, strides, strict=True)]
    found = []
    for axis in axes:
        across = [a for a in range(3) if a != axis]
        side = DETAIL_PIXELS * zoom * min(spacing[a] for a in across)
        # In a thin stack several places fall in one plane; the most central one keeps it.
        inwards = sorted(PLACES, key=lambda place: -abs(place[0] - 0.5))
        for position, centre in sorted({int(at * shape[axis]): c for at, *c in inwards}.items()):
            sites = [*whole[:axis], range(position, position + 1), *whole[axis + 1 :]]
            found.append(View(axis, False, tuple(sites)))
            if max(strides) > 1:
                for a, share in zip(across, centre, strict=True):
                    sites[a] = _around(share * shape[a], math.ceil(side / spacing[a]), shape[a])
                found.append(View(axis, True, tuple(sites)))
    return tuple(found)


def _around(centre: float, count: int, size: int) -> range:
    start = max(min(int(centre - count / 2), size - count), 0)
    return range(start, min(start + count, size))


def grey_window(model: Model) -> GreyRange:
    """The channel that tells the classes apart best, and the values that they cover in it."""
    means = np.array([mixture.mean for mixture in model.mixtures])
    spreads = np.sqrt([mixture.covariance.diagonal() for mixture in model.mixtures])
    channel = int((means.std(axis=0) / spreads.mean(axis=0)).argmax())
    mean, reach = means[:, channel], WINDOW_SPREADS * spreads[:, channel]
    return GreyRange(channel, float((mean - reach).min()), float((mean + reach).max()))


def cut_pictures(
    model: Model, level: Level, core: Box, codes: np.ndarray, labels: np.ndarray
) -> Patchwork:
    """A piece (grey or label, z, y, x) of each view that meets `core`, whose voxels are given."""
    channel, black, white = grey_window(model)
    pieces = Patchwork({})
    for index, view in enumerate(views(level)):
        first, last = (
            triple(
                len(range(along.start, min(along.stop, end), along.step))
                for along, end in zip(view.sites, corner, strict=True)
            )
            for corner in core
        )
        if 0 in Box(first, last).shape:
            continue
        inside = tuple(
            slice(along[a] - start, along[b - 1] - start + 1, along.step)
            for along, a, b, start in zip(view.sites, first, last, core.start, strict=True)
        )
        shares = (model.grey_scales[channel].decode(codes[channel][inside]) - black) / (
            white - black
        )
        greys = (1.5 + 254 * shares.clip(0, 1)).astype(np.uint8) * (labels[inside] != 0)
        pieces.pieces[index] = Piece((0, *first), np.stack([greys, labels[inside]]))
    return pieces


def assemble_pictures(level: Level, mosaic: Patchwork) -> list[Picture]:
    return [
        Picture(view, *mosaic.pieces[index].values.squeeze(1 + view.axis))
        for index, view in enumerate(views(level))
    ]
