"""Finds the slices that hold only noise, as when the beam was lost, and any data bar.

A real layer is featureless too. But it blurs into the slices beside it, and if it is more than a
couple of slices thick, it is no darker than a pore.
"""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from smapdask.geometry import Box
from smapdask.runtime.blocks import Patch
from smapdask.runtime.runner import Runner
from smapdask.scanner.blanks import Blanks
from smapdask.scanner.data_bar import TALLEST, bar_rows
from smapdask.scanner.matter import centre_and_spread
from smapdask.scanner.scan import Scan
from smapdask.scanner.survey import WINDOW, Cells, survey

if TYPE_CHECKING:
    from smapdask.fit.sample import Sample

COLUMNS = 4  # through all slices, each as wide as a tile of the sample
MOST_CELLS = 1 << 22
FEWEST_CELLS = 48  # in a slice; with fewer, chance correlations pass for structure
FEWEST_GREYS = 65  # the means of an image of labels take fewer, and its slices are all meant
FEWEST_SLICES = 6
WIDEST_STRIP, MOST_STRIP_ROWS = 2048, 1024
MOST_LIKENESS = 0.35  # the correlation of a slice of noise with its neighbours
FAINT = 0.4  # of the usual variety of a slice
MOST_SPILL = 0.1  # of a real layer, a blur of half a voxel puts more into the slice beside it
THINNEST_LAYER = 3  # slices; nothing real is thinner, and yet so flat as to fill them exactly
MOST_THIN = 0.2  # of all slices; more are a laminate


def find_blanks(runner: Runner, scan: Scan, sample: Sample) -> tuple[Blanks, np.ndarray]:
    """With the local means (z, place) that it looked at, if any."""
    image = scan.image
    top, bottom = (0, 0) if image.data_bar else _bars(runner, scan)
    rows = range(top, image.shape[1] - bottom - image.data_bar)
    if not (columns := _columns(sample, rows, image.shape[0])):
        return Blanks((), top, bottom), np.empty((0, 0))
    zero = _finite(sample.patches[0][0].values[:, 0, 0, 0])
    seen = [survey(runner, scan, cells, zero) for cells in columns]
    greys, roughness = (
        np.hstack([each.reshape(image.shape[0], -1) for each in parts])
        for parts in zip(*((each.greys.mean(axis=0), each.roughness) for each in seen), strict=True)
    )
    return Blanks(tuple(blank_slices(greys, roughness)), top, bottom), greys


def blank_slices(greys: np.ndarray, roughness: np.ndarray) -> list[int]:
    """From the local means (z, place) and the differences between voxels there."""
    is_noisy = np.median(roughness, axis=0) > 0  # unlike padding
    greys, roughness = greys[:, is_noisy], roughness[:, is_noisy]
    if (
        greys.shape[1] < FEWEST_CELLS
        or len(np.unique(greys[:: len(greys) // 50 + 1])) < FEWEST_GREYS
    ):
        return []
    levels, variety = greys.mean(axis=1, dtype=float), greys.std(axis=1, dtype=float)
    shapes = (greys - levels[:, None]) / np.maximum(variety, 1e-30)[:, None]
    links = np.pad((shapes[1:] * shapes[:-1]).mean(axis=1), 1)
    is_noise = np.maximum(links[1:], links[:-1]) < MOST_LIKENESS
    is_noise &= variety <= roughness.mean(axis=1)
    wander = centre_and_spread(np.diff(levels))[1]
    is_apart = np.abs(levels - np.median(levels)) > 3 * (variety + wander)
    is_odd = is_noise & (is_apart | (variety < FAINT * np.median(variety)))
    if not is_odd.any() or is_odd.all():
        return []
    darkest = -np.inf if is_noise.mean() > 0.5 else np.quantile(greys[~is_noise], 0.002)
    blank = np.zeros_like(is_odd)
    for (run,) in scipy.ndimage.find_objects(scipy.ndimage.label(is_odd)[0]):
        is_thin = run.stop - run.start < THINNEST_LAYER and is_odd.mean() <= MOST_THIN
        if is_thin or levels[run].max() < darkest:
            sides = (run.start, -1), (run.stop - 1, 1)
            blank[run] = not any(_spills(levels, variety, is_odd, wander, *each) for each in sides)
    return np.flatnonzero(blank).tolist()


def _spills(
    levels: np.ndarray, variety: np.ndarray, is_odd: np.ndarray, wander: float, end: int, way: int
) -> bool:
    """Whether the slice beside the `end` of a run has moved towards it, from the next but one."""
    beside, further = end + way, end + 3 * way
    if not 0 <= beside < len(levels):
        return False
    further = int(np.clip(further, 0, len(levels) - 1))
    while is_odd[further]:
        further -= way
    for values, usual in ((levels, wander), (variety, centre_and_spread(np.diff(variety))[1])):
        gap, moved = values[end] - values[further], values[beside] - values[further]
        if moved * np.sign(gap) > MOST_SPILL * abs(gap) + 3 * usual:
            return True
    return False


def _columns(sample: Sample, rows: range, depth: int) -> list[Cells]:
    """Through the tiles that vary most, since those are in the specimen."""
    spreads = [_spread(tile[0].values[0]) for tile in sample.patches]
    sections = dict.fromkeys(
        Box(
            (0, max(box.start[1], rows.start), box.start[2]),
            (depth, min(box.stop[1], rows.stop), box.stop[2]),
        )
        for box in (sample.boxes[index] for index in np.argsort(spreads, kind="stable")[::-1])
    )
    columns = [Cells(box, (1, WINDOW, WINDOW)) for box in sections if min(box.shape) >= WINDOW]
    fit = np.cumsum([np.prod(cells.shape) for cells in columns]) <= MOST_CELLS
    return columns[: min(COLUMNS, int(fit.sum()))] if depth >= FEWEST_SLICES else []


def _spread(values: np.ndarray) -> float:
    return float(np.ptp(np.quantile(_finite(values.flat[:: values.size // 1000 + 1]), [0.1, 0.9])))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0).astype(float)


def _bars(runner: Runner, scan: Scan) -> tuple[int, int]:
    """A bar is in every slice, so it is sought in two, in case one of them is blank."""
    depth, height, width = scan.image.shape
    rows = min(int(TALLEST * height) + 2, height, MOST_STRIP_ROWS)
    strips = [
        (Box.at((z, start, 0), (1, rows, min(width, WIDEST_STRIP))), order)
        for z in {0, depth // 2}
        for start, order in ((0, 1), (height - rows, -1))
    ]
    found = runner.look(_bar_rows, [scan.image], strips)
    return max(found[::2]), max(found[1::2])


def _bar_rows(order: int, strip: Patch) -> int:
    return bar_rows(strip.values[0, 0, ::order])
