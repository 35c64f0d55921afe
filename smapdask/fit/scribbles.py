"""Finds which marks the user's scribbles hold, and the tiles of the scan that they lie in."""

import itertools
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from smapdask.errors import InputError
from smapdask.fit.sample import TILES, survey_grid
from smapdask.geometry import Box, Triple, triple
from smapdask.io.lazy import LazyArray, working_bytes
from smapdask.io.marks.sparse import SparseMarks, check_values
from smapdask.runtime.blocks import Patch, Read
from smapdask.runtime.runner import Runner
from smapdask.runtime.tiles import tile_box, tile_shape
from smapdask.volume import Volume

DENSE_BYTES = 120  # a voxel, if every one is marked
MOST_TILES = 4 * TILES  # scattered points have one each, and 256 of those meet every class


@dataclass(frozen=True)
class Marked:
    """For each mark, some of its tiles with their tickets. More marks make a lower ticket."""

    tickets: dict[float, list[tuple[float, Triple]]]

    def __add__(self, other: Marked) -> Marked:
        values = sorted(self.tickets | other.tickets)
        check_values(np.array(values))
        both = {v: self.tickets.get(v, []) + other.tickets.get(v, []) for v in values}
        return Marked({value: sorted(own)[:MOST_TILES] for value, own in both.items()})

    @property
    def values(self) -> list[float]:
        return sorted(self.tickets)

    def boxes(self, shape: Triple, most: int = MOST_TILES) -> list[Box]:
        """Tiles of each mark in turn."""
        rows = itertools.zip_longest(*(self.tickets[value] for value in self.values))
        tiles = dict.fromkeys(entry[1] for row in rows for entry in row if entry)
        return [tile_box(tile, shape) for tile in itertools.islice(tiles, most)]


def find_marks(runner: Runner, scribbles: Volume) -> Marked:
    shape, array = scribbles.shape, scribbles.array
    if isinstance(array, SparseMarks):
        z, y, first, end, marks = array.runs.T
        found = _draw_tickets(
            np.column_stack([z, y, first]) // tile_shape(shape), marks, end - first
        )
    else:
        function, grid = (
            partial(_survey, tile_shape(shape)),
            survey_grid(runner, shape, DENSE_BYTES),
        )
        found = runner.map_blocks("Reading the scribbles", function, grid, [Read(scribbles)])
    if not found.tickets:
        raise InputError("the scribbles are empty")
    return found


def locate_scribbles(
    runner: Runner, scribbles: Volume, classes: int | None
) -> tuple[int, list[Box]]:
    """For marks 1..K: their number, and tiles with each of them for the sample."""
    found = find_marks(runner, scribbles)
    return len(found.values), found.boxes(scribbles.shape, TILES // 2)


def renumbered(scribbles: Volume, labels: dict[float, int]) -> Volume:
    """With the given label in place of each mark."""
    if all(value == label for value, label in labels.items()):
        return scribbles
    if isinstance(array := scribbles.array, SparseMarks):
        marks = _looked_up(array.runs[:, 4], labels)
        runs = np.column_stack([array.runs[:, :4], marks])
        return replace(scribbles, array=SparseMarks(scribbles.shape, runs))
    return replace(scribbles, array=_Renumbered(scribbles, labels), axes="zyx")


class _Renumbered(LazyArray):
    dtype = np.dtype(np.uint8)

    def __init__(self, scribbles: Volume, labels: dict[float, int]) -> None:
        self.scribbles, self.labels = scribbles, labels
        self.shape, self.chunks = scribbles.shape, scribbles.read_unit

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        part = Box(triple(span.start for span in box), triple(span.stop for span in box))
        return _looked_up(self.scribbles.read(part)[0], self.labels)

    def working_bytes(self, wanted: int) -> int:
        stored = wanted * self.scribbles.voxel_bytes
        return stored + wanted + working_bytes(self.scribbles.array, stored)


def _looked_up(marks: np.ndarray, labels: dict[float, int]) -> np.ndarray:
    found = np.zeros(marks.shape, np.uint8)
    for value, label in labels.items():
        found[marks == value] = label
    return found


def _survey(tile: Triple, core: Box, scribbles: Patch) -> tuple[list[np.ndarray], Marked]:
    sites = np.nonzero(scribbles.values[0])
    return [], _draw_tickets((np.array(sites).T + core.start) // tile, scribbles.values[0][sites])


def _draw_tickets(tiles: np.ndarray, marks: np.ndarray, sizes: np.ndarray | None = None) -> Marked:
    values, ranks = np.unique(marks, return_inverse=True)
    check_values(values := values.astype(float))
    bounds = (len(values) + 1, *(tiles.max(axis=0, initial=0) + 1))
    keys, members = np.unique(np.ravel_multi_index((ranks, *tiles.T), bounds), return_inverse=True)
    rows, tickets = np.transpose(np.unravel_index(keys, bounds)).tolist(), defaultdict(list)
    for (rank, *tile), count in zip(rows, np.bincount(members, sizes).tolist(), strict=True):
        # A hash of the position, so that equal tiles are drawn from all over the scan.
        tickets[float(values[rank])].append((zlib.crc32(str(tile).encode()) / count, triple(tile)))
    return Marked(tickets) + Marked({})
