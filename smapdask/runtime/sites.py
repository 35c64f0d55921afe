"""A sparse set of sites, chosen by position so that it does not depend on the blocks."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from smapdask.geometry import Box, Triple


@dataclass(frozen=True)
class SiteValues:
    """Values (c, n) at sites with these flat positions. Adding joins those of two blocks."""

    positions: np.ndarray
    values: np.ndarray

    @classmethod
    def pick(
        cls, block: np.ndarray, origin: Triple, sites: np.ndarray, whole: Triple
    ) -> SiteValues:
        z, y, x = sites - np.array(origin)[:, None]
        return cls((sites[0] * whole[1] + sites[1]) * whole[2] + sites[2], block[:, z, y, x])

    def __add__(self, other: SiteValues) -> SiteValues:
        return SiteValues(
            np.append(self.positions, other.positions), np.hstack([self.values, other.values])
        )

    def in_order(self) -> np.ndarray:
        return self.values[:, self.positions.argsort(kind="stable")]


def thinning_period(shape: Triple, least: int) -> int:
    """A period that shares no factor with the rows, or it would visit the same columns in each."""
    period = max(least, 1)
    while math.gcd(period, 2 * shape[1] * shape[2]) > 1:
        period += 1
    return period


@lru_cache(maxsize=8)  # a chain on one block asks for the same sites at every step
def sparse_sites(shape: Triple, wanted: int, core: Box) -> np.ndarray:
    """Coordinates (3, n) of the sites in `core` that are among `wanted` of the whole volume."""
    _, height, width = shape
    period = thinning_period(shape, math.prod(shape) // wanted)
    (z0, y0, x0), (z1, y1, x1) = core
    # Runs of whole rows are contiguous in the volume: list each plane's sites, then cut in x.
    starts = (np.arange(z0, z1) * height + y0) * width
    steps = np.arange(0, (y1 - y0) * width, period)
    offsets = (-starts % period)[:, None] + steps
    y, x = np.divmod(offsets, width)
    keep = (y < y1 - y0) & (x >= x0) & (x < x1)
    return np.stack([np.nonzero(keep)[0] + z0, y[keep] + y0, x[keep]])
