"""Cuts the sample into small regions, each around one flat place.

A blurred edge passes through every grey between two phases, and so fills the valleys of the
histogram. Here each voxel slides down the steepness to the flat place that it belongs with, and
takes that place's grey. A thin phase keeps its volume, and edges have none.
"""

import numpy as np

from smapdask.fit.greys import Greys
from smapdask.kernels.basins import basin_sums, basins, settled, steepness
from smapdask.kernels.grey import looked_up

SMOOTHING = 1.0  # voxels
SPREAD_SMOOTHING = 1.5  # a spread needs more voxels than a mean
GREY_BANDS, SPREAD_BANDS = 128, 6
LEAST_SPREAD = 1e-3
INNER = np.s_[1:-1, 1:-1, 1:-1]


class Regions:
    """A class of a candidate is a set of these. Places that look alike count as one region.

    Attributes:
        local: (feature, z, y, x) with a border: the local mean of each channel, then the logarithm
            of the local spread, scaled to vary about as much as a mean does by noise.
        features: (feature, region), the same at each region's flat place.
        sizes: The voxels of each region.
        numbers: Each voxel's region, from 1, with a border of 0.
    """

    def __init__(self, greys: Greys) -> None:
        self.greys, valid = greys, greys.valid
        means = [greys.smoothed(channel, SMOOTHING) for channel in greys.values]
        rough = np.abs(greys.values - means).sum(axis=0)
        spreads = greys.smoothed(rough, SPREAD_SMOOTHING) + np.float32(LEAST_SPREAD)
        usual = np.median(spreads[valid][::7])
        self.local = np.pad([*means, np.log(spreads / usual) * usual], [(0, 0), *[(1, 1)] * 3])
        weights = np.array(greys.level.closeness, np.float32) ** 2
        heights = steepness(self.local[:-1], np.pad(valid, 1), weights)
        numbers, floor = basins(heights), np.quantile(heights[INNER][valid][::7], 0.25) + 1e-6
        sums = basin_sums(numbers, heights, float(floor), self.local).T
        sizes, features = sums[0], sums[2:] / sums[1]
        groups = _alike(features)
        self.numbers = looked_up(np.append(0, groups + 1).astype(np.int32), numbers)
        self.sizes = np.bincount(groups, sizes)
        self.features = (
            np.array([np.bincount(groups, sizes * row) for row in features]) / self.sizes
        )

    def centres(self, classes: np.ndarray) -> np.ndarray:
        """(class, feature), for the class 0..K-1 of each region."""
        sums = [np.bincount(classes, self.sizes * feature) for feature in self.features]
        return np.transpose(sums / np.bincount(classes, self.sizes))

    def labels(self, classes: np.ndarray, by_spread: bool) -> np.ndarray:
        """1..K for each voxel, with edges halfway between the centres on either side."""
        used = len(self.local) - (not by_spread)
        centres = self.centres(classes)[:, :used].astype(np.float32, "C")
        labels = looked_up(np.append(0, classes + 1).astype(np.uint8), self.numbers)
        for _ in range(2):
            labels = settled(labels, self.local[:used], centres)
        return labels[INNER].copy()


def _alike(features: np.ndarray) -> np.ndarray:
    """Numbers the cells of a grid that is fine both where regions crowd and where they are rare."""
    keys = np.zeros(features.shape[1], np.int64)
    for index, row in enumerate(features):
        bands = SPREAD_BANDS if index == len(features) - 1 else GREY_BANDS // (len(features) - 1)
        shares = np.linspace(0, 1, bands + 1)[1:-1]
        edges = np.append(
            np.quantile(row[:: len(row) // 20_000 + 1], shares), row.min() + np.ptp(row) * shares
        )
        keys = keys * 2 * bands + np.sort(edges).searchsorted(row)
    return np.unique(keys, return_inverse=True)[1]
