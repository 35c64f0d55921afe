"""Joins the pieces that blocks share into objects, and puts all objects in one order.

Blocks are taken in batches from front to back. Only objects that still wait for a block stay in
memory, and the rest go back to the shelf.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from smapdask.kernels.pieces import COLUMNS, FIRST, STOP, VOXELS
from smapdask.measure.pieces import BlockPieces, Sorted
from smapdask.measure.shelf import Shelf

BATCH_PIECES = 50_000
BATCH_PAGES = 64


class Tied(NamedTuple):
    """Pieces, and rows of the name of a tie and the index of its piece."""

    rows: np.ndarray
    ties: np.ndarray


class Batch(NamedTuple):
    """How many objects were `waiting` for these `blocks`, and how many pieces each brought."""

    waiting: int
    blocks: dict[int, int]


def join(shelf: Shelf, blocks: Sequence[BlockPieces], with_owners: bool) -> list[Sorted]:
    """All objects. `with_owners` also stores what `owners_of` reads."""
    files, batches = [block.whole for block in blocks], list[Batch]()
    parts, sizes = [Tied(np.empty((0, COLUMNS), np.int64), np.empty((0, 2), np.int64))], {}
    gathered = 0
    for done, block in enumerate(sorted(blocks, key=lambda block: block.number), start=1):
        parts.append(Tied(*shelf.pages(block.shared)))
        sizes[block.number] = len(parts[-1].rows)
        gathered += len(parts[-1].ties)
        # In proportion to those that wait, or a wide specimen would take quadratic time.
        if done == len(blocks) or gathered >= max(BATCH_PIECES, len(parts[0].rows) // 4):
            finished, waiting, fates = _join_batch(parts)
            files.append(Sorted.write(shelf, f"joined/{len(batches)}", iter([finished])))
            if with_owners:
                shelf.put(f"fates/{len(batches)}", [fates[:, None]])
            batches.append(Batch(len(parts[0].rows), sizes))
            parts, sizes, gathered = [waiting], {}, 0
    if with_owners:
        _store_owners(shelf, batches)
    return files


def owners_of(shelf: Shelf, block: int) -> np.ndarray:
    """For each piece that a block shares, the first voxel of its object."""
    (owners,) = shelf.pages(f"owners/{block}")
    return owners[:, 0]


def in_order(shelf: Shelf, files: Sequence[Sorted]) -> Iterator[np.ndarray]:
    """Batches of objects by their first voxels, which is how SciPy numbers them. At least one."""
    index = np.concatenate(
        [np.insert(file.pages, 1, number, axis=1) for number, file in enumerate(files)]
    )
    index, held = index[np.argsort(index[:, 0])], np.empty((0, COLUMNS), np.int64)
    while True:
        batch, index = np.split(index, [BATCH_PAGES])
        parts = [held]
        for number, first, count in zip(*_grouped(batch[:, 1]), strict=True):
            parts += itertools.islice(shelf.pages(files[number].name, batch[first, 2]), count)
        held = np.concatenate(parts)
        is_due = held[:, FIRST] < (index[0, 0] if len(index) else np.inf)
        due, held = held[is_due], held[~is_due]
        yield due[np.argsort(due[:, FIRST])]
        if not len(index):
            return


def _grouped(values: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.unique(values, return_index=True, return_counts=True)


def _join_batch(parts: list[Tied]) -> tuple[np.ndarray, Tied, np.ndarray]:
    """The finished objects, those that wait, and each piece's fate.

    That is the first voxel of its finished object, or the complement of the waiting one's index.
    """
    starts = np.cumsum([0, *(len(part.rows) for part in parts)])
    rows = np.concatenate([part.rows for part in parts])
    if not len(rows):
        return rows, parts[0], rows[:, FIRST]
    ties = np.concatenate(
        [part.ties + np.array([0, start]) for part, start in zip(parts, starts[:-1], strict=True)]
    )
    ties = ties[np.argsort(ties[:, 0])]
    pairs = np.flatnonzero(ties[:-1, 0] == ties[1:, 0])
    links = np.ones(len(pairs), bool), (ties[pairs, 1], ties[pairs + 1, 1])
    _, owners = connected_components(coo_array(links, shape=(len(rows),) * 2), directed=False)
    objects = _combined(rows, owners)

    loose = np.delete(ties, np.concatenate([pairs, pairs + 1]), axis=0)
    waiting, loose[:, 1] = np.unique(owners[loose[:, 1]], return_inverse=True)
    fates = objects[:, FIRST].copy()
    fates[waiting] = ~np.arange(len(waiting))
    finished = objects[fates >= 0]
    return finished[np.argsort(finished[:, FIRST])], Tied(objects[waiting], loose), fates[owners]


def _combined(rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
    order = np.argsort(owners)
    _, starts, _ = _grouped(owners[order])
    ways = np.minimum, np.maximum, np.add
    columns = np.split(rows[order], [STOP, VOXELS], axis=1)
    return np.hstack([way.reduceat(part, starts) for way, part in zip(ways, columns, strict=True)])


def _store_owners(shelf: Shelf, batches: list[Batch]) -> None:
    """From back to front, as a batch decides what becomes of the objects that waited for it."""
    later = np.empty((0, 1), np.int64)
    for number, batch in reversed(list(enumerate(batches))):
        (fates,) = shelf.pages(f"fates/{number}")
        owners, is_waiting = fates.copy(), fates[:, 0] < 0
        owners[is_waiting] = later[~fates[is_waiting, 0]]
        later, *parts = np.split(owners, np.cumsum([batch.waiting, *batch.blocks.values()])[:-1])
        for block, part in zip(batch.blocks, parts, strict=True):
            shelf.put(f"owners/{block}", [part])
