"""Hot pixels and saturation."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from smapdask.geometry import Triple
from smapdask.kernels.lattice import Lattice

EXTREME_SHARE = 0.02
NOISE_WIDTHS = 4.0
FEWEST_HOT = 3
LEAST_HOT_SHARE = 2e-5  # fewer are the tail of the noise, and change no fraction
FEWEST_GREYS = 33  # an image with fewer may be labels, whose lone voxels are meant
LEAST_SATURATED_SHARE = 1e-4
NEAR_THE_TOP = 0.3  # of the way down to the median


@dataclass(frozen=True)
class Outliers:
    """Voxels whose values say nothing of their phase.

    Attributes:
        limits: (least, most) for each channel. A voxel beyond them takes its neighbourhood's
            median, so lone ones vanish and regions stay. None if the sample had no lone ones.
        ceilings: The value at which each channel saturates, or None.
    """

    limits: tuple[tuple[float, float], ...] | None = None
    ceilings: tuple[float | None, ...] = ()

    @property
    def halo(self) -> int:
        return int(self.limits is not None)

    def cleaned(
        self, values: np.ndarray, valid: np.ndarray | None, whole: Triple
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        flawed = {}
        if any(top is not None for top in self.ceilings):
            at_top = self.saturated(values)
            flawed["saturated"] = at_top if valid is None else at_top & valid
        if self.limits:
            values, flawed["hot"] = values.copy(), np.zeros(values.shape[1:], bool)
            for channel, (least, most) in zip(values, self.limits, strict=True):
                beyond = _beyond(channel, least, most)
                sites = np.unravel_index(
                    np.flatnonzero(beyond if valid is None else beyond & valid), beyond.shape
                )
                channel[sites] = medians = _local_medians(channel, valid, sites, whole)
                flawed["hot"][sites] |= (least <= medians) & (medians <= most)
        return values, flawed

    def saturated(self, values: np.ndarray) -> np.ndarray:
        at_top = [
            v == top for v, top in zip(values, self.ceilings, strict=False) if top is not None
        ]
        return (
            functools.reduce(np.logical_or, at_top) if at_top else np.zeros(values.shape[1:], bool)
        )


def find_outliers(values: np.ndarray, valid: np.ndarray, whole: Triple) -> Outliers:
    limits, ceilings, hot = [], list[float | None](), 0
    for channel in values:
        seen = channel[valid]
        thinned = seen[:: len(seen) // 100_000 * 2 + 1]
        if len(np.unique(thinned)) < FEWEST_GREYS:
            limits.append((-np.inf, np.inf))
            ceilings.append(None)
            continue
        top, at_top = seen.max(), np.count_nonzero(seen == seen.max())
        is_spike = at_top > 4 * np.count_nonzero(seen == seen[seen < top].max())
        is_saturated = is_spike and at_top > max(LEAST_SATURATED_SHARE * len(seen), 8)
        ceilings.append(top.item() if is_saturated else None)

        low, high = np.quantile(thinned, [EXTREME_SHARE, 1 - EXTREME_SHARE], method="nearest")
        extreme = np.flatnonzero(((channel < low) | (channel > high)) & valid)
        medians = _local_medians(channel, valid, np.unravel_index(extreme, valid.shape), whole)
        # Regions set the limits, and lone voxels cannot. Nor can a chance cluster of hot ones.
        supported = np.sort(
            np.append(medians[medians < top] if is_saturated else medians, [low, high] * 3)
        )
        least, most = float(supported[2]), float(supported[-3])
        steps = np.diff(seen[:200_000].astype(float))
        margin = max(NOISE_WIDTHS * np.median(np.abs(steps)), (most - least) / 10)
        limits.append((least - margin, most + margin))
        lone = channel.reshape(-1)[extreme][(medians >= least) & (medians <= most)]
        hot += int(((lone < least - margin) | (lone > most + margin)).sum())
    return Outliers(
        tuple(limits) if hot >= max(FEWEST_HOT, LEAST_HOT_SHARE * valid.sum()) else None,
        tuple(ceilings),
    )


def fade_into_saturation(values: np.ndarray, valid: np.ndarray, saturated: np.ndarray) -> bool:
    """Whether nearly saturated voxels gather beside saturated ones, as around a clipped phase."""
    rest = valid & ~saturated
    beside = np.logical_or.reduce(list(Lattice.of(saturated).neighbours())) & rest
    for channel in values if beside.any() else ():
        top = float(channel[saturated].max())
        is_near = channel > top - NEAR_THE_TOP * (top - np.median(channel[rest][::7]))
        if is_near[beside].mean() > 2 * is_near[rest].mean() + 0.02:
            return True
    return False


def _beyond(channel: np.ndarray, least: float, most: float) -> np.ndarray:
    if channel.dtype.kind in "iu" and math.isfinite(least):  # or each would become a float
        least, most = math.ceil(least), math.floor(most)
    return (channel < least) | (channel > most)


def _local_medians(
    channel: np.ndarray, valid: np.ndarray | None, sites: tuple[np.ndarray, ...], whole: Triple
) -> np.ndarray:
    """Of each site and its nearest neighbours. The opposite one stands in for a missing one."""
    columns = [channel[sites]]
    for axis in np.flatnonzero(np.array(whole) > 1):
        pair = []
        for shift in (-1, 1):
            moved = np.clip(sites[axis] + shift, 0, channel.shape[axis] - 1)
            there = (*sites[:axis], moved, *sites[axis + 1 :])
            exists = (moved != sites[axis]) & (True if valid is None else valid[there])
            pair.append((np.where(exists, channel[there], columns[0]), exists))
        (before, has_before), (after, has_after) = pair
        columns += [np.where(has_before, before, after), np.where(has_after, after, before)]
    return np.sort(columns, axis=0)[len(columns) // 2]
