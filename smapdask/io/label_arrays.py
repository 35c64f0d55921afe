"""The Zarr arrays of a result: a pyramid of labels, and the probabilities."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.geometry import Level, Triple, shrunk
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
    from zarr.codecs import BloscCodec

    from smapdask.io.own_arrays import own_array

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
    array = own_array(
        path,
        shape=tuple(sizes[axis] for axis in axes),
        chunks=tuple(min(edges[axis], sizes[axis]) for axis in axes),
        dtype="float32" if classes else "uint8",
        # Labels use only their lowest bits, so the other bit planes vanish.
        compressors=BloscCodec(
            cname="zstd", clevel=1, shuffle="shuffle" if classes else "bitshuffle"
        ),
        dimension_names=tuple(axes),
    )
    return Volume(array, axes)


def create_two_levels(folder: Path, level: Level, axes: str, block: Triple) -> Volume:
    fine = create_level(folder / "0", level.shape, axes, block)
    coarse = create_level(folder / "1", level.coarser().shape, axes, shrunk(block, level.factors))
    return Volume(TwoLevels(fine.array, coarse.array, level.factors[-len(axes) :]), axes)


@dataclass(frozen=True)
class TwoLevels:
    """The finest labels. A write also fills the next level, which spares reading them back."""

    fine: Any
    coarse: Any
    factors: tuple[int, ...]

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "chunks", "ndim"):
            return getattr(self.fine, name)
        raise AttributeError(name)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.fine[index]

    def __setitem__(self, index: tuple[slice, ...], labels: np.ndarray) -> None:
        self.fine[index] = labels
        spans = zip(index, self.factors, strict=True)
        coarse = tuple(slice(span.start // f, -(-span.stop // f)) for span, f in spans)
        self.coarse[coarse] = labels[tuple(slice(None, None, f) for f in self.factors)]


def chunk_names(path: str, volume: Volume) -> Iterator[str]:
    sizes = zip(volume.array.shape, volume.array.chunks, strict=True)
    for index in np.ndindex(*(-(-size // edge) for size, edge in sizes)):
        yield "/".join((path, "c", *map(str, index)))
