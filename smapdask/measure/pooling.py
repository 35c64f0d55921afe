"""Combines neighbouring voxels into coarser ones."""

import numpy as np

from smapdask.geometry import Triple


def pooled(way: np.ufunc, values: np.ndarray, factors: Triple) -> np.ndarray:
    """Pairs along each axis whose factor is 2. A voxel left over at the end stays as it is."""
    for axis in np.flatnonzero(np.equal(factors, 2)):
        before, pairs = (slice(None),) * axis, values.shape[axis] // 2
        seconds, values = values[*before, 1::2], values[*before, ::2].copy()
        way(values[*before, :pairs], seconds, out=values[*before, :pairs])
    return values
