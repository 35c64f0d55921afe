"""A lazy (c, z, y, x) array over files that store whole planes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class PlaneStack(ABC):
    """It holds no open file, so it can be sent to workers.

    Attributes:
        banded: Whether some rows of a plane can be read without decoding the rest.
    """

    filename: Path
    shape: tuple[int, int, int, int]
    dtype: np.dtype
    banded: bool

    ndim = 4
    read_once = True  # opening and decoding cost too much to repeat in every pass

    @property
    def chunks(self) -> tuple[int, int, int, int]:
        channels, _, height, width = self.shape
        return channels, 1, 1 if self.banded else height, width

    @abstractmethod
    def planes(self, indices: range, rows: slice) -> Iterator[np.ndarray]:
        """The (c, rows, x) values of each plane."""

    def __getitem__(self, index: tuple[slice | int, ...]) -> np.ndarray:
        c, z, y, x = (
            range(size)[span if isinstance(span, slice) else slice(span, span + 1 or None)]
            for size, span in zip(self.shape, index, strict=True)
        )
        values = np.empty((len(c), len(z), len(y), len(x)), self.dtype)
        if values.size:
            band = slice(min(y), max(y) + 1)
            inner = np.s_[_as_slice(c), :: y.step, _as_slice(x)]
            for depth, plane in enumerate(self.planes(z, band)):
                values[:, depth] = plane[inner]
        return values[tuple(slice(None) if isinstance(span, slice) else 0 for span in index)]


def _as_slice(span: range) -> slice:
    return slice(span.start, span.stop if span.stop >= 0 else None, span.step)


def spread(count: int, most: int = 5) -> list[int]:
    """A few indices from the first to the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()
