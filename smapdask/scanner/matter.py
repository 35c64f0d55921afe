"""Tells matter from its surroundings, which are whatever fills the outskirts of the scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import scipy

from smapdask.scanner.envelope import NEIGHBOURS
from smapdask.scanner.survey import Survey, smoothed

FEWEST_CELLS = 8  # along two axes
OUTSKIRTS = 0.05  # of the field of view
SMOOTHINGS = (
    0.0,
    0.7,
    1.1,
    1.7,
    2.6,
)  # cells; the least that lifts matter out of the noise is used
NOISE_SPREADS = 3.5  # what lies further than this from the surroundings' grey is not their noise
DIMMEST = 0.15  # the quantile of the matter that stands for its dimmest phase
CREST = 0.75  # of the highest neighbour: a lower cell is on the flank of an edge
LEAST_QUIET = 2.0  # surroundings of pure noise are at least so much rougher than the specimen
CLEAN = 1e-3  # of the contrast: the spread given to surroundings that have none
SPECK = 1e-4  # of all matter
MOST_IN_OUTSKIRTS = 0.3  # matter's share of them, over its share of the whole field


class Field(NamedTuple):
    """The cells that are trusted to have been scanned, and the outermost of them."""

    cells: np.ndarray
    outskirts: np.ndarray


@dataclass(frozen=True)
class Matter:
    """What stands out from the surroundings.

    Attributes:
        contrast: By how much, so that 1 is half the contrast of the dimmest phase.
        noise: The surroundings' spread, in that unit.
        is_clear: Whether that half is out of reach of their noise.
        smoothing: The Gaussian that this took, in cells.
        kind: Whether it is "brighter", "darker" or "quieter" than they are.
    """

    contrast: np.ndarray
    noise: float
    is_clear: bool
    smoothing: float
    kind: str
    field: Field

    @cached_property
    def peaks(self) -> np.ndarray:
        return scipy.ndimage.maximum_filter(self.contrast, 3)

    @cached_property
    def pieces(self) -> np.ndarray:
        """A number for each connected piece, and 0 for the rest and for specks of noise."""
        # A thing that nowhere comes near the dimmest phase, such as a faint sleeve, is no matter.
        above = (self.contrast > 1) & (self.peaks > 1.5)
        # Blur carries a bright phase past the dimmest one's level, so it ends at its own half.
        above &= scipy.ndimage.minimum_filter(above, 3) | (2 * self.contrast > self.peaks)
        labels, count = scipy.ndimage.label(above, NEIGHBOURS)
        sizes, in_field, strong = (
            np.bincount(labels[cells], minlength=count + 1)
            for cells in (above, above & self.field.cells, self.contrast > 1 + 2.5 * self.noise)
        )
        return labels * ((2 * in_field > sizes) & (20 * strong > sizes))[labels]

    @cached_property
    def solid(self) -> np.ndarray:
        return self.pieces > 0

    @cached_property
    def sizable(self) -> np.ndarray:
        """The solid without dust and hot pixels."""
        sizes = np.bincount(self.pieces[self.solid])
        return (sizes > SPECK * sizes.sum())[self.pieces]

    @property
    def share(self) -> float:
        return float(self.solid[self.field.cells].mean())

    @property
    def extent(self) -> np.ndarray:
        """For each axis, the first and last cells between which nearly all of it lies."""
        sums = (self.solid.sum(axis=others).cumsum() for others in ((1, 2), (0, 2), (0, 1)))
        return np.array([each.searchsorted(each[-1] * np.array([0.01, 0.99])) for each in sums])

    @property
    def crests(self) -> np.ndarray:
        """Solid cells that show their phase's own grey."""
        return self.solid & (self.contrast >= CREST * self.peaks)

    @property
    def is_surrounded(self) -> bool:
        """Whether it keeps away from the outskirts, as no material that fills the scan does."""
        everywhere, outermost = ((self.contrast[cells] > 1).mean() for cells in self.field)
        return bool(outermost <= MOST_IN_OUTSKIRTS * everywhere and self.solid.any())


