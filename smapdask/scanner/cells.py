"""How a flaw shares out the voxels among the cells of its table, and among two folds."""

from typing import NamedTuple, Protocol

import numpy as np

from smapdask.geometry import Box, Triple, shrunk
from smapdask.kernels.flatten import add_interpolated
from smapdask.kernels.jit import plain


class Cells(Protocol):
    """A table is fitted on each fold and tested on the other, so the folds must lie apart."""

    @property
    def shape(self) -> Triple: ...

    def indices(self, box: Box) -> tuple[np.ndarray, ...]:
        """The table's index along its first axis for each z, and along the others for (y, x)."""

    def folds(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """For each z and for each (y, x). A voxel's fold is the parity of their sum."""

    def add(self, table: np.ndarray, box: Box, fields: np.ndarray) -> None:
        """Add the table's values to the `fields` of a box. No value may depend on the box."""

    def along(self, axis: int) -> tuple[str, np.ndarray]:
        """What an axis of the table is called, and where its cells lie, in voxels."""


class Boxes(NamedTuple):
    """Cells of `steps` voxels, between whose centres the table is interpolated.

    The folds are a checkerboard of `squares`.
    """

    whole: Triple
    steps: Triple
    squares: Triple

    @property
    def shape(self) -> Triple:
        return shrunk(self.whole, self.steps)

    def indices(self, box: Box) -> tuple[np.ndarray, ...]:
        z, y, x = (np.arange(a, b) // step for a, b, step in zip(*box, self.steps, strict=True))
        return z, y[:, None], x[None]

    def folds(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        z, y, x = self._replace(steps=self.squares).indices(box)
        return z, y + x

    def add(self, table: np.ndarray, box: Box, fields: np.ndarray) -> None:
        z, y, x = (
            ((np.arange(a, b) + 0.5) / step - 0.5).clip(0, count - 1)
            for a, b, step, count in zip(*box, self.steps, self.shape, strict=True)
        )
        lefts, row = x.astype(np.int32), np.empty(self.shape[2] + 1, np.float32)
        shares = (x - lefts)[: len(x) * (self.steps[2] > 1)].astype(np.float32)
        add_interpolated(plain(table, np.float32), z, y, lefts, shares, row, fields)

    def along(self, axis: int) -> tuple[str, np.ndarray]:
        centres = (np.arange(self.shape[axis]) + 0.5) * self.steps[axis] - 0.5
        return f"{'zyx'[axis]} (voxels)", centres
