"""Labels and measures the pieces of objects in each block.

A block is labelled with the first plane of each next one. Any two neighbouring voxels then lie
together in some block, and pieces belong to one object where they share a voxel of such a plane.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from smapdask.geometry import Box, Level, triple
from smapdask.kernels.crossings import DIRECTIONS
from smapdask.kernels.lanes import LANES
from smapdask.kernels.pieces import BEYOND, FIRST, OTHER, OUTSIDE, measure_pieces
from smapdask.measure.interfaces import crossing_areas
from smapdask.measure.phase import Phase, padded_size
from smapdask.measure.shelf import Pages, Shelf
from smapdask.runtime.blocks import Patch
from smapdask.runtime.grid import Grid
from smapdask.volume import Volume

PAGE_ROWS = 512  # to sort all objects, one page of each block in a layer is held
VOXELS_A_ROW = 64  # a block with more pieces than that allows measures them in several rounds
WHOLE_SURFACE = 32000  # of a lone voxel, in the kernel's 16 bits
VOXEL_BYTES = 16  # the phase, the numbers, SciPy's table of merges, and the rows twice
MAP_BYTES = 16  # to look up the numbers of as many pieces as a chessboard has


class Sorted(NamedTuple):
    """A file of whole objects in the order of their first voxels.

    `pages` has the first of those voxels and the offset of each page.
    """

    name: str
    pages: np.ndarray

    @classmethod
    def write(cls, shelf: Shelf, name: str, parts: Iterator[np.ndarray]) -> Sorted:
        with shelf.writing(name) as pages:
            index = [entry for rows in parts for entry in _paged(pages, rows)]
        return cls(name, np.array(index, np.int64).reshape(-1, 2))


def _paged(pages: Pages, rows: np.ndarray) -> Iterator[tuple[int, int]]:
    for start in range(0, len(rows), PAGE_ROWS):
        yield rows[start, FIRST], pages.add(rows[start : start + PAGE_ROWS])


class BlockPieces(NamedTuple):
    """What one block stored: its `whole` objects, and a file of `shared` pieces and their ties."""

    number: int
    whole: Sorted
    shared: str


class Labelled(NamedTuple):
    """One block's pieces.

    Attributes:
        kinds: As `measure_pieces` takes them.
        numbers: 1..`found` in the order of their first voxels, in the block and its next planes.
        ties: Rows of a name that one other block also has, and the number of the piece.
    """

    kinds: np.ndarray
    numbers: np.ndarray
    found: int
    ties: np.ndarray


def voxel_bytes(labels: Volume, has_map: bool) -> float:
    """What a task holds for each voxel."""
    kinds = padded_size(labels.shape, (2, 2, 2 + LANES))
    return labels.voxel_bytes + kinds + VOXEL_BYTES + MAP_BYTES * has_map


def surface_unit(level: Level) -> float:
    return 2 * crossing_areas(level).sum() / WHOLE_SURFACE


def surface_weights(level: Level) -> np.ndarray:
    return np.rint(crossing_areas(level) / surface_unit(level)).astype(np.int64)


@dataclass(frozen=True)
class Pieces:
    """The pass over blocks, which need a halo of one voxel."""

    phase: Phase
    connectivity: int
    grid: Grid
    weights: np.ndarray
    shelf: Shelf

    def __call__(self, core: Box, patch: Patch) -> tuple[list[np.ndarray], list[BlockPieces]]:
        labelled, number = self.label(core, patch), self.number_of(core)
        shared, tied = np.unique(labelled.ties[:, 1], return_inverse=True)
        is_shared, parts = np.zeros(labelled.found + 1, bool), []
        is_shared[shared] = True

        def whole_objects() -> Iterator[np.ndarray]:
            for numbers, rows in self.measured(core, labelled):
                parts.append(rows[is_shared[numbers]])
                yield rows[~is_shared[numbers]]

        whole = Sorted.write(self.shelf, f"whole/{number}", whole_objects())
        ties = np.column_stack([labelled.ties[:, 0], tied])
        self.shelf.put(name := f"shared/{number}", [np.concatenate(parts), ties])
        return [], [BlockPieces(number, whole, name)]

    def number_of(self, core: Box) -> int:
        index = np.floor_divide(core.start, self.grid.block)
        return int(np.ravel_multi_index(tuple(index), self.grid.counts))

    def label(self, core: Box, patch: Patch) -> Labelled:
        values, corner = patch.values[0], triple(start - 1 for start in core.start)
        inside = self.phase.holds(values)
        kinds = np.full(np.add(core.shape, (2, 2, 2 + LANES)), BEYOND, np.uint8)
        known = kinds[patch.box.slices(corner)]
        np.subtract(np.uint8(OTHER), inside.view(np.uint8), out=known)
        if self.phase.outside is not None:
            known[self.phase.excludes(values)] = OUTSIDE
        structure = ndimage.generate_binary_structure(3, 1 if self.connectivity == 6 else 3)
        own = inside[Box(core.start, patch.box.stop).slices(patch.origin)]
        numbers, found = ndimage.label(own, structure, np.int32)
        return Labelled(kinds, numbers, found, np.concatenate(list(self._ties(core, numbers))))

    def measured(self, core: Box, labelled: Labelled) -> Iterator[tuple[slice, np.ndarray]]:
        """Ranges of the pieces' numbers, and their rows. There is at least one range."""
        steps = np.abs(DIRECTIONS).sum(axis=1)
        is_touching = ((steps == 1) | (self.connectivity == 26)).astype(np.int64)
        places = np.array(core.start), np.array(self.grid.shape), self.weights, is_touching
        most = labelled.numbers.size // VOXELS_A_ROW + 1
        for first in range(1, max(labelled.found, 1) + 1, most):
            stop = min(first + most, labelled.found + 1)
            rows = measure_pieces(labelled.numbers, first, stop, labelled.kinds, *places)
            yield slice(first, stop), rows

    def _ties(self, core: Box, numbers: np.ndarray) -> Iterator[np.ndarray]:
        """Both blocks list the same voxels of their common plane, at least one of each patch."""
        yield np.empty((0, 2), np.int64)
        own, counts = self.number_of(core), self.grid.counts
        for axis, stride in enumerate((counts[1] * counts[2], counts[2], 1)):
            sides = (
                (core.start[axis] > 0, 0, own - stride),
                (core.stop[axis] < self.grid.shape[axis], -1, own),
            )
            for _, index, lower_block in filter(lambda side: side[0], sides):
                plane = numbers.take(index, axis)
                is_corner = plane > 0
                is_corner[1:] &= plane[:-1] == 0
                is_corner[:, 1:] &= plane[:, :-1] == 0
                tied = plane[is_corner]
                names = ((3 * lower_block + axis) << 32) + np.arange(len(tied))
                yield np.column_stack([names, tied])
