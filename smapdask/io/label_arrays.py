"""The Zarr arrays of a result: a pyramid of labels, and the probabilities."""

import math
from pathlib import Path

from smapdask.geometry import Level, Triple
from smapdask.volume import Volume

CHUNK_VOXELS = 128**3
SMALLEST_LEVEL_EDGE = 128


def label_levels(finest: Level) -> list[Level]:
    levels = [finest, finest.coarser()]
    while max(levels[-1].shape) > SMALLEST_LEVEL_EDGE:
        levels.append(levels[-1].coarser())
    return levels


def spatial_axes(image: Volume) -> str:
    return "zyx" if "z" in image.axes else "yx"


def create_level(path: Path, shape: Triple, axes: str, block: Triple, classes: int = 0) -> Volume:
    """Labels, or probabilities for `classes`. Chunks divide `block`, which one task writes."""
    import zarr
    from zarr.codecs import BloscCodec

    chunk = list(block)
    while math.prod(map(min, chunk, shape)) > CHUNK_VOXELS:
        even = [axis for axis in range(3) if chunk[axis] % 2 == 0]
        if not even:
            break
        chunk[max(even, key=lambda axis: min(chunk[axis], shape[axis]))] //= 2
    sizes, edges = (
        dict(zip("czyx", (classes, *shape), strict=True)),
        dict(zip("czyx", (1, *chunk), strict=True)),
    )
    axes = "c" + axes if classes else axes
    array = zarr.create_array(
        path,
        shape=tuple(sizes[axis] for axis in axes),
        chunks=tuple(min(edges[axis], sizes[axis]) for axis in axes),
        dtype="float32" if classes else "uint8",
        # Labels use only their lowest bits, so the other bit planes vanish.
        compressors=BloscCodec(
            cname="zstd", clevel=1, shuffle="shuffle" if classes else "bitshuffle"
        ),
        dimension_names=tuple(axes),
        config={"write_empty_chunks": True},  # a missing chunk is then always a lost one
    )
    return Volume(array, axes)
