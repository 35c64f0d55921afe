"""The Zarr arrays of a result. They store every chunk, so a missing one is a lost one."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from smapdask.geometry import Triple, triple
from smapdask.io.chunk_files import ChunkFiles
from smapdask.io.layout import GROUP
from smapdask.io.places import write_whole

CHUNK_VOXELS = 128**3
BLOSC: dict[str, Any] = {"cname": "zstd", "clevel": 1, "blocksize": 1 << 20}


def own_array(
    path: Path,
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    dtype: DTypeLike,
    shuffle: Literal["shuffle", "bitshuffle"],
    axes: str,
) -> ChunkFiles:
    """Chunks that a stopped run wrote stay."""
    import zarr
    from numcodecs import Blosc
    from zarr.codecs import BloscCodec

    described: dict[str, Any] = {}
    zarr.create_array(
        described,
        shape=shape,
        chunks=chunks,
        dtype=np.dtype(dtype),
        compressors=BloscCodec(**BLOSC, shuffle=shuffle),
        dimension_names=tuple(axes),
    )
    write_whole(path / GROUP, described[GROUP].to_bytes())
    codec = Blosc(**BLOSC, shuffle=getattr(Blosc, shuffle.upper()))
    return ChunkFiles(path, shape, chunks, np.dtype(dtype), codec)


def dividing_chunk(block: Triple, shape: Triple) -> Triple:
    """Chunks that divide `block`, which one task writes."""
    chunk = list(block)
    while math.prod(map(min, chunk, shape)) > CHUNK_VOXELS:
        even = [axis for axis in range(3) if chunk[axis] % 2 == 0]
        if not even:
            break
        chunk[max(even, key=lambda axis: min(chunk[axis], shape[axis]))] //= 2
    return triple(map(min, chunk, shape))
