"""An image with its mask, and how its blocks become grey codes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smapdask.errors import InputError
from smapdask.kernels.grey import encode
from smapdask.model import GreyScale
from smapdask.runtime.blocks import Patch, Read
from smapdask.volume import Volume

MOST_LEVELS = 16383  # tables of this many codes stay in the L2 cache
OUTLIER_SPANS = 8  # how far beyond the bulk of the values the codes reach


class Scan(NamedTuple):
    image: Volume
    mask: Volume | None = None

    def reads(self, halo: int = 0) -> list[Read]:
        return [Read(volume, halo) for volume in self if volume is not None]


def valid_voxels(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """(z, y, x) booleans: finite in every channel, and inside the mask."""
    valid = np.isfinite(values).all(axis=0)
    return valid if mask is None else valid & inside(mask)


def inside(mask: np.ndarray) -> np.ndarray:
    """Non-zero in any channel; NaN is outside."""
    return np.logical_or.reduce((mask > 0) | (mask < 0) if mask.dtype.kind == "f" else mask != 0)


def grey_codes(scales: Sequence[GreyScale], image: Patch, mask: Patch | None = None) -> np.ndarray:
    """Codes (c, z, y, x); 0 in every channel where a voxel is not valid."""
    codes = np.empty(image.values.shape, np.uint16)
    for scale, values, channel in zip(scales, image.values, codes, strict=True):
        encode(values, scale.low, scale.step, scale.levels, channel)
    if len(codes) > 1 and image.values.dtype.kind == "f":
        codes *= codes.all(axis=0)
    if mask is not None:
        codes *= inside(mask.values)
    return codes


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
    least_spread = max(min(tooth / 2, span / 50), span / 1000, step / 2)
    levels = round((high - low) / step) + 1
    return GreyScale(float(low), float(step), levels, float(span), float(least_spread))
