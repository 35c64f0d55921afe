"""An array of any kind and axis order, read and written as boxes of (c, z, y, x)."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from smapdask.geometry import Box, Level, Spacing, Triple, triple

if TYPE_CHECKING:
    import dask.array

ORDER = "czyx"
LAZY_CHUNK_BYTES = 64 << 20


class Affine(NamedTuple):
    """From a voxel's (x, y, z, 1) to right, anterior and superior, in the volume's unit.

    `space` is NIfTI's code for what the coordinates are relative to; 0 if they mean nothing.
    """

    matrix: np.ndarray
    space: int = 1


@dataclass(frozen=True, eq=False)
class Volume:
    """A 2D or 3D image that has not been read yet.

    Attributes:
        array: Anything with `shape`, `dtype` and slicing. If it has `chunks`, they are the
            smallest pieces that it can read.
        axes: One of "czyx" for each axis of `array`. Any other letter marks an axis of size 1.
        spacing: Voxel size (z, y, x) in `unit`, or None if unknown.
        unit: An OME-Zarr unit of length such as "micrometer", or None.
        sources: Every file or folder that it reads; none for an array in memory.
        origin: Where the centre of the first voxel is, (z, y, x) in the unit of `spacing`.
            With `affines` it is towards superior, posterior and left, as ITK gives it.
        affines: NIfTI's sform and qform, if the file says how it lies in a scanner.
        offset: The voxel of the file at which a crop starts.
        data_bar: How many rows at the bottom are an instrument's caption, not the sample.
        notes: Sentences on what should make a reader doubt the results. They become warnings.
        findings: Sentences on what was found in the file and dealt with.
        viewers_ignore_unit: Whether ITK takes the file's lengths for millimetres, whatever `unit`.
    """

    array: Any
    axes: str
    spacing: Spacing | None = None
    unit: str | None = None
    sources: tuple[Path, ...] = ()
    origin: Spacing = (0.0, 0.0, 0.0)
    affines: tuple[Affine, ...] = ()
    data_bar: int = 0
    notes: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    viewers_ignore_unit: bool = False
    offset: Triple = (0, 0, 0)

    @cached_property
    def shape(self) -> Triple:
        """(z, y, x); z is 1 for a 2D image."""
        return self._spatial(self.array.shape)

    @property
    def whole(self) -> Box:
        return Box.whole(self.shape)

    @property
    def channels(self) -> int:
        return int(self.array.shape[self.axes.index("c")]) if "c" in self.axes else 1

    @cached_property
    def dtype(self) -> np.dtype:
        return np.dtype(self.array.dtype).newbyteorder("=")

    @property
    def voxel_bytes(self) -> int:
        return self.channels * self.dtype.itemsize

    @property
    def level(self) -> Level:
        return Level(self.shape, self.spacing or (1.0, 1.0, 1.0))

    @property
    def affine(self) -> np.ndarray | None:
        """The matrix that viewers place it by."""
        meaningful = [each for each in self.affines if each.space] or self.affines
        return meaningful[0].matrix if meaningful else None

    @property
    def is_dask(self) -> bool:
        return hasattr(self.array, "dask")

    @property
    def is_at_hand(self) -> bool:
        """Whether any box can be had without reading, as of an array in memory."""
        return isinstance(self.array, np.ndarray) or getattr(self.array, "is_at_hand", False)

    @property
    def read_unit(self) -> Triple:
        """The box that must be decoded to reach one voxel."""
        chunks = self.array.chunksize if self.is_dask else getattr(self.array, "chunks", None)
        return self._spatial(chunks or (1,) * len(self.axes))

    @property
    def is_in_rows(self) -> bool:
        """Whether it is stored plainly, row after row along x, as uncompressed slices are."""
        return self.read_unit == (1, 1, self.shape[2]) and not self.is_dask

    @property
    def data(self) -> dask.array.Array:
        """A lazy array of ([c,] [z,] y, x). It has a channel axis only for several channels."""
        import dask.array as da

        source = self.array
        if not self.is_dask:
            chunks = da.core.normalize_chunks(
                "auto",
                source.shape,
                limit=LAZY_CHUNK_BYTES,
                dtype=self.dtype,
                previous_chunks=getattr(source, "chunks", None),
            )
            meta = np.empty((0,) * len(self.axes), self.dtype)
            source = da.from_array(source, chunks=chunks, name=False, fancy=False, meta=meta)
        data = self.arrange(source[self.index(self.whole)])
        channel, depth = self.channels > 1, "z" in self.axes
        return data[slice(None) if channel else 0, slice(None) if depth else 0]

    def index(self, box: Box) -> tuple[slice, ...]:
        spans = dict(zip("zyx", box.slices(), strict=True))
        return tuple(spans.get(axis, slice(None)) for axis in self.axes)

    def arrange(self, piece: Any) -> Any:
        """A NumPy or Dask piece of `array`, as (c, z, y, x)."""
        if self.axes == ORDER:
            return piece
        piece = piece[tuple(slice(None) if axis in ORDER else 0 for axis in self.axes)]
        kept = [axis for axis in self.axes if axis in ORDER]
        piece = piece.transpose([kept.index(axis) for axis in ORDER if axis in kept])
        return piece[tuple(slice(None) if axis in kept else None for axis in ORDER)]

    def read(self, box: Box) -> np.ndarray:
        return self.arrange(np.asarray(self.array[self.index(box)], self.dtype))

    def write(self, box: Box, values: np.ndarray) -> None:
        """Store `values` in a volume whose axes are in "czyx" order."""
        shape = dict(zip(ORDER, (self.channels, *box.shape), strict=True))
        self.array[self.index(box)] = values.reshape([shape[axis] for axis in self.axes])

    def _spatial(self, sizes: tuple[int, ...]) -> Triple:
        return triple(sizes[self.axes.index(axis)] if axis in self.axes else 1 for axis in "zyx")
