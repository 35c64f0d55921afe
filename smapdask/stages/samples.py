"""Sample tiles, spread over the volume by position and never by chunk."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Box, Level, Triple, compact_shape, shrunk, triple
from smapdask.model import GreyScale
from smapdask.runtime.blocks import Patch
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import BLOCK_VOXELS, Runner
from smapdask.stages.scan import Scan, fit_grey_scale, grey_codes, valid_voxels
from smapdask.volume import Volume

TILES = 64
TILE_VOXELS = 32**3
# Powers of 1/g, where g^4 = g + 1: their multiples fill a cube more evenly than random points.
EVEN_STEPS = 1.2207440846057596 ** -np.arange(1.0, 4.0)


@dataclass(frozen=True)
class Sample:
    """Tiles side by side along y, with invalid voxels between them. A small volume is one tile.

    Attributes:
        values: (c, z, y, x).
        valid: (z, y, x).
    """

    values: np.ndarray
    valid: np.ndarray
    level: Level

    def encoded(self) -> "EncodedSample":
        scales = tuple(fit_grey_scale(channel[self.valid]) for channel in self.values)
        codes = grey_codes(
            scales, Patch(self.values, (0, 0, 0)), Patch(self.valid[None], (0, 0, 0))
        )
        return EncodedSample(self.values, self.valid, self.level, scales, codes)

    @property
    def is_constant(self) -> bool:
        return not any(np.ptp(channel[self.valid].astype(float)) for channel in self.values)


@dataclass(frozen=True)
class EncodedSample(Sample):
    scales: tuple[GreyScale, ...]
    codes: np.ndarray

    @property
    def volume(self) -> Volume:
        """The codes."""
        return Volume(self.codes, "czyx", self.level.spacing)

    @property
    def scan(self) -> Scan:
        mask = None if self.valid.all() else Volume(self.valid, "zyx")
        return Scan(Volume(self.values, "czyx"), mask)


def draw_sample(runner: Runner, scan: Scan, gap: int, seed: int) -> Sample:
    """Tiles start at multiples of `gap` in the sample, and are at least `gap` apart."""
    shape = scan.image.shape
    if math.prod(shape) <= TILES * TILE_VOXELS:
        sample = _mosaic(runner, scan, [Box.whole(shape)], gap)
    else:
        tile = compact_shape(shape, TILE_VOXELS)
        sample = _mosaic(runner, scan, _boxes(_even_tiles(shape, tile, seed), tile, shape), gap)
        if sample.valid.sum() < TILES * TILE_VOXELS / 4 or sample.is_constant:
            found = _occupied_tiles(runner, scan, tile, seed)
            sample = _mosaic(runner, scan, _boxes(found, tile, shape), gap)
    if not sample.valid.any():
        cause = "the mask is empty, or all under it is" if scan.mask else "every voxel is"
        raise InputError(f"nothing to segment: {cause} NaN or infinite")
    if sample.is_constant:
        value = ", ".join(f"{value:g}" for value in sample.values[:, sample.valid][:, 0])
        raise InputError(f"nothing to segment: the image is constant (every voxel is {value})")
    return sample


def _even_tiles(shape: Triple, tile: Triple, seed: int) -> list[Triple]:
    points = np.random.default_rng(seed).random(3) + np.arange(8 * TILES)[:, None] * EVEN_STEPS
    tiles = (points % 1 * shape) // tile
    return list(dict.fromkeys(map(triple, tiles)))[:TILES]


def _boxes(tiles: list[Triple], tile: Triple, shape: Triple) -> list[Box]:
    starts = (triple(np.multiply(index, tile)) for index in sorted(tiles))
    return [Box.at(start, tile).grown(0, shape) for start in starts]


def _read(scan: Scan, box: Box) -> tuple[np.ndarray, np.ndarray]:
    values = scan.image.read(box)
    return values, valid_voxels(values, scan.mask.read(box) if scan.mask else None)


def _mosaic(runner: Runner, scan: Scan, boxes: list[Box], gap: int) -> Sample:
    depth, height, width = np.max([box.shape for box in boxes], axis=0).tolist()
    pitch = (math.ceil(height / gap) + 1) * gap
    shape = depth, pitch * (len(boxes) - 1) + height, width
    values = np.zeros((scan.image.channels, *shape), scan.image.dtype)
    valid = np.zeros(shape, bool)
    for index, (tile, tile_valid) in enumerate(runner.map(partial(_read, scan), boxes)):
        place = Box.at((0, index * pitch, 0), tile_valid.shape).slices()
        np.copyto(values[:, *place], tile, where=tile_valid)
        valid[place] = tile_valid
    return Sample(values, valid, Level(shape, scan.image.level.spacing))


@dataclass(frozen=True)
class _Lottery:
    """The tiles with the lowest tickets so far."""

    tickets: list[tuple[float, Triple]]

    def __add__(self, other: "_Lottery") -> "_Lottery":
        return _Lottery(sorted(self.tickets + other.tickets)[:TILES])


def _occupied_tiles(runner: Runner, scan: Scan, tile: Triple, seed: int) -> list[Triple]:
    """Look at the whole volume, for when the subject fills little of it."""
    block = triple(np.maximum(compact_shape(scan.image.shape, BLOCK_VOXELS // 2), tile))
    grid, function = Grid(scan.image.shape, block), partial(_draw_tickets, tile, seed)
    lottery = runner.map_blocks("Finding the subject", function, grid, scan.reads())
    return [index for _, index in lottery.tickets] or [(0, 0, 0)]


def _draw_tickets(
    tile: Triple, seed: int, core: Box, image: Patch, mask: Patch | None = None
) -> tuple[list[np.ndarray], _Lottery]:
    valid = valid_voxels(image.values, mask.values if mask else None)
    counts = shrunk(core.shape, tile)
    waits = np.random.default_rng([seed, *core.start]).exponential(size=counts)
    tickets = []
    for index in np.ndindex(counts):
        place = Box.at(triple(np.multiply(index, tile)), tile).slices()
        values = image.values[:, *place][:, valid[place]]
        if values.size:
            weight = values.shape[1] if (values != values[:, :1]).any() else 1e-3
            position = triple(np.add(index, shrunk(core.start, tile)))
            tickets.append((float(waits[index] / weight), position))
    return [], _Lottery(sorted(tickets)[:TILES])
