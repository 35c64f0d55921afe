"""What is measured of the final labels, as integers and pieces that add up over blocks."""

from dataclasses import dataclass

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels.crossings import count_crossings
from smapdask.kernels.lattice import Lattice
from smapdask.measure.patchwork import Patchwork, Piece


@dataclass(frozen=True)
class Measurements:
    """What the labelling pass gathers of the final labels.

    Attributes:
        crossings: Counts (class, later class, direction) of the steps from one into the other.
        slabs: Counts (z, class), a piece for each layer of blocks.
        pictures: A piece for each of `pictures.views`.
    """

    crossings: np.ndarray
    slabs: Patchwork
    pictures: Patchwork

    def __add__(self, other: Measurements) -> Measurements:
        return Measurements(
            self.crossings + other.crossings,
            self.slabs + other.slabs,
            self.pictures + other.pictures,
        )

    @property
    def profiles(self) -> np.ndarray:
        """The voxels (z, class) in each slice."""
        in_order = sorted(self.slabs.pieces.values(), key=lambda piece: piece.start)
        return np.concatenate([piece.values for piece in in_order])


def count_labels(
    labels: Lattice, origin: Triple, core: Box, whole: Triple, classes: int
) -> tuple[np.ndarray, Patchwork]:
    """The crossings and the slab of a `core`. Its neighbours' labels must be final too."""
    reach = core.grown(1, whole).bounds(origin)
    crossings, counts = count_crossings(labels.padded, core.bounds(origin), reach, classes)
    return crossings, Patchwork({core.start[0]: Piece((core.start[0], 0), counts)})
