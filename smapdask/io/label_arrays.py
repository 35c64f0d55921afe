"""The Zarr arrays of a result: a pyramid of labels, and the probabilities."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.geometry import UNSCALED, Level, Triple, shrunk, triple
from smapdask.io.own_arrays import dividing_chunk, own_array
from smapdask.volume import Volume

SMALLEST_LEVEL_EDGE = 128
FEW_SHARDS = 80  # each is one task of a cluster, so fewer would leave workers idle
MOST_SHARD_BYTES = 512**3  # before compression; it waits in memory, and is lost with a worker
MOST_BLOCKS = 64


def label_levels(finest: Level) -> list[Level]:
    levels = [finest, finest.coarser()]
    while max(levels[-1].shape) > SMALLEST_LEVEL_EDGE:
        levels.append(levels[-1].coarser())
    return levels


def spatial_axes(image: Volume) -> str:
    return "zyx" if "z" in image.axes else "yx"


def block_group(shape: Triple, block: Triple, voxel_bytes: int, shards: int) -> Triple:
    """How many blocks share a shard, to make no more `shards` than that if they stay small."""
    group, counts = [1, 1, 1], shrunk(shape, block)
    most = min(MOST_SHARD_BYTES // (math.prod(map(min, block, shape)) * voxel_bytes), MOST_BLOCKS)
    while math.prod(shrunk(counts, triple(group))) > shards and 2 * math.prod(group) <= most:
        group[min((a for a in (2, 1, 0) if group[a] < counts[a]), key=group.__getitem__)] *= 2
    return triple(group)


def create_level(
    path: Path,
    shape: Triple,
    axes: str,
    block: Triple,
    classes: int = 0,
    dtype: Any = "uint8",
    group: Triple = UNSCALED,
    ome_version: str = "0.5",
) -> Volume:
    """Labels, or probabilities for `classes`. A shard holds a `group` of blocks of one class."""
    chunk = dividing_chunk(block, shape)
    span = triple(np.minimum(np.multiply(block, group), shape))
    shard = triple(np.multiply(shrunk(span, chunk), chunk))
    forms = [each[-len(axes) :] for each in (shape, chunk, shard)]
    if classes:
        forms = [(first, *rest) for first, rest in zip((classes, 1, 1), forms, strict=True)]
        axes, dtype = "c" + axes, "float32"
    # Labels use only their lowest bits, so the other bit planes vanish.
    shuffle: Any = "shuffle" if classes else "bitshuffle"
    array = own_array(path, forms[0], forms[1], dtype, shuffle, axes, forms[2], ome_version)
    array.group = group if array.shards else UNSCALED
    return Volume(array, axes)


def create_two_levels(
    folder: Path,
    level: Level,
    axes: str,
    block: Triple,
    dtype: Any = "uint8",
    ome_version: str = "0.5",
) -> Volume:
    """The finest labels. A write also fills the next level, which spares reading them back."""
    group = block_group(level.shape, block, np.dtype(dtype).itemsize, FEW_SHARDS)
    form = 0, dtype, group, ome_version
    fine = create_level(folder / "0", level.shape, axes, block, *form)
    half = shrunk(block, level.factors)
    fine.array.coarser = create_level(folder / "1", level.coarser().shape, axes, half, *form).array
    fine.array.factors = level.factors[-len(axes) :]
    return fine
