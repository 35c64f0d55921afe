"""Zarr arrays that a run writes. They store every chunk, so a missing one is a lost one."""

import math
from pathlib import Path
from typing import Any, cast

import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import DTypeLike
from zarr.abc.store import ByteRequest
from zarr.codecs import BloscCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, StorePath, WrapperStore

from smapdask.errors import LostWork
from smapdask.geometry import Triple, triple
from smapdask.io.chunk_files import ChunkFiles
from smapdask.io.layout import GROUP
from smapdask.io.places import is_remote, write_whole

CHUNK_VOXELS = 128**3
BLOSC: dict[str, Any] = {"cname": "zstd", "clevel": 1, "blocksize": 1 << 20}


class _NothingMissing(WrapperStore[Any]):
    """Zarr would read a lost chunk as zeros."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        stored = await self._store.get(key, prototype, byte_range)
        if key.startswith("c/") and not stored:
            raise LostWork(f"the chunk {self._store}/{key} is lost")
        return stored


def own_array(
    path: Path,
    shape: tuple[int, ...],
    chunks: tuple[int, ...],
    dtype: DTypeLike,
    shuffle: str | None = None,
    axes: str | None = None,
) -> Any:
    """Compressed if a `shuffle` is named. Chunks that a stopped run wrote stay."""
    described: dict[str, Any] = {}
    template = zarr.create_array(
        described,
        shape=shape,
        chunks=chunks,
        dtype=np.dtype(dtype),
        compressors=(shuffle and BloscCodec(**BLOSC, shuffle=cast(Any, shuffle))) or None,
        dimension_names=tuple(axes) if axes else None,
        config={"write_empty_chunks": True},
    )
    metadata = described[GROUP].to_bytes()
    if not (path / GROUP).exists():
        write_whole(path / GROUP, metadata)
    elif (path / GROUP).read_bytes() != metadata:
        raise LostWork(f"{path} was made for other blocks")
    if not is_remote(path):
        codec = shuffle and Blosc(**BLOSC, shuffle=getattr(Blosc, shuffle.upper()))
        return ChunkFiles(path, template, codec)
    store = FsspecStore.from_url(str(path), dict(cast(Any, path).storage_options))
    where = StorePath(_NothingMissing(store))
    return zarr.Array(zarr.AsyncArray(template.metadata, where, template.config))


def dividing_chunk(block: Triple, shape: Triple) -> Triple:
    """Chunks that divide `block`, which one task writes."""
    chunk = list(block)
    while math.prod(map(min, chunk, shape)) > CHUNK_VOXELS:
        even = [axis for axis in range(3) if chunk[axis] % 2 == 0]
        if not even:
            break
        chunk[max(even, key=lambda axis: min(chunk[axis], shape[axis]))] //= 2
    return triple(map(min, chunk, shape))
