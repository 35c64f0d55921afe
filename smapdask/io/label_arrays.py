"""The Zarr arrays of a result: a pyramid of labels, and the probabilities."""

from pathlib import Path
from typing import Any

from smapdask.geometry import Level, Triple, shrunk
from smapdask.io.own_arrays import dividing_chunk, own_array
from smapdask.volume import Volume

SMALLEST_LEVEL_EDGE = 128


def label_levels(finest: Level) -> list[Level]:
    levels = [finest, finest.coarser()]
    while max(levels[-1].shape) > SMALLEST_LEVEL_EDGE:
        levels.append(levels[-1].coarser())
    return levels


def spatial_axes(image: Volume) -> str:
    return "zyx" if "z" in image.axes else "yx"


def create_level(
    path: Path, shape: Triple, axes: str, block: Triple, classes: int = 0, dtype: Any = "uint8"
) -> Volume:
    """Labels, or probabilities for `classes`."""
    sizes, chunk = shape[-len(axes) :], dividing_chunk(block, shape)[-len(axes) :]
    if classes:
        sizes, chunk, axes, dtype = (classes, *sizes), (1, *chunk), "c" + axes, "float32"
    # Labels use only their lowest bits, so the other bit planes vanish.
    shuffle: Any = "shuffle" if classes else "bitshuffle"
    return Volume(own_array(path, sizes, chunk, dtype, shuffle, axes), axes)


def create_two_levels(
    folder: Path, level: Level, axes: str, block: Triple, dtype: Any = "uint8"
) -> Volume:
    """The finest labels. A write also fills the next level, which spares reading them back."""
    fine = create_level(folder / "0", level.shape, axes, block, dtype=dtype)
    half = shrunk(block, level.factors)
    coarse = create_level(folder / "1", level.coarser().shape, axes, half, dtype=dtype)
    fine.array.coarser, fine.array.factors = coarse.array, level.factors[-len(axes) :]
    return fine
