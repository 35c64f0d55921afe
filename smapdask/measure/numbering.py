"""Gives each voxel the number that its object has in the table."""

from dataclasses import dataclass

import numpy as np

from smapdask.geometry import Box
from smapdask.kernels.pieces import FIRST
from smapdask.measure.joining import owners_of
from smapdask.measure.pieces import Pieces
from smapdask.runtime.blocks import Patch

FIRST_VOXELS = "first-voxels"  # on the shelf: a column with a row for each object, in their order


@dataclass(frozen=True)
class Numbering:
    """A pass that labels each block again.

    `pages` has a row for each page of `FIRST_VOXELS`: its first voxel, its offset, and the number
    of its first object.
    """

    pieces: Pieces
    pages: np.ndarray
    dtype: np.dtype

    def __call__(self, core: Box, patch: Patch) -> tuple[list[np.ndarray], None]:
        labelled, shelf = self.pieces.label(core, patch), self.pieces.shelf
        measured = self.pieces.measured(core, labelled)
        firsts = np.concatenate([rows[:, FIRST].copy() for _, rows in measured])
        firsts[np.unique(labelled.ties[:, 1]) - 1] = owners_of(shelf, self.pieces.number_of(core))
        numbers = np.zeros(labelled.found + 1, self.dtype)
        on_page = np.searchsorted(self.pages[:, 0], firsts, side="right") - 1
        for page in np.unique(on_page):
            _, offset, first_number = self.pages[page]
            listed, wanted = next(shelf.pages(FIRST_VOXELS, offset))[:, 0], on_page == page
            numbers[1:][wanted] = first_number + np.searchsorted(listed, firsts[wanted])
        return [numbers[labelled.numbers[core.slices(core.start)]]], None
