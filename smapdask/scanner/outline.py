"""The mask of a specimen, kept as depths below its outline on a coarse lattice."""

from dataclasses import dataclass

import numpy as np
import scipy

from smapdask.geometry import Triple
from smapdask.kernels.signs import mark_positive
from smapdask.scanner.survey import Cells


@dataclass(frozen=True, eq=False)
class Outline:
    """A lazy boolean array: true where a voxel lies more than `margin` below the outline.

    Attributes:
        roots: For each cell, the signed square root of its depth beyond the margin, in `unit`s.
            One byte is then fine near the edge of the mask, and still reaches the centre.
        margin: In voxels, as all depths are.
    """

    shape: Triple
    cells: Cells
    roots: np.ndarray
    unit: float
    margin: float

    dtype = np.dtype(bool)
    is_at_hand = True

    @classmethod
    def of(cls, shape: Triple, cells: Cells, depths: np.ndarray, margin: float) -> Outline:
        roots = np.sign(depths - margin) * np.sqrt(np.abs(depths - margin))
        unit = float(np.abs(roots).max()) / 127
        return cls(shape, cells, np.rint(roots / unit).astype(np.int8), unit, margin)

    def depth(self, sites: np.ndarray) -> np.ndarray:
        """About how many voxels below the outline the `sites` (3, ...) are; negative outside."""
        places = (sites.T - self.cells.first_centre) / self.cells.strides
        beyond = self._decoded(self.roots)
        return (
            scipy.ndimage.map_coordinates(beyond, places.T, order=1, mode="nearest") + self.margin
        )

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        voxels = [np.arange(size)[span] for size, span in zip(self.shape, index, strict=True)]
        inside = np.zeros([len(along) for along in voxels], bool)
        if not inside.size:
            return inside
        (z, dz), (y, dy), (x, dx) = (self._between(*each) for each in enumerate(voxels))
        nodes = [
            np.arange(at.min(), at.max() + 2).clip(0, size - 1)
            for at, size in zip((z, y, x), self.roots.shape, strict=True)
        ]
        roots = self.roots[np.ix_(*nodes)]
        if roots.min() > 0 or roots.max() <= 0:
            inside[:] = roots.min() > 0
            return inside
        cells = z - z.min(), y - y.min(), x - x.min()
        mark_positive(self._decoded(roots), cells, (dz, dy, dx), inside)
        return inside

    def _decoded(self, roots: np.ndarray) -> np.ndarray:
        scaled = roots * np.float32(self.unit)
        return scaled * np.abs(scaled)

    def _between(self, axis: int, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cell before each voxel, and how far the voxel is on the way to the next."""
        places = (voxels - self.cells.first_centre[axis]) / self.cells.strides[axis]
        before = np.floor(places).clip(-1, self.roots.shape[axis] - 1)
        return before.astype(int), (places - before).clip(0, 1).astype(np.float32)