def readings(seen: Survey, valid: np.ndarray) -> Iterator[Matter]:
    """The ways to read the `valid` cells as matter in surroundings, the likeliest first."""

    @cache
    def greys(sigma: float) -> np.ndarray:
        return np.array([smoothed(channel, valid, seen.steps, sigma) for channel in seen.greys])

    @cache
    def quiet(sigma: float) -> np.ndarray:
        return -smoothed(seen.roughness, valid, seen.steps, max(sigma, 0.7))[None]

    kinds: dict[str, Callable[[float], np.ndarray]]
    kinds = {"quieter": quiet, "brighter": greys, "darker": lambda sigma: -greys(sigma)}
    for field in fields(valid, seen.steps):
        for kind, values in kinds.items():
            if kind == "quieter" and not _has_a_quiet_part(-quiet(1.7)[0], field):
                continue
            if matter := _standing_out(values, valid, field, kind):
                yield matter


def fields(valid: np.ndarray, steps: np.ndarray) -> Iterator[Field]:
    """First the circle that CT reconstructs, as its corners may hold anything, and then all."""
    if not (columns := valid.any(axis=0)).any() or np.sort(valid.shape)[1] < FEWEST_CELLS:
        return
    height, width = valid.shape[1:]
    y, x = np.ix_(range(height), range(width))
    radii = np.hypot((2 * y + 1) / height - 1, (2 * x + 1) / width - 1)
    is_square = abs(height * steps[1] - width * steps[2]) < 0.05 * width * steps[2]
    circle = columns & (radii < 1)
    if is_square and 0 < circle.sum() < 0.95 * columns.sum():
        cells = valid & circle
        yield Field(cells, cells & (radii >= np.quantile(radii[circle], 1 - OUTSKIRTS)))
    centre = np.argwhere(columns).mean(axis=0)
    radii = np.hypot((y - centre[0]) / height, (x - centre[1]) / width)
    yield Field(valid, valid & (radii >= np.quantile(radii[columns], 1 - OUTSKIRTS)))


def centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The median, and the standard deviation that the median distance from it stands for."""
    centre = np.median(values)
    return float(centre), float(1.48 * np.median(np.abs(values - centre)))


def _has_a_quiet_part(roughness: np.ndarray, field: Field) -> bool:
    """A clipped grey is quieter still, and is no sign."""
    outermost, everywhere = np.median(roughness[field.outskirts]), roughness[field.cells]
    quiet = everywhere[everywhere < outermost / LEAST_QUIET]
    return bool(quiet.size > 0.005 * everywhere.size and np.median(quiet) > 0.01 * outermost)


def _standing_out(
    values: Callable[[float], np.ndarray], valid: np.ndarray, field: Field, kind: str
) -> Matter | None:
    """Matter is what passes half the contrast of its own dimmest phase, in any channel."""
    best, clearest = None, 0.0
    for sigma in SMOOTHINGS:
        scores = np.max([_in_spreads(channel, field) for channel in values(sigma)], axis=0) * valid
        if (level := _half_of_dimmest(scores, field.cells)) > clearest:
            unit, clearest = max(level, NOISE_SPREADS), level
            best = Matter(scores / unit, 1 / unit, level > NOISE_SPREADS, sigma, kind, field)
            if best.is_clear:
                break
    return best


def _in_spreads(values: np.ndarray, field: Field) -> np.ndarray:
    centre, spread = centre_and_spread(values[field.outskirts])
    floor = CLEAN * float(np.abs(values[field.cells] - centre).max())
    return (values - centre) / (max(spread, floor) or 1)


def _half_of_dimmest(scores: np.ndarray, cells: np.ndarray) -> float:
    """A level is raised from the noise until it is half of the dimmest crests above it."""
    if not (chosen := cells & (scores > NOISE_SPREADS)).any():
        return 0.0
    chosen &= scores >= CREST * scipy.ndimage.maximum_filter(scores, 3)
    crests, level = np.sort(scores[chosen]), NOISE_SPREADS
    while crests.size:
        # Those just above the level count less, or the noise would outvote a small specimen.
        weights = np.cumsum(np.clip(crests - level, 0, level), dtype=float)
        half = float(crests[weights.searchsorted(DIMMEST * weights[-1])]) / 2
        if half < 1.02 * level:
            return half
        level = half
    return 0.0
