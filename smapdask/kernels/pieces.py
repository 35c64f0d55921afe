"""Measures the connected pieces of a phase in one block, in integers that add up over blocks."""

import numpy as np

from smapdask.kernels.crossings import DIRECTIONS
from smapdask.kernels.jit import inlined, kernel
from smapdask.kernels.lanes import LANES, filled, load, most, store

# What a voxel is. The lowest bit says that the phase ends there, and the next that it is cut off.
PHASE, OTHER, BEYOND, OUTSIDE = 0, 1, 3, 7

# The columns of a piece. To join pieces, take the least of the first four, the most of the next
# four, and the sum of the rest. `FIRST` counts through the whole image to the piece's first voxel.
FIRST, START, STOP, TOUCHES, VOXELS, SUMS, SURFACE, CUT, COLUMNS = 0, 1, 4, 7, 8, 9, 12, 13, 14


@kernel
def measure_pieces(
    numbers: np.ndarray,
    first: int,
    last: int,
    kinds: np.ndarray,
    origin: np.ndarray,
    whole: np.ndarray,
    weights: np.ndarray,
    is_touching: np.ndarray,
) -> np.ndarray:
    """A row for each of the `numbers` from `first` and below `last`. They start at `origin`.

    `kinds` has the block with a border of one voxel, and rows that are `LANES` too long.
    `numbers` may reach into that border, which then widens a piece's box but adds no voxels.
    For each of `DIRECTIONS`, `weights` is the area of a step out of the phase, and `is_touching`
    says whether it connects.
    """
    depth, height, width = kinds.shape[0] - 2, kinds.shape[1] - 2, kinds.shape[2] - 2 - LANES
    steps = (DIRECTIONS[:, 0] * kinds.shape[1] + DIRECTIONS[:, 1]) * kinds.shape[2]
    steps += DIRECTIONS[:, 2]
    pieces = np.zeros((last - first, COLUMNS), np.int64)
    pieces[:, :STOP] = np.iinfo(np.int64).max
    around, length = np.empty((3, LANES), np.int16), numbers.shape[2]
    for z in range(numbers.shape[0]):
        for y in range(numbers.shape[1]):
            row, x, known = numbers[z, y], 0, -LANES
            row_at = ((z + 1) * kinds.shape[1] + y + 1) * kinds.shape[2] + 1
            while x < length:
                if not first <= row[np.uint64(x)] < last:
                    x += 1
                    continue
                piece, start = pieces[row[x] - first], x
                while x < length and row[np.uint64(x)]:
                    x += 1
                _hold(piece, origin[0] + z, origin[1] + y, origin[2] + start, x - start, whole)
                stop = min(x, width) if z < depth and y < height else start
                surface = cut = nearby = 0
                for at in range(start, stop):
                    if at >= known + LANES:
                        _surroundings(kinds, row_at + at, steps, weights, is_touching, around)
                        known = at
                    lane = np.uint64(at - known)
                    surface, cut = surface + around[0, lane], cut + around[1, lane]
                    nearby = max(nearby, around[2, lane])
                _add(piece, origin[0] + z, origin[1] + y, origin[2] + start, stop - start)
                piece[SURFACE] += surface
                piece[CUT] += cut
                piece[TOUCHES] |= nearby == OUTSIDE
    return pieces


@inlined
def _hold(piece: np.ndarray, z: int, y: int, x: int, length: int, whole: np.ndarray) -> None:
    piece[FIRST] = min(piece[FIRST], (z * whole[1] + y) * whole[2] + x)
    for axis, (start, stop) in enumerate(((z, z + 1), (y, y + 1), (x, x + length))):
        piece[START + axis] = min(piece[START + axis], start)
        piece[STOP + axis] = max(piece[STOP + axis], stop)


@inlined
def _add(piece: np.ndarray, z: int, y: int, x: int, length: int) -> None:
    piece[VOXELS] += length
    piece[SUMS] += length * z
    piece[SUMS + 1] += length * y
    piece[SUMS + 2] += length * x + length * (length - 1) // 2


@inlined
def _surroundings(
    kinds: np.ndarray,
    at: int,
    steps: np.ndarray,
    weights: np.ndarray,
    is_touching: np.ndarray,
    around: np.ndarray,
) -> None:
    """For `LANES` voxels: their surface, the cut part of it, and the highest kind they touch."""
    surface = cut = nearby = filled(0)
    for d in range(len(DIRECTIONS)):
        on, back = load(kinds, at + steps[d]), load(kinds, at - steps[d])
        weight = filled(weights[d])
        surface = surface + weight * ((on & 1) + (back & 1))
        cut = cut + weight * (((on & 2) + (back & 2)) >> 1)
        nearby = most(nearby, filled(is_touching[d]) * most(on, back))
    store(around, 0, surface)
    store(around, LANES, cut)
    store(around, 2 * LANES, nearby)
