"""Zarr arrays that a run writes. They store every chunk, so a missing one is a lost one."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from smapdask.errors import LostWork
from smapdask.io.layout import GROUP
from smapdask.io.places import is_remote, write_whole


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
    path: Path, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike, **options: Any
) -> Any:
    """Chunks that a stopped run wrote stay. Each write must cover whole chunks."""
    described: dict[str, Any] = {}
    template = zarr.create_array(
        described,
        shape=shape,
        chunks=chunks,
        dtype=np.dtype(dtype),
        config={"write_empty_chunks": True},
        **options,
    )
    metadata = described[GROUP].to_bytes()
    if not (path / GROUP).exists():
        write_whole(path / GROUP, metadata)
    elif (path / GROUP).read_bytes() != metadata:
        raise LostWork(f"{path} was made for other blocks")
    remote: Any = path
    store = (
        FsspecStore.from_url(str(path), dict(remote.storage_options))
        if is_remote(path)
        else LocalStore(path)
    )
    where = zarr.storage.StorePath(_NothingMissing(store))
    return zarr.Array(zarr.AsyncArray(template.metadata, where, template.config))
