"""Flaws with more detail than a sample holds. Each takes a pass, on scans that show it."""

import itertools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from smapdask.fit.backfit import Backfit, supported_term
from smapdask.fit.sample import EncodedSample, read_tiles
from smapdask.geometry import Box, Level, compact_shape, triple
from smapdask.measure.patchwork import Patchwork, Piece
from smapdask.runtime.blocks import Patch
from smapdask.runtime.footprint import encoding_bytes
from smapdask.runtime.runner import Runner
from smapdask.scanner import drift
from smapdask.scanner.brightness import Brightness, Term
from smapdask.scanner.cells import Cells
from smapdask.scanner.flaws import DRIFT, FLAWS
from smapdask.scanner.overview import overview
from smapdask.scanner.residuals import Plateaus
from smapdask.scanner.scan import Encoder, Scan
from smapdask.scanner.tables import Residuals

DRIFT_COLUMNS, MOST_DRIFT_VALUES = 64**2, 1 << 22
PROBE_SLICES, PROBE_VOXELS = 8, 1 << 19
RESIDUAL_BYTES = 36  # a voxel: local means, distances, labels and residuals

# (channel, flaw, cells)
Wanted = list[tuple[int, str, Cells]]


def steps_of(means: np.ndarray, level: Level, plain: Brightness, every: bool = False) -> Brightness:
    """With any steps along z, from local means (c, z, y, x) in its codes; NaN is no data."""
    tables = [
        drift.steps(own.reshape(len(own), -1) - pivot, every)
        for own, pivot in zip(means, plain.pivots, strict=True)
    ]
    terms = tuple(
        tuple(
            Term(DRIFT, cells, table[..., None, None], float(table[0].std()))
            for cells in drift.cells(level)
        )
        if table is not None
        else ()
        for table in tables
    )
    return replace(plain, terms=terms)


class SliceMeans:
    """A few thousand local means of every slice, which is all that drift needs."""

    def __init__(self, runner: Runner, scan: Scan, plain: Brightness) -> None:
        (depth, height, width), self.level = scan.image.shape, scan.image.level
        columns = min(DRIFT_COLUMNS, MOST_DRIFT_VALUES // (depth * len(plain.scales)))
        stride = math.ceil(math.sqrt(height * width / max(columns, 2 * drift.FEWEST_VOXELS)))
        means = overview(runner, scan, plain.scales, (1, stride, stride), 2, "Measuring the drift")
        level = Level(triple(means.shape[1:]), (1, 1e3, 1e3))  # its columns are no neighbours
        codes, whole = np.nan_to_num(means + 0.5).astype(np.uint16), [Box.whole(level.shape)]
        sample = EncodedSample(whole, whole, level, plain.scales, codes, None, False)
        self.fit, self.means, self.plain = Backfit(sample, level, plain), means, plain

    def started(self, every: bool = False) -> Brightness:
        """Begin anew from the steps along z."""
        self.fit.take(steps_of(self.means, self.fit.whole, self.plain, every))
        return self.brightness()

    def brightness(self) -> Brightness:
        """Its terms, for the scan itself."""
        terms = tuple(
            tuple(term._replace(cells=cells) for term in own for cells in drift.cells(self.level))
            for own in self.fit.brightness.terms
        )
        return replace(self.fit.brightness, terms=terms)


def with_fine_flaws(
    runner: Runner, scan: Scan, brightness: Brightness, plateaus: Plateaus
) -> Brightness:
    """Rings and stripes are sought in the middle, and if found, measured all over the scan."""
    scan = replace(scan, corrections=replace(scan.corrections, uneven=brightness))
    wanted, level = _shown_in_the_middle(runner, scan, brightness, plateaus), scan.image.level
    if not wanted:
        return brightness
    voxel_bytes = encoding_bytes(scan) + RESIDUAL_BYTES + 4 * scan.image.channels
    grid = runner.grid(level.shape, 2 * (plateaus.halo + scan.corrections.halo), voxel_bytes)
    function = partial(
        _block_sums, scan.encoder(brightness.scales), level, brightness.pivots, plateaus, wanted
    )
    names = " and ".join(dict.fromkeys(flaw for _, flaw, _ in wanted))
    found = runner.map_blocks(f"Measuring {names}", function, grid, scan.reads(plateaus.halo))
    terms = list(brightness.terms)
    for index, (c, flaw, cells) in enumerate(wanted):
        piece, sums = found.pieces.pop(index), np.zeros((2, *cells.shape, 5), np.int64)
        sums[*map(slice, piece.start, piece.stop)] = piece.values
        terms[c] += tuple(filter(None, [supported_term(flaw, cells, sums, plateaus, c)]))
    return replace(brightness, terms=tuple(terms))


def _shown_in_the_middle(
    runner: Runner, scan: Scan, brightness: Brightness, plateaus: Plateaus
) -> Wanted:
    level, wanted = scan.image.level, Wanted()
    slices = min(level.shape[0], PROBE_SLICES)
    _, height, width = compact_shape((1, *level.shape[1:]), PROBE_VOXELS // slices)
    shape = np.minimum((slices, height, width), level.shape)
    box = Box.at(triple((level.shape - shape) // 2), shape)
    codes = scan.encoder(brightness.scales)(
        box, *read_tiles(runner, scan, [box], []).patches[0]
    ).codes
    labels = plateaus.interiors(plateaus.local_means(codes, level), level)
    for c, pivot in enumerate(brightness.pivots):
        seen = plateaus.residuals(codes, labels, c, pivot, box)
        for name, flaw in FLAWS.items():
            if not flaw.is_fine:
                continue
            # First as if this were all: the cells of a large scan are coarse, and few of them here.
            alone = seen._replace(box=Box.whole(box.shape))
            shown = [
                _is_shown(name, cells, alone, plateaus, c)
                for cells in flaw.cells(Level(box.shape, level.spacing), alone)
            ]
            tried = itertools.compress(flaw.cells(level, seen), shown) if any(shown) else ()
            wanted += [
                (c, name, each) for each in tried if _is_shown(name, each, seen, plateaus, c)
            ]
    return wanted


def _is_shown(flaw: str, cells: Cells, seen: Residuals, plateaus: Plateaus, c: int) -> bool:
    touched, sums = seen.sums(cells)
    # Only the slices that it touches. Within them, a cell's place may matter.
    whole = np.zeros((2, len(sums[0]), *cells.shape[1:], 5), np.int64)
    whole[:, :, *touched.slices()[1:]] = sums
    return supported_term(flaw, cells, whole, plateaus, c) is not None


def _block_sums(
    encoder: Encoder,
    level: Level,
    pivots: np.ndarray,
    plateaus: Plateaus,
    wanted: Wanted,
    core: Box,
    *source: Patch,
) -> tuple[list[np.ndarray], Patchwork]:
    box = core.grown(plateaus.halo, level.shape)
    codes, inner, found = encoder(box, *source).codes, core.slices(box.start), Patchwork({})
    labels = plateaus.interiors(plateaus.local_means(codes, level), level)[inner]
    for index, (c, _, cells) in enumerate(wanted):
        touched, sums = plateaus.residuals(codes[:, *inner], labels, c, pivots[c], core).sums(cells)
        found.pieces[index] = Piece((0, *touched.start, 0), sums)
    return [], found
