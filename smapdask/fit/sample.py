"""Sample tiles, spread over the volume by position and never by chunk."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from smapdask.errors import InputError
from smapdask.fit.grey_scale import fit_grey_scale
from smapdask.fit.greys import Greys
from smapdask.fit.judge import USUAL
from smapdask.fit.search import search_classes
from smapdask.geometry import Box, Level, Triple, shrunk, triple
from smapdask.kernels.counter_random import uniforms
from smapdask.model import GreyScale
from smapdask.runtime.blocks import Patch
from smapdask.runtime.footprint import encoding_bytes
from smapdask.runtime.grid import Grid, thinness
from smapdask.runtime.runner import Runner
from smapdask.runtime.tiles import TILE_VOXELS, tile_box, tile_shape
from smapdask.scanner.imaging import class_sizes
from smapdask.scanner.outliers import fade_into_saturation
from smapdask.scanner.scan import Encoder, Scan
from smapdask.smap.scales import deepest_pyramid
from smapdask.volume import Volume

TILES, FEW_TILES = 64, 8
MOST_OF_A_TILE = 0.9
MOST_SATURATED_SHARE = 0.03  # more than this is a phase, however clipped
# Powers of 1/g, where g^4 = g + 1: their multiples fill a cube more evenly than random points.
EVEN_STEPS = 1.2207440846057596 ** -np.arange(1.0, 4.0)


@dataclass(frozen=True)
class Tiles:
    """Tiles side by side along one axis, with no data between them. A small volume is one tile.

    Attributes:
        boxes: Where the tiles are in the volume.
        places: Where they are in the mosaic.
    """

    boxes: list[Box]
    places: list[Box]
    level: Level

    @staticmethod
    def of(boxes: list[Box], finest: Level) -> Tiles:
        sizes = np.max([box.shape for box in boxes], axis=0)
        # Along a thin edge, the gaps would take more room than the tiles.
        axis = max((1, 0, 2), key=lambda each: min(sizes[each], 32))
        # A gap of one coarsest site keeps the tiles apart at every scale.
        levels = finest.pyramid(deepest_pyramid(finest))[:-1]
        gap = max(math.prod(level.factors[axis] for level in levels), 8)
        pitch = (math.ceil(sizes[axis] / gap) + 1) * gap * np.eye(3, dtype=int)[axis]
        places = [Box.at(triple(index * pitch), box.shape) for index, box in enumerate(boxes)]
        level = Level(triple(pitch * (len(boxes) - 1) + sizes), finest.spacing)
        return Tiles(boxes, places, level)

    def assembled(self, tiles: Sequence[np.ndarray]) -> np.ndarray:
        whole = np.zeros((*tiles[0].shape[:-3], *self.level.shape), tiles[0].dtype)
        for place, tile in zip(self.places, tiles, strict=True):
            z, y, x = place.slices()
            whole[..., z, y, x] = tile
        return whole

    def volume_sites(self, flat: np.ndarray) -> np.ndarray:
        """Coordinates (3, n) in the volume, for flat indices into the tiles side by side."""
        sites = np.array(np.unravel_index(flat, self.level.shape))
        starts = np.array([place.start for place in self.places])
        axis = starts[-1].argmax()
        tile = starts[:, axis].searchsorted(sites[axis], "right") - 1
        return sites + (np.array([box.start for box in self.boxes]) - starts)[tile].T


@dataclass(frozen=True)
class EncodedSample(Tiles):
    """The sample as grey codes. `saturated` says whether saturated voxels were left out."""

    scales: tuple[GreyScale, ...]
    codes: np.ndarray
    scribbles: np.ndarray | None
    saturated: bool

    @cached_property
    def valid(self) -> np.ndarray:
        return self.codes[0] != 0

    @property
    def volume(self) -> Volume:
        return Volume(self.codes, "czyx", self.level.spacing)

    def has_phases_throughout(self, whole: Level) -> bool:
        """Whether a few tiles from all over a large scan each show two distinct classes."""
        if len(self.boxes) < TILES:
            return False
        few = Tiles.of(self.boxes[:: TILES // FEW_TILES], whole)
        tiles = [self.codes[:, *place.slices()] for place in self.places[:: TILES // FEW_TILES]]
        search = search_classes(Runner(), Greys.of(few.assembled(tiles), few.level))
        labels = search.full_labels(winner := search.winner())
        sizes = np.array(
            [class_sizes(labels[place.slices()], winner.count) for place in few.places]
        )
        is_mixed = sizes.max(axis=1) < MOST_OF_A_TILE * sizes.sum(axis=1)
        return winner.firmness >= USUAL.separation and bool(is_mixed.all())

    def on_scales(self, scales: tuple[GreyScale, ...]) -> EncodedSample:
        codes = np.empty_like(self.codes)
        for old, new, source, target in zip(self.scales, scales, self.codes, codes, strict=True):
            table = (old.decode(np.arange(old.levels + 1)) - new.low) / new.step + 1.5
            table.clip(1, new.levels).astype(np.uint16).take(source, out=target)
        return replace(self, scales=scales, codes=codes * self.valid)


@dataclass(frozen=True)
class Sample(Tiles):
    """The sample as it was read: for each tile, a patch of each of `Scan.reads`."""

    patches: list[list[Patch]]

    def cleaned(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """Values (c, z, y, x) and which are valid."""
        values, valid = zip(
            *(_cleaned(scan.encoder(), *tile) for tile in self.patches), strict=True
        )
        return self.assembled(values), self.assembled(valid)

    def under(self, scan: Scan) -> Sample:
        """The same tiles, with the mask that has been fitted to `scan` since."""
        assert scan.mask
        patches = [
            [tile[0], Patch(scan.mask.read(box), box.start), *tile[-1:] * bool(scan.scribbles)]
            for box, tile in zip(self.boxes, self.patches, strict=True)
        ]
        return replace(self, patches=patches)

    def topped_up(self, runner: Runner, scan: Scan, seed: int, wanted: Sequence[Box]) -> Sample:
        """This sample, unless the subject fills so little of it that its tiles must be sought."""
        sample, seen = self, self._valid_values(scan)
        is_sparse = seen.shape[1] < TILES * TILE_VOXELS / thinness(scan.image.shape) / 4
        if len(self.boxes) > 1 and (is_sparse or _is_constant(seen)):
            sample = read_tiles(runner, scan, wanted, _occupied_tiles(runner, scan, seed))
            seen = sample._valid_values(scan)
        if not seen.size:
            cause = "the mask is empty, or all under it is" if scan.mask else "every voxel is"
            raise InputError(f"nothing to segment: {cause} NaN or infinite")
        if _is_constant(seen):
            value = ", ".join(f"{value:g}" for value in seen[:, 0])
            raise InputError(f"nothing to segment: the image is constant (every voxel is {value})")
        return sample

    def _valid_values(self, scan: Scan) -> np.ndarray:
        values, valid = self.cleaned(scan)
        return np.array([channel[valid] for channel in values])

    def encoded(
        self, scan: Scan, scales: tuple[GreyScale, ...] = (), without_saturated: bool = False
    ) -> EncodedSample:
        values, valid = self.cleaned(scan)
        saturated = scan.corrections.outliers.saturated(values) & valid
        without_saturated &= bool(0 < saturated.sum() < MOST_SATURATED_SHARE * valid.sum())
        without_saturated = without_saturated and not fade_into_saturation(values, valid, saturated)
        valid = valid & ~saturated if without_saturated else valid
        scales = scales or tuple(fit_grey_scale(channel[valid]) for channel in values)
        encoder = scan.encoder(scales)
        blocks = [encoder(box, *tile) for box, tile in zip(self.boxes, self.patches, strict=True)]
        codes = self.assembled([block.codes for block in blocks]) * valid
        marks = [block.scribbles for block in blocks if block.scribbles is not None]
        scribbles = self.assembled(marks).astype(np.uint8) * valid if marks else None
        return EncodedSample(
            self.boxes, self.places, self.level, scales, codes, scribbles, without_saturated
        )


def draw_sample(runner: Runner, scan: Scan, seed: int, wanted: Sequence[Box] = ()) -> Sample:
    """The `wanted` tiles are among those drawn."""
    shape = scan.image.shape
    if math.prod(shape) * thinness(shape) <= TILES * TILE_VOXELS:
        sample = read_tiles(runner, scan, [Box.whole(shape)], [])
    else:
        sample = read_tiles(runner, scan, wanted, _even_tiles(shape, seed))
    return sample.topped_up(runner, scan, seed, wanted)


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[:, :1]).all())


def _cleaned(encoder: Encoder, *patches: Patch) -> tuple[np.ndarray, np.ndarray]:
    values, valid, _ = encoder.cleaned(*patches)
    if valid is None:
        return values, np.ones(values.shape[1:], bool)
    return np.where(valid, values, values.dtype.type(0)), valid


def _even_tiles(shape: Triple, seed: int) -> list[Triple]:
    points = np.random.default_rng(seed).random(3) + np.arange(8 * TILES)[:, None] * EVEN_STEPS
    tiles = ((points % 1 * shape) // tile_shape(shape)).astype(int).tolist()
    return list(dict.fromkeys(map(tuple, tiles)))[:TILES]


def _around(boxes: list[Box]) -> Box:
    starts, stops = np.transpose(boxes, (1, 0, 2))
    return Box(triple(starts.min(axis=0)), triple(stops.max(axis=0)))


def _cut_tiles(boxes: list[Box], *parts: Patch) -> dict[Box, list[Patch]]:
    # Copies, or each tile would keep alive all that it was cut from.
    return {
        box: [Patch(part[:, *box.slices(origin)].copy(), box.start) for part, origin in parts]
        for box in boxes
    }


def read_tiles(runner: Runner, scan: Scan, wanted: Sequence[Box], tiles: list[Triple]) -> Sample:
    finest = scan.image.level
    drawn = (tile_box(index, finest.shape) for index in tiles)
    boxes = sorted(list(dict.fromkeys([*wanted, *drawn]))[:TILES])
    mosaic = Tiles.of(boxes, finest)
    by_chunk = defaultdict(list)
    for box in boxes:
        by_chunk[triple(np.floor_divide(box.start, scan.image.read_unit))].append(box)
    groups = [(_around(group), group) for group in by_chunk.values()]
    patches = ChainMap(*runner.look(_cut_tiles, [read.volume for read in scan.reads()], groups))
    return Sample(boxes, mosaic.places, mosaic.level, [patches[box] for box in boxes])


@dataclass(frozen=True)
class _Lottery:
    """The tiles with the lowest tickets so far."""

    tickets: list[tuple[float, Triple]]

    def __add__(self, other: _Lottery) -> _Lottery:
        return _Lottery(sorted(self.tickets + other.tickets)[:TILES])


def survey_grid(runner: Runner, shape: Triple, voxel_bytes: float) -> Grid:
    """Blocks of whole tiles, whatever the user's chunks."""
    return replace(runner, edge=None).grid(shape, 1, voxel_bytes)


