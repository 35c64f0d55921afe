"""Counts of a block's grey codes by class, and the rows that hold certain codes."""

import numpy as np

from smapdask.kernels.jit import kernel
from smapdask.kernels.lanes import LANES, bits, load, unequal


def class_histograms(
    codes: np.ndarray, labels: np.ndarray, classes: int, levels: int, bounds: np.ndarray
) -> np.ndarray:
    """Counts (label 0..classes, code 0..levels) within the `bounds` of `codes`.

    `labels` is the padded lattice of the same block.
    """
    counts = np.zeros((2, classes + 1, levels + 1), np.int64)
    _count(codes, labels, bounds, counts)
    return counts.sum(axis=0)


@kernel
def _count(codes: np.ndarray, labels: np.ndarray, bounds: np.ndarray, counts: np.ndarray) -> None:
    left, right = bounds[2, 0], bounds[2, 1]
    # Two tables in turn, so that a run of one value does not wait on its own last store.
    flat, columns = counts.reshape(-1), np.uint32(counts.shape[2])
    table = np.uint32(counts.shape[1] * counts.shape[2])
    cells, turns = np.empty(right - left, np.uint32), np.zeros(right - left, np.uint32)
    turns[1::2] = table
    for z in range(bounds[0, 0], bounds[0, 1]):
        for y in range(bounds[1, 0], bounds[1, 1]):
            code, label = codes[z, y, left:right], labels[z + 1, y + 1, left + 1 :]
            first, last = 0, code.size
            while first + LANES <= last and not bits(unequal(load(code, first), 0)):
                first += LANES
            while first + LANES <= last and not bits(unequal(load(code, last - LANES), 0)):
                last -= LANES
            flat[0] += code.size - (last - first)
            code, label = code[first:last], label[first:]
            for x in range(code.size):
                cells[x] = np.uint32(np.uint32(label[x] * columns) + code[x]) + turns[x]
            for x in range(code.size):
                flat[cells[x]] += 1


@kernel
def rows_holding(codes: np.ndarray, bounds: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each row (z, y) in `bounds`, whether a code is in one of the `spans` (start, stop)."""
    found = np.zeros((bounds[0, 1] - bounds[0, 0], bounds[1, 1] - bounds[1, 0]), np.bool_)
    for z in range(found.shape[0]):
        for y in range(found.shape[1]):
            row = codes[bounds[0, 0] + z, bounds[1, 0] + y, bounds[2, 0] : bounds[2, 1]]
            for n in range(len(spans)):
                start, nearest = np.uint16(spans[n, 0]), np.uint16(65535)
                for x in range(row.size):
                    nearest = min(nearest, np.uint16(row[x] - start))
                found[z, y] |= nearest < spans[n, 1] - spans[n, 0]
    return found
