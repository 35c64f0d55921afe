"""Whether the classes of a candidate are phases: apart in grey, and bounded by real edges.

In a clean or smooth image any further cut shortens the description, so that alone would spend
classes on mottle, on the slopes of edges and on fringes.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from smapdask.fit.description import stratified
from smapdask.fit.regions import Regions

SITES = 120_000
STATIONS = (0, 0.35, 0.5, 0.65, 1)  # from one class's grey to the other's
STATION_WIDTH = 0.1
# Smooth noise is equally steep at every grey. Four kinds of it varied by at most 3%.
LEAST_RELIEF = 1.1
TAIL_SHARE, TAIL_MARGIN = 0.02, 0.5  # the margin is in spreads, beyond a Gaussian tail's median
RIM_REACH = 3.0  # voxels


class Border(NamedTuple):
    """Two classes with no other between their greys.

    Attributes:
        separation: The gap between their medians, in their own spreads. Halving a Gaussian gives
            2.3, and halving a flat histogram 2.9.
        weight: The nats a voxel that it takes to tell which of the two it is.
        by_spread: Whether they differ in spread more than in grey.
        is_tail: Whether the smaller is rare, and no farther out than the larger one's own tail.
        axis, ends: The direction from one to the other among the features, and their medians on it.
    """

    pair: tuple[int, int]
    separation: float
    weight: float
    by_spread: bool
    is_tail: bool
    axis: np.ndarray
    ends: tuple[float, float]


def borders(regions: Regions, classes: np.ndarray, least_share: float = 0) -> list[Border]:
    """Among the classes that hold at least so much of the sample."""
    centres, members = regions.centres(classes), _members(classes)
    totals, found = np.bincount(classes, regions.sizes), []
    among = np.flatnonzero(totals >= least_share * totals.sum()).tolist()
    for a, b in ((among[i], among[j]) for i, j in _neighbours(centres[among, :-1])):
        step, own = centres[b] - centres[a], (members[a], members[b])
        # Beside a very strong edge the local spread varies more than a grey that parts them better.
        may_be_by_spread = abs(step[-1]) > 2 * np.linalg.norm(step[:-1])
        ways = (True, False) if may_be_by_spread else (False,)
        tried = (_border(regions, (a, b), own, step, by_spread) for by_spread in ways)
        found.append(max(tried, key=lambda border: border.separation))
    return found


def _border(
    regions: Regions,
    pair: tuple[int, int],
    members: tuple[np.ndarray, np.ndarray],
    step: np.ndarray,
    by_spread: bool,
) -> Border:
    sizes = [regions.sizes[each] for each in members]
    axis = step * ((np.arange(len(step)) == len(step) - 1) == by_spread)
    axis /= max(np.linalg.norm(axis), 1e-12)
    low, middle, high = np.transpose([
        _quantiles(axis @ regions.features[:, each], own, (0.16, 0.5, 0.84))
        for each, own in zip(members, sizes, strict=True)
    ])  # fmt: skip
    spread = np.sqrt(np.mean((high - low) ** 2) / 4 + 1e-8)
    shares = np.array([own.sum() for own in sizes]) / regions.sizes.sum()
    weight = -shares @ np.log(shares / shares.sum())
    ends = float(middle[0]), float(middle[1])
    gap, rare = ends[1] - ends[0], shares.min() / shares.sum()
    tail = (TAIL_MARGIN - ndtri(rare / 2)) * (high - low)[shares.argmax()] / 2
    is_tail = bool(rare < TAIL_SHARE and gap < tail)
    return Border(pair, gap / spread, weight, by_spread, is_tail, axis, ends)


def halfway(regions: Regions, classes: np.ndarray) -> np.ndarray:
    """With each border halfway between its two medians, where labelling will put the edges.

    A class that is only the far end of a tail then takes in more of it, and loses its separation.
    """
    classes = classes.copy()
    for border in borders(regions, classes):
        (a, b), middle = border.pair, sum(border.ends) / 2
        among = np.flatnonzero((classes == a) | (classes == b))
        classes[among] = np.where(border.axis @ regions.features[:, among] < middle, a, b)
    return classes


class Relief:
    """How steep the image is at each grey."""

    def __init__(self, regions: Regions) -> None:
        self.greys, local = regions.greys, regions.local.reshape(len(regions.local), -1)
        valid, usable = np.pad(self.greys.valid, 1), np.pad(self.greys.valid, 1)
        axes = [axis for axis, size in enumerate(self.greys.valid.shape) if size > 2]
        for axis in axes:
            usable &= np.roll(valid, 1, axis) & np.roll(valid, -1, axis)
        sites = np.flatnonzero(usable if usable.any() else valid)
        chosen, self.weights = stratified(local[0].take(sites), SITES)
        sites, squares = sites[chosen], np.full(len(chosen), 1e-6)
        for axis in axes:
            after, before = (local[:-1].take(sites + s * valid.strides[axis], 1) for s in (1, -1))
            squares += ((after - before) ** 2).sum(axis=0) * self.greys.level.closeness[axis] ** 2
        self.points, self.logs = local.take(sites, 1), self.weights * np.log(squares) / 2
        self.regions = regions.numbers.take(sites) - 1

    def across(self, border: Border, classes: np.ndarray) -> np.ndarray:
        """The typical steepness at each of STATIONS; infinite where no voxel has that grey."""
        own = classes.take(self.regions)
        among = np.flatnonzero((own == border.pair[0]) | (own == border.pair[1]))
        first, last = border.ends
        places = (border.axis @ self.points[:, among] - first) / max(last - first, 1e-9)
        near = np.abs(places - np.c_[list(STATIONS)]) < STATION_WIDTH
        totals = near @ self.weights[among]
        return np.where(
            totals > 0, np.exp(near @ self.logs[among] / np.maximum(totals, 1e-30)), np.inf
        )

    def rim_ratio(self, labels: np.ndarray, inner: int, outer: int) -> float:
        """How much nearer the class `outer` lies to third classes than its neighbour `inner`."""
        is_inner, is_outer = labels == inner + 1, labels == outer + 1
        if not (is_inner.any() and is_outer.any()):
            return 0.0
        nearness = self.greys.smoothed(self.greys.valid & ~is_inner & ~is_outer, RIM_REACH)
        return float(nearness[is_outer].mean() / max(nearness[is_inner].mean(), 1e-9))


def _members(classes: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(classes == k) for k in range(classes.max() + 1)]


def _neighbours(points: np.ndarray) -> Iterator[tuple[int, int]]:
    """The pairs with no third point in the ball between them (Gabriel's graph)."""
    for a, b in itertools.combinations(range(len(points)), 2):
        if (((points - points[a]) * (points - points[b])).sum(axis=1) >= 0).all():
            yield a, b


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    order = values.argsort()
    below = weights[order].cumsum()
    return np.interp(shares, (below - weights[order] / 2) / below[-1], values[order])