def _occupied_tiles(runner: Runner, scan: Scan, seed: int) -> list[Triple]:
    """Look at the whole volume, for when the subject fills little of it."""
    function = partial(_draw_tickets, scan.encoder(), seed)
    reads = [read._replace(halo=0) for read in scan.reads()]
    grid = survey_grid(runner, scan.image.shape, 2 * encoding_bytes(scan))
    lottery = runner.map_blocks("Finding the subject", function, grid, reads)
    return [index for _, index in lottery.tickets] or [(0, 0, 0)]


def _draw_tickets(
    encoder: Encoder, seed: int, core: Box, *source: Patch
) -> tuple[list[np.ndarray], _Lottery]:
    (image, valid), tile = _cleaned(encoder, *source), tile_shape(encoder.whole)
    counts = shrunk(core.shape, tile)
    waits = -np.log(uniforms(seed, shrunk(core.start, tile), counts, shrunk(encoder.whole, tile)))
    tickets = []
    for index in np.ndindex(counts):
        place = Box.at(triple(np.multiply(index, tile)), tile).slices()
        values = image[:, *place][:, valid[place]]
        if values.size:
            weight = 1e-3 if _is_constant(values) else values.shape[1]
            position = triple(np.add(index, shrunk(core.start, tile)))
            tickets.append((float(waits[index] / weight), position))
    return [], _Lottery(sorted(tickets)[:TILES])
