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
        (z0, y0), left = (int(z[0]), int(y[0])), x.astype(int)
        near, share = (
            table[:, z0 : int(z[-1]) + 2, y0 : int(y[-1]) + 2],
            (x - left).astype(np.float32),
        )
        rows = near.take(left, 3) * (1 - share) + near.take(left + 1, 3, mode="clip") * share
        add_interpolated(plain(rows), z - z0, y - y0, fields)

    def along(self, axis: int) -> tuple[str, np.ndarray]:
        return f"{'zyx'[axis]} (voxels)", (np.arange(self.shape[axis]) + 0.5) * self.steps[
            axis
        ] - 0.5
