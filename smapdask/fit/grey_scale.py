"""Chooses how a channel's values become integer codes."""

from dataclasses import replace

import numpy as np

from smapdask.errors import InputError
from smapdask.model import GreyScale

MOST_LEVELS = 16383  # tables of this many codes stay in the L2 cache
OUTLIER_SPANS = 8  # how far beyond the bulk of the values the codes reach


def fit_grey_scale(values: np.ndarray) -> GreyScale:
    """The grey scale for one channel, from the valid voxels of a sample."""
    ordered = np.sort(values, kind="stable" if values.dtype.itemsize <= 2 else None)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])].astype(float)
    tail = len(ordered) // 1000
    bottom, top = float(ordered[tail]), float(ordered[-1 - tail])
    span = top - bottom or distinct[-1] - distinct[0] or 1.0
    # The sample may miss the extremes, so leave room beyond it.
    low = max(distinct[0] - span / 2, bottom - OUTLIER_SPANS * span)
    high = min(distinct[-1] + span / 2, top + OUTLIER_SPANS * span)
    if values.dtype.kind == "f":
        if not 1e-30 < span < 1e30:
            raise InputError(f"the image's values span {span:g}, too extreme to be measurements")
        step = (high - low) / (MOST_LEVELS - 1)
    else:
        limits = np.iinfo(values.dtype if values.dtype != bool else np.uint8)
        low, high = max(np.floor(low), limits.min), min(np.ceil(high), limits.max)
        if values.dtype.itemsize == 1:
            low, high = limits.min, limits.max
        step = np.ceil((high - low) / (MOST_LEVELS - 1))
    # A histogram with gaps must not get a component for each tooth of the comb.
    tooth = np.median(np.diff(distinct)) if len(distinct) > 1 else span
    least_spread = max(min(tooth / 2, span / 50), span / 4000, step / 2)
    levels = round((high - low) / step) + 1
    return GreyScale(float(low), float(step), levels, float(span), float(least_spread))


def with_fine_steps(scale: GreyScale) -> GreyScale:
    """For corrected values, which fall between an integer type's own and beyond its range."""
    low, reach = scale.low - scale.span / 2, scale.step * (scale.levels - 1) + scale.span
    return replace(scale, low=low, step=reach / (MOST_LEVELS - 1), levels=MOST_LEVELS)
