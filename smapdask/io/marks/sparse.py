"""A volume of marks that stores only the marked voxels."""

import numpy as np

from smapdask.config.options import MOST_CLASSES
from smapdask.errors import InputError
from smapdask.geometry import Box, Triple, triple
from smapdask.io.lazy import LazyArray

MOST_RUNS = 1_000_000  # 20 MB, which every task on a cluster is sent


class SparseMarks(LazyArray):
    """Marks 1..K as runs along x.

    Attributes:
        runs: Rows of z, y, first x, x beyond the last, and the mark; by rising z.
        names: What each mark was called, if they were words.
        values: Or which number it was.
    """

    dtype, chunks = np.dtype(np.uint8), (1, 1, 1)
    values: tuple[float, ...] = ()

    def __init__(self, shape: Triple, runs: np.ndarray, names: tuple[str, ...] = ()) -> None:
        self.shape, self.names = shape, names
        self.runs = runs[np.argsort(runs[:, 0], kind="stable")].astype(np.int32)

    @classmethod
    def ranked(cls, shape: Triple, runs: np.ndarray, names: tuple[str, ...] = ()) -> SparseMarks:
        """From runs whose marks are any distinct numbers."""
        values, ranks = np.unique(runs[:, 4], return_inverse=True)
        check_values(values)
        marks = cls(shape, np.column_stack([runs[:, :4], ranks + 1]), names)
        marks.values = tuple(values.tolist())
        return marks

    def within(self, box: Box) -> SparseMarks:
        (front, top, left), (back, bottom, right) = box
        runs = self.runs[slice(*self.runs[:, 0].searchsorted([front, back]))]
        _, y, first, end, _ = runs.T
        runs = runs[(y >= top) & (y < bottom) & (first < right) & (end > left)]
        runs[:, 2:4] = runs[:, 2:4].clip(left, right)
        return SparseMarks(box.shape, runs - [front, top, left, left, 0], self.names)

    def voxels(self) -> np.ndarray:
        """Rows of z, y, x and the mark."""
        lengths = self.runs[:, 3] - self.runs[:, 2]
        rows = self.runs[:, [0, 1, 2, 4]].repeat(lengths, axis=0)
        rows[:, 2] += np.arange(len(rows)) - (lengths.cumsum() - lengths).repeat(lengths)
        return rows

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        part = self.within(Box(triple(s.start for s in box), triple(s.stop for s in box)))
        values, (z, y, x, marks) = np.zeros(part.shape, np.uint8), part.voxels().T
        values[z, y, x] = marks
        return values


def check_values(values: np.ndarray) -> None:
    """Of the distinct marks. Others than these are an image that was given by mistake."""
    if (wrong := ~(np.isfinite(values) & (values > 0) & (values == np.floor(values)))).any():
        raise InputError(
            f"the scribbles hold {values[wrong][0]:g}: use 0, and a whole number for each class"
        )
    if len(values) > MOST_CLASSES:
        raise InputError(
            f"the scribbles hold more than {MOST_CLASSES} different marks: "
            "use 0, and one number for each class"
        )


def check_size(runs: int) -> None:
    if runs > MOST_RUNS:
        raise InputError(
            f"the scribbles have more than {MOST_RUNS:,} points or rows of paint: "
            "use fewer, or save them as an image of the scan's shape"
        )
