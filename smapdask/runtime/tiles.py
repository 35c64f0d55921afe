"""The tiles from which a scan is sampled. They follow from its shape, never from its chunks."""

from collections.abc import Sequence

import numpy as np

from smapdask.geometry import Box, Triple, compact_shape, triple
from smapdask.runtime.grid import thinness

TILE_VOXELS = 32**3


def tile_shape(shape: Triple) -> Triple:
    return compact_shape(shape, int(TILE_VOXELS / thinness(shape)))


def tile_box(index: Sequence[int] | np.ndarray, shape: Triple) -> Box:
    tile = tile_shape(shape)
    return Box.at(triple(np.multiply(index, tile)), tile).grown(0, shape)
