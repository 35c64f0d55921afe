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
    shards: tuple[int, ...] | None = None,
    ome_version: str = "0.5",
) -> ChunkFiles:
    """OME-Zarr 0.4 is Zarr 2, which has no shards. Files that a stopped run wrote stay."""
    import zarr
    from numcodecs import Blosc
    from zarr.codecs import BloscCodec

    codec, is_old = Blosc(**BLOSC, shuffle=getattr(Blosc, shuffle.upper())), ome_version == "0.4"
    shards = None if is_old or shards == chunks else shards
    form: dict[str, Any] = {
        "compressors": BloscCodec(**BLOSC, shuffle=shuffle),
        "dimension_names": tuple(axes),
        "shards": shards,
    }
    if is_old:
        keys = {"name": "v2", "separator": "/"}
        form = {"compressors": codec, "zarr_format": 2, "chunk_key_encoding": keys, "fill_value": 0}
    described: dict[str, Any] = {}
    zarr.create_array(described, shape=shape, chunks=chunks, dtype=np.dtype(dtype), **form)
    name = ".zarray" if is_old else GROUP
    write_whole(path / name, described[name].to_bytes())
    return ChunkFiles(path if is_old else path / "c", shape, chunks, np.dtype(dtype), codec, shards)


def dividing_chunk(block: Triple, shape: Triple) -> Triple:
    """Chunks that divide `block`, which one task writes."""
    chunk = list(block)
    while math.prod(map(min, chunk, shape)) > CHUNK_VOXELS:
        even = [axis for axis in range(3) if chunk[axis] % 2 == 0]
        if not even:
            break
        chunk[max(even, key=lambda axis: min(chunk[axis], shape[axis]))] //= 2
    return triple(map(min, chunk, shape))
