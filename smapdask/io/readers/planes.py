"""A lazy (t, c, z, y, x) array over files that store whole planes."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from smapdask.errors import InputError, reading
from smapdask.io.lazy import LazyArray, sizes_of
from smapdask.io.readers.appearance import Appearance

AXES = "tczyx"
READ_BYTES = 4 << 20


class PlaneStack(LazyArray):
    """Planes that are found through a table, in one file or many.

    Attributes:
        names: Of the files, relative to `folder`.
        table: For each (t, c, z), the index of its name, then where it is in that file.
        layout: The size and type that every plane must have, in words.
        pixel_bytes: Of a stored pixel, with all its samples.
    """

    read_once = True  # opening and decoding cost too much to repeat in every pass
    layout: str
    pixel_bytes: int

    def __init__(self, folder: Path, names: Sequence[str], table: np.ndarray) -> None:
        self.folder, self.names, self.table = folder, tuple(names), table

    def describe(self, size: Sequence[int], piece: Sequence[int], appearance: Appearance) -> None:
        times, pages, depth, _ = self.table.shape
        self.appearance, self.dtype = appearance, appearance.dtype
        self.shape = times, pages * appearance.channels, depth, *size
        self.chunks = 1, appearance.channels, 1, *map(min, piece, size)

    @abstractmethod
    def stored(
        self, path: Path, places: list[list[int]], y: slice, x: slice
    ) -> Iterator[np.ndarray]:
        """The (samples, y, x) of planes in one file."""

    def check_layout(self, path: Path, layout: str) -> None:
        if layout != self.layout:
            raise InputError(f"{path} is {layout}, but the other slices are {self.layout}")

    def check_slice(self, z: int) -> None:
        self.read((slice(0, 1), slice(0, 1), slice(z, z + 1), slice(0, 1), slice(0, 1)))

    def spread(self) -> Iterator[np.ndarray]:
        """A few whole planes from the first to the last, as they are stored."""
        entries = self.table.reshape(-1, self.table.shape[-1])
        for name, *where in entries[_spread(len(entries))].tolist():
            yield from self.stored(
                self.folder / self.names[name], [where], slice(None), slice(None)
            )

    def working_bytes(self, wanted: int) -> int:
        """A piece as it is stored and decoded, and the plane that several are joined into."""
        piece, plane = (
            rows * columns * self.pixel_bytes for *_, rows, columns in (self.chunks, self.shape)
        )
        copies = (piece < plane) + self.appearance.copies
        return (
            2 * piece
            + copies * min(plane, wanted * self.pixel_bytes // self.dtype.itemsize)
            + READ_BYTES
        )

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        t, c, z, y, x = box
        samples = self.appearance.channels
        table = self.table[t, c.start // samples : -(-c.stop // samples), z]
        values = np.empty((*table.shape[:2], samples, *sizes_of(box[2:])), self.dtype)
        indices = np.ndindex(table.shape[:3])
        entries = table.reshape(-1, table.shape[-1]).tolist()
        for name, in_file in itertools.groupby(entries, lambda entry: entry[0]):
            path = self.folder / self.names[name]
            with reading(path):
                for plane in self.stored(path, [entry[1:] for entry in in_file], y, x):
                    time, page, depth = next(indices)
                    values[time, page, :, depth] = self.appearance.shown(plane)
                    del plane  # before the next is decoded
        values = values.reshape(len(values), -1, *values.shape[3:])
        return values[:, c.start % samples :][:, : c.stop - c.start]


def _spread(count: int, most: int = 5) -> list[int]:
    """A few indices from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()


def one_a_file(count: int) -> np.ndarray:
    """The table of slices that each start a file of their own."""
    return np.outer(np.arange(count), [1, 0, 0])[None, None]
