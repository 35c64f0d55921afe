"""Zeiss Xradia's .txm: an OLE compound file with a stream for each slice."""

import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import olefile

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.appearance import Appearance
from smapdask.io.readers.files import opened
from smapdask.io.readers.planes import AXES, PlaneStack
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume

TYPES = {2: "i1", 3: "u1", 4: "<i2", 5: "<u2", 6: "<i4", 7: "<u4", 10: "<f4", 11: "<f8"}
# The signature, the two sector sizes as powers of 2, and how many sectors each table has.
OLE_HEADER = struct.Struct("<8s22xHH10xI16xI")
OLE_SECTOR_SHIFTS = ((9, 6), (12, 6))

# Where a stream's bytes are, as rows of (offset, count); or the bytes of a very small one.
Pieces = np.ndarray | bytes


class Container(olefile.OleFileIO):
    """A compound file that tells where a stream lies, so that it can be read in parts."""

    def __init__(self, file: Any, size: int) -> None:
        super().__init__(file)
        if self.root.size > size:
            raise EOFError("it is truncated")
        self.size, self.next = size, np.frombuffer(self.fat, np.uint32)
        is_last = self.next != np.arange(1, len(self.next) + 1, dtype=np.uint32)
        self.run_ends = np.flatnonzero(is_last)

    def loadfat_sect(self, sect: Any) -> None:
        """olefile's own copies the whole table for each sector: minutes, for a large scan."""
        for sector in self.sect2array(sect) if isinstance(sect, bytes) else sect:
            if sector in (olefile.ENDOFCHAIN, olefile.FREESECT):
                break
            self.fat.extend(self.sect2array(self.getsect(sector)))

    def number(self, name: str, kind: str) -> Any:
        name, size = f"ImageInfo/{name}", np.dtype(kind).itemsize
        if not (self.exists(name) and size <= self.get_size(name) <= self.size):
            raise ValueError(f"it has no {name}, as a Zeiss volume has")
        return np.frombuffer(self.openstream(name).read(size), kind)[0]

    def images(self) -> dict[int, Any]:
        """The entries ImageData1/Image1, ... by their numbers. A folder holds a hundred."""
        return {
            int(found[1]): entry
            for folder in self.root.kids
            if re.fullmatch("imagedata[0-9]+", folder.name.lower())
            for entry in folder.kids
            if (found := re.fullmatch("image([0-9]+)", entry.name.lower()))
        }

    def pieces(self, entry: Any) -> Pieces:
        if entry.size < self.minisectorcutoff:
            return bytes(self._open(entry.isectStart, entry.size).read())
        rows, sector, left = [], entry.isectStart, entry.size
        while left:
            if (run := np.searchsorted(self.run_ends, sector)) == len(self.run_ends):
                raise EOFError("it is truncated")
            last, offset = int(self.run_ends[run]), (sector + 1) * self.sectorsize
            rows.append((offset, count := min((last + 1 - sector) * self.sectorsize, left)))
            if offset + count > self.size:
                raise EOFError("it is truncated")
            sector, left = int(self.next[last]), left - count
        return np.array(rows)


class TxmPlanes(PlaneStack):
    """Slices whose rows are read straight from the file. A plane's place is its number."""

    def __init__(
        self, path: Path, slices: list[Pieces], size: tuple[int, int], stored: np.dtype
    ) -> None:
        super().__init__(path.parent, [path.name], np.outer(range(len(slices)), [0, 1])[None, None])
        self.slices, self.stored_type, self.pixel_bytes = slices, stored, stored.itemsize
        self.describe(size, (1, size[1]), Appearance(stored.newbyteorder("=")))

    def stored(
        self, path: Path, places: list[list[int]], y: slice, x: slice
    ) -> Iterator[np.ndarray]:
        top, bottom, _ = y.indices(self.shape[-2])
        with opened(path) as file:
            for (number,) in places:
                rows = np.empty((bottom - top, self.shape[-1]), self.stored_type)
                target = rows.reshape(-1).view(np.uint8)
                _read_into(file, self.slices[number], top * rows.strides[0], target.data)
                yield rows[None, :, x]


def _checked(file: Any, size: int) -> Container:
    mark, *shifts, sectors, small_sectors = OLE_HEADER.unpack(file.read(OLE_HEADER.size))
    if mark != olefile.MAGIC or tuple(shifts) not in OLE_SECTOR_SHIFTS:
        raise ValueError("it is not a Zeiss .txm file")
    # olefile would allocate whatever the header claims.
    if (sectors + small_sectors) << shifts[0] > size:
        raise EOFError("it is truncated")
    return Container(file, size)


def _read_into(file: Any, pieces: Pieces, skip: int, target: memoryview) -> None:
    if isinstance(pieces, bytes):
        file, pieces = io.BytesIO(pieces), np.array([(0, len(pieces))])
    for offset, count in pieces.tolist():
        if skip < count and target:
            file.seek(offset + skip)
            target = target[file.readinto(target[: count - skip]) :]
        skip = max(skip - count, 0)
    if target:
        raise EOFError("it is truncated")


def open_path(path: Path, options: ReadOptions) -> Volume:
    with opened(path) as file, _checked(file, path.stat().st_size) as container:
        names = "NoOfImages", "ImageHeight", "ImageWidth", "DataType"
        count, height, width, kind = (int(container.number(name, "<u4")) for name in names)
        if kind not in TYPES:
            raise InputError(f"{path} has the unknown DataType {kind}")
        stored, images = np.dtype(TYPES[kind]), container.images()
        if not count or len(images) != count or sorted(images) != list(range(1, count + 1)):
            raise InputError(f"{path} is incomplete: it has {len(images)} of its {count} slices")
        needed = height * width * stored.itemsize
        if not 0 < count * needed <= container.size or {e.size for e in images.values()} != {
            needed
        }:
            raise InputError(f"the slices of {path} are not {height} x {width} {stored.name}")
        slices = [container.pieces(images[number]) for number in sorted(images)]
        has_size = container.exists("ImageInfo/PixelSize")
        step = container.number("PixelSize", "<f4") if has_size else None
    volume = Volume(
        TxmPlanes(path, slices, (height, width), stored), AXES if count > 1 else "tc_yx"
    )
    return measured(volume, dict.fromkeys("zyx", Ruler(step, "um")), options)
