"""The Zarr arrays of a result: a pyramid of labels, and the probabilities."""

from pathlib import Path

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


def create_level(path: Path, shape: Triple, axes: str, block: Triple, classes: int = 0) -> Volume:
    """Labels, or probabilities for `classes`."""
    sizes, chunk = shape[-len(axes) :], dividing_chunk(block, shape)[-len(axes) :]
    if classes:
        axes = "c" + axes
        return Volume(
            own_array(path, (classes, *sizes), (1, *chunk), "float32", "shuffle", axes), axes
        )
    # Labels use only their lowest bits, so the other bit planes vanish.
    return Volume(own_array(path, sizes, chunk, "uint8", "bitshuffle", axes), axes)


def create_two_levels(folder: Path, level: Level, axes: str, block: Triple) -> Volume:
    """The finest labels. A write also fills the next level, which spares reading them back."""
    fine = create_level(folder / "0", level.shape, axes, block)
    coarse = create_level(folder / "1", level.coarser().shape, axes, shrunk(block, level.factors))
    fine.array.coarser, fine.array.factors = coarse.array, level.factors[-len(axes) :]
    return fine
