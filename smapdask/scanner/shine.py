"""Pores that show the material behind them, as in FIB-SEM of a sample without resin.

A pore brightens over the slices before its far wall, so that wall seems to come too soon. Its near
wall stays sharp. The difference between the two tells by how many slices to put the far one back.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from smapdask.kernels.blur import blurred_means, gaussian_weights
from smapdask.kernels.flatten import limit_by_earlier
from smapdask.model import GreyScale

FINDING = "shine_through"
WORDING = {
    FINDING: ("Shine-through, corrected: pore walls moved by {:.1f} slices", "shine-through")
}
WARNING = (
    "The pores show the material behind them. Their walls were put back, but pores thinner than "
    "{:.0f} slices may be lost, and the porosity too low. Check a plane along z in the report."
)
IN_PLANE = [np.ones(1), *[gaussian_weights(1.0)] * 2]
REACH = 3  # slices on either side of a wall
FEWEST_WALLS, GROUPS, STANDARD_ERRORS = 200, 12, 4
# The light of a wall falls off exponentially, and half of it is reached too soon by this polynomial
# of the walls' difference in softness. It was measured for a fall to 0.5 to 0.8 a slice.
DELAY = np.polynomial.Polynomial([0, 2.2, 1.1])
LEAST_SOFTNESS = 0.22  # scans without it measured up to 0.13


@dataclass(frozen=True)
class Shine:
    """`delay` is in slices, and negative if the material behind has the lower z.

    `pore` and `solid` are the two darkest greys, in the image's units.
    """

    delay: float
    pore: float
    solid: float

    @property
    def halo(self) -> int:
        return max(math.ceil(abs(self.delay)), len(IN_PLANE[1]) // 2)

    def remove(self, codes: np.ndarray, scale: GreyScale) -> None:
        """In place, for `codes` (z, y, x): no voxel is more solid than the one `delay` before."""
        top, way = (self.solid - scale.low) / scale.step + 1, 1 if self.delay > 0 else -1
        limit_by_earlier(codes, _means(codes), np.float32(top), abs(self.delay), way)


def find_shine(codes: np.ndarray, scale: GreyScale, pore: float, solid: float) -> Shine | None:
    """In `codes` (z, y, x), whose two darkest classes have the codes `pore` and `solid`."""
    if len(codes) < 4 * REACH:
        return None
    solidity = np.where(codes != 0, (_means(codes) - pore) / (solid - pore), np.nan)
    sides = [_softness(solidity[::way]) for way in (1, -1)]
    if min(len(each) for each in sides) < FEWEST_WALLS:
        return None
    far, near = ([part.mean() for part in np.array_split(side, GROUPS)] for side in sides)
    gaps = np.subtract(far, near)
    error = gaps.std(ddof=1) / math.sqrt(GROUPS)
    if abs(gaps.mean()) < max(LEAST_SOFTNESS, STANDARD_ERRORS * error):
        return None
    greys = scale.decode(np.array([pore, solid]))
    return Shine(round(math.copysign(DELAY(abs(gaps.mean())), gaps.mean()), 2), *greys.tolist())


def _means(codes: np.ndarray) -> np.ndarray:
    return blurred_means(codes[None], IN_PLANE)[0]


def _softness(solidity: np.ndarray) -> np.ndarray:
    """For each wall that ends a pore along z, the area between its profile and a sharp step.

    Only walls that face z count, since a slope softens the profile too. They come by place.
    """
    inner, count = solidity[:, 1:-1, 1:-1], len(solidity) - 2 * REACH + 1
    sides = [inner < 0.5] * REACH + [inner >= 0.5] * REACH
    starts = functools.reduce(np.logical_and, (side[n : n + count] for n, side in enumerate(sides)))
    z, y, x = np.unravel_index(np.flatnonzero(starts), starts.shape)
    order = np.argsort(y * starts.shape[2] + x, kind="stable")
    steps, y, x = z[order] + np.arange(2 * REACH)[:, None], y[order] + 1, x[order] + 1
    profiles, middle = solidity[steps, y, x], steps[REACH - 1 : REACH + 1]
    slopes = np.hypot(
        (solidity[middle, y + 1, x] - solidity[middle, y - 1, x]).sum(axis=0),
        (solidity[middle, y, x + 1] - solidity[middle, y, x - 1]).sum(axis=0),
    )
    is_wall = (profiles[-1] - profiles[0] > 0.4) & (profiles[-1] < 1.5) & np.isfinite(slopes)
    if is_wall.any():
        is_wall &= slopes <= np.median(slopes[is_wall])
    return profiles[:REACH, is_wall].sum(axis=0) + (1 - profiles[REACH:, is_wall]).sum(axis=0)
