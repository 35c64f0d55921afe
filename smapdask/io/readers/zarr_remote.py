"""Zarr on servers that list nothing, hide what is absent, or ignore ranges of bytes."""

from pathlib import Path
from typing import Any

from zarr.abc.store import RangeByteRequest
from zarr.storage import FsspecStore

METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
FORBIDDEN = 403


class PlainServer(FsspecStore):
    """A store that needs no more of a server than to send a file by its name."""

    @classmethod
    def at(cls, path: Path) -> FsspecStore:
        remote: Any = path
        return cls.from_url(str(path), dict(remote.storage_options), read_only=True)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        try:
            return await super().get(key, prototype, byte_range)
        except ValueError:  # fsspec's answer to a server that ignores the range
            if not isinstance(byte_range, RangeByteRequest):
                raise
            whole = await self.get(key, prototype)
            return whole[byte_range.start : byte_range.end]
        except Exception as error:
            # Who may not list a bucket is refused what is absent. Zarr asks for each kind of
            # metadata in turn; but a refused chunk must not be read as zeros.
            is_refused = (
                isinstance(error, PermissionError) or getattr(error, "status", 0) == FORBIDDEN
            )
            if is_refused and key.rpartition("/")[2] in METADATA:
                return None
            raise
