"""The one judge of every candidate: its description length, and whether its classes are phases."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smapdask.fit.description import Description
from smapdask.fit.distinctness import LEAST_RELIEF, Border, Relief, borders
from smapdask.fit.regions import Regions

# What a class costs of itself: some nats a voxel, and a share of all that the classes save.
CLASS_COST, CLASS_SHARE = 2e-4, 0.004
# In a very smooth image the noise's model predicts everything, and labels save next to nothing.
# So a clear gap in grey counts too: this share of the nats that it saves in the histogram.
GAP_WEIGHT, CLEAR_GAPS = 0.05, (5.5, 12)
# A border that is a little short of the standard is allowed, but its candidate counts for less.
FAINT_SEPARATION, FAINT_SHARE = 0.8, 0.65
# Two classes need no valley if both are common: 0.3 nats a voxel is 9% against 91%.
LEAST_WEIGHT, LEAST_SEPARATION = 0.3, 1.7
RARE_SHARE, COMMON_WEIGHT = 0.02, 0.1  # the weight is that of 2% against 98%
NO_VALLEY = 3.0  # a flat histogram has 2.9
LEAST_STEP = 1.1  # an edge's steepness over that of a class between two others
BULK = 10
# Fringes measured 12 and 33, and phases at most 2.6.
MOST_RIM_RATIO = 5.0
SAME_SHARE = 0.03  # candidates that differ in less of each class are the same


class Standard(NamedTuple):
    """How strict the judge is.

    Attributes:
        label_weight: What a nat of labels counts against a nat of image. On simulated scans true
            classes saved over 0.3 nats for each, and false ones mostly under 0.15.
        separation: What each border needs. True classes mostly had over 3.9, and cuts through one
            phase under 3.5.
    """

    label_weight: float = 0.27
    separation: float = 3.7


USUAL = Standard()


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to label the sample.

    Attributes:
        source: What proposed it.
        classes: 0..K-1 for each region.
        saving: The nats a voxel by which its labels shorten the image's description.
        gaps: What its clear gaps in grey add to that.
        label_cost: The nats a voxel of the labels themselves.
        splits_noise: Whether some border cuts through what looks like smooth noise.
        spent_on_edges: Whether some class is only the slope of an edge, or a fringe along one.
    """

    source: str
    classes: np.ndarray
    borders: list[Border]
    saving: float
    gaps: float
    label_cost: float
    splits_noise: bool
    spent_on_edges: bool

    @property
    def count(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def separation(self) -> float:
        return min((border.separation for border in self.borders), default=np.inf)

    @property
    def firmness(self) -> float:
        """The least separation between common classes, or else of the main border."""
        most = max((border.weight for border in self.borders), default=0)
        common = (b.separation for b in self.borders if b.weight >= min(COMMON_WEIGHT, most))
        return min(common, default=np.inf)

    @property
    def by_spread(self) -> bool:
        return any(border.by_spread for border in self.borders)

    def score(self, standard: Standard = USUAL) -> float:
        """Nats a voxel saved in all; one class scores 0."""
        net = self.saving + self.gaps - standard.label_weight * self.label_cost
        return net - (self.count - 1) * (CLASS_SHARE * abs(net) + CLASS_COST)

    def holds_phases(self, standard: Standard = USUAL) -> bool:
        return are_apart(self.borders, standard) and not (self.splits_noise or self.spent_on_edges)

    def merit(self, standard: Standard = USUAL) -> float:
        faint = sum(border.separation < standard.separation for border in self.borders)
        return self.score(standard) * FAINT_SHARE ** (faint if self.count > 2 else 0)


def are_apart(found: list[Border], standard: Standard) -> bool:
    if divides_in_two(found):
        return found[0].separation >= LEAST_SEPARATION
    return all(
        border.separation >= standard.separation * (1 if border.by_spread else FAINT_SEPARATION)
        for border in found
    )


def divides_in_two(found: list[Border]) -> bool:
    return len(found) == 1 and found[0].weight > LEAST_WEIGHT and not found[0].by_spread


class Judge:
    """Weighs candidates for the classes of one set of regions, and remembers them all."""

    def __init__(self, regions: Regions) -> None:
        self.regions, self.description, self.relief = regions, Description(regions), Relief(regions)
        nothing, labels = np.zeros(len(regions.sizes), np.uint8), regions.greys.valid.view(np.uint8)
        self.plain_cost = self.description.image_cost(labels, regions.centres(nothing), False)
        self.candidates = [Candidate("one class", nothing, [], 0, 0, 0, False, False)]

    def are_alike(self, first: np.ndarray, second: np.ndarray) -> bool:
        if first.max() != second.max():
            return False
        sizes, differs = self.regions.sizes, self.regions.sizes * (first != second)
        moved = np.bincount(first, differs) + np.bincount(second, differs)
        return bool((moved <= SAME_SHARE * np.bincount(first, sizes)).all())

    def weigh(
        self, source: str, classes: np.ndarray, found: list[Border] | None = None
    ) -> Candidate:
        found = found or borders(self.regions, classes)
        by_spread = any(border.by_spread for border in found)
        labels, centres = self.regions.labels(classes, by_spread), self.regions.centres(classes)
        saving = self.plain_cost - self.description.image_cost(labels, centres, by_spread)
        by_grey = [border for border in found if not border.by_spread]
        profiles = [self.relief.across(border, classes) for border in by_grey]
        splits_noise = any(border.is_tail for border in found) or any(
            profile.max() < LEAST_RELIEF * profile.min() and border.separation < USUAL.separation
            for border, profile in zip(by_grey, profiles, strict=True)
        )
        on_edges = self._has_a_slope(classes, by_grey, profiles) or self._has_a_rim(by_grey, labels)
        nats = saving, self._gaps(classes, found), self.description.label_cost(labels)
        return Candidate(source, classes, found, *nats, splits_noise, on_edges)

    def _gaps(self, classes: np.ndarray, found: list[Border]) -> float:
        """A rare class between two others does not close the gap between those."""
        every = {border.pair: border for border in found}
        if len(found) > 1 and min(border.weight for border in found) < COMMON_WEIGHT:
            every |= {each.pair: each for each in borders(self.regions, classes, RARE_SHARE)}
        weights, gaps = np.reshape([(b.weight, b.separation) for b in every.values()], (-1, 2)).T
        return GAP_WEIGHT * float(weights @ np.log(gaps.clip(*CLEAR_GAPS) / CLEAR_GAPS[0]))

    def _has_a_slope(
        self, classes: np.ndarray, found: list[Border], profiles: list[np.ndarray]
    ) -> bool:
        """A class between two others must be flatter than the edges that lead to them.

        One that is many times larger than a common neighbour cannot be only its edge.
        """
        shares = np.bincount(classes, self.regions.sizes) / self.regions.sizes.sum()
        for border, profile in zip(found, profiles, strict=True):
            for end in (0, 1):
                is_bulk = (
                    RARE_SHARE < shares[border.pair[1 - end]] < shares[border.pair[end]] / BULK
                )
                is_steep = profile[1:-1].max() < LEAST_STEP * profile[-end]
                if is_steep and not is_bulk and _lies_between(found, border, end):
                    return True
        return False

    def _has_a_rim(self, found: list[Border], labels: np.ndarray) -> bool:
        """An outermost grey that is only found beside a far one is the overshoot of its edge."""
        return any(
            self.relief.rim_ratio(labels, border.pair[end], border.pair[1 - end]) > MOST_RIM_RATIO
            for border in found
            for end in (0, 1)
            if _lies_between(found, border, end) and not _lies_between(found, border, 1 - end)
        )


def _lies_between(found: list[Border], border: Border, end: int) -> bool:
    """Whether the class at this end of a border has another neighbour on its far side."""
    own, inwards = border.pair[end], border.axis * (2 * end - 1)
    return any(
        inwards @ other.axis * (1 - 2 * other.pair.index(own)) > 0.9
        for other in found
        if other is not border and own in other.pair
    )
