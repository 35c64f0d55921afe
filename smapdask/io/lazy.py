"""Arrays that read only what is asked for. They hold no open file, so workers can be sent them."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

ZARR_CONCURRENCY = 10  # chunks that Zarr has in flight in one call


class LazyArray(ABC):
    """An array that reads a box from storage when it is sliced.

    Attributes:
        chunks: The smallest pieces that it can decode.
        read_once: Reading costs too much to repeat in every pass, whatever the chunks.
        in_order: It is one compressed stream, which is quick only from start to end.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]
    read_once = False
    in_order = False

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @abstractmethod
    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        """A box that is not empty, with a start and a stop on every axis."""

    def working_bytes(self, wanted: int) -> int:
        """What a read of `wanted` bytes holds besides them."""
        return _chunks_in_flight(self, wanted)

    def __getitem__(self, index: tuple[slice | int, ...]) -> np.ndarray:
        spans = [
            range(size)[span if isinstance(span, slice) else slice(span, span + 1 or None)]
            for size, span in zip(self.shape, index, strict=True)
        ]
        if all(spans):
            ends = [sorted((span[0], span[-1])) for span in spans]
            values = self.read(tuple(slice(first, last + 1) for first, last in ends))
            values = values[tuple(slice(None, None, span.step) for span in spans)]
        else:
            values = np.empty([len(span) for span in spans], self.dtype)
        return values[tuple(slice(None) if isinstance(span, slice) else 0 for span in index)]


class Part(LazyArray):
    """A box of another array. `spans` have a step of 1, or of -1 to mirror an axis."""

    def __init__(self, whole: Any, spans: list[range]) -> None:
        self.whole, self.spans = whole, spans
        self.shape, self.dtype = tuple(map(len, spans)), np.dtype(whole.dtype)
        chunks = getattr(whole, "chunks", None) or (1,) * len(spans)
        self.chunks = tuple(map(min, chunks, self.shape))
        straddles = any(
            len(span) > 1 and (span.start + (span.step < 0)) % chunk
            for span, chunk in zip(spans, chunks, strict=True)
        )
        self.read_once = straddles or getattr(whole, "read_once", False)
        self.in_order = getattr(whole, "in_order", False)

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        spans = [span[part] for span, part in zip(self.spans, box, strict=True)]
        rising = [span[:: span.step] for span in spans]
        values = np.asarray(self.whole[tuple(slice(span[0], span[-1] + 1) for span in rising)])
        return values[tuple(slice(None, None, span.step) for span in spans)]

    def working_bytes(self, wanted: int) -> int:
        return working_bytes(self.whole, wanted)


def working_bytes(array: Any, wanted: int) -> int:
    if isinstance(array, LazyArray):
        return array.working_bytes(wanted)
    if hasattr(array, "dask"):  # its chunks are joined into a block
        return wanted + math.prod(array.chunksize) * array.dtype.itemsize
    return _chunks_in_flight(array, wanted)


def _chunks_in_flight(array: Any, wanted: int) -> int:
    """Each is held both as it is stored and decoded."""
    chunk = math.prod(getattr(array, "chunks", None) or ()) * np.dtype(array.dtype).itemsize
    return 2 * chunk * min(-(-wanted // chunk), ZARR_CONCURRENCY)


def sizes_of(box: tuple[slice, ...]) -> list[int]:
    return [span.stop - span.start for span in box]
