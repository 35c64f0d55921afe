"""Fits a ball at each medial voxel, with a centre and a diameter finer than a voxel.

Twice the distance from a voxel to its nearest wall is up to two voxels off: too little where the
middle lies between voxels, and too much because a wall's voxel starts before its centre. So the
ball moves within its voxel, among the walls that are nearest to that voxel and its neighbours.

`LANES` balls are fitted at once. Lengths are in units of the voxel's shortest edge.
"""

import math

import numpy as np

from smapdask.kernels.jit import clamped, inlined, kernel, larger
from smapdask.kernels.lanes import LANES, below, filled, least, load, most, store
from smapdask.kernels.medial import AROUND
from smapdask.kernels.walls import is_found, step_of

PARTS = 12  # of a voxel, for centres
SEARCH_STEPS = (4, 2, 1)  # in `PARTS`: together they reach just past the middle between voxels
LONGEST_MOVE = sum(SEARCH_STEPS)
WALLS = len(AROUND)
PRODUCTS = np.array([(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)])  # of two axes
SPAN = 8000  # the most that a move changes a squared distance by, in lanes of 16 bits

# Digital balls, rods and tilted plates of 4 to 11 voxels set these two: see `diameters_of`.
FLAT_WITHIN = 0.7
GRID_GAP = 0.76

# The rows of `fit_balls`: the move in `PARTS`, the distance from there to the centre of the nearest
# wall, the walls' flatness, and the mean square of each part of their normals.
MOVE, RADIUS, FLATNESS, NORMAL, ROWS = 0, 3, 4, 5, 8


@kernel
def fit_balls(keys: np.ndarray, voxels: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """A column for each of the `medial_voxels`. The `spacing` is 0 along an axis of one voxel."""
    count, (_, height, width), flat = len(voxels), keys.shape, keys.reshape(-1)
    balls, batch = np.empty((ROWS, count), np.float32), np.empty((ROWS, LANES), np.float32)
    near, walls = np.empty((WALLS, LANES), np.int32), np.empty((3, WALLS, LANES), np.float32)
    terms, moves = np.empty((WALLS + 1, 4, LANES), np.int16), np.empty((3, LANES), np.int16)
    sums, edges = np.empty((6, LANES), np.float32), spacing.astype(np.float32)
    for first in range(0, count, LANES):
        for i in range(LANES):
            at = min(first + i, count - 1)
            at = ((voxels[at, 0] + 1) * height + voxels[at, 1] + 1) * width + voxels[at, 2] + 1
            for n in range(WALLS):
                step = (AROUND[n, 0] * height + AROUND[n, 1]) * width + AROUND[n, 2]
                near[n, i] = flat[np.uint64(at + step)]
        _locate(near, edges, walls, sums)
        _flatness(sums, batch)
        _linear_terms(walls, edges, batch, sums, terms)
        _search(terms, moves)
        _radius(walls, edges, moves, batch)
        for row in range(ROWS):
            for i in range(min(LANES, count - first)):
                balls[row, np.uint64(first + i)] = batch[row, i]
    return balls


def diameters_of(balls: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The space between the centres of the walls is wider than the phase itself.

    Flat walls begin half a voxel before their centres. Around a curved surface some centre lies
    close to it, and the closer the more different distances there are to choose from: more for a
    large ball, and half as many for each mirror plane of the grid that its centre lies on.
    """
    across = np.sqrt(sum(balls[NORMAL + axis] * float(spacing[axis]) ** 2 for axis in range(3)))
    gap = np.float32(GRID_GAP) / balls[RADIUS]
    for move in np.abs(balls[MOVE:RADIUS]):
        gap *= np.where((move == 0) | (move == PARTS // 2), np.float32(1), np.float32(0.5))
    return 2 * balls[RADIUS] - np.maximum(balls[FLATNESS] * across, gap)


@inlined
def _locate(near: np.ndarray, edges: np.ndarray, walls: np.ndarray, sums: np.ndarray) -> None:
    """Where each wall is from the voxel, and the sums of the products of their normals' parts.

    A neighbour that is beyond the image or has found no wall is replaced by the voxel itself.
    With `LANES` for their length, LLVM would unroll these loops and not vectorise them.
    """
    for axis in range(3):
        keys, steps, edge = near, walls[axis], edges[axis]
        for n in range(WALLS):
            for i in range(near.shape[1]):
                steps[n, i] = step_of(keys[n, i], axis) * edge * np.float32(is_found(keys[n, i]))
    for row in range(len(PRODUCTS)):
        first, second = walls[PRODUCTS[row, 0]], walls[PRODUCTS[row, 1]]
        for i in range(near.shape[1]):
            total = np.float32(0)
            for n in range(WALLS):
                total += first[n, i] * second[n, i]
            sums[row, i] = total
    for axis in range(3):
        for n in range(1, WALLS):
            aside = np.float32(AROUND[n, axis]) * edges[axis]
            for i in range(near.shape[1]):
                own, theirs = walls[axis, 0, i], walls[axis, n, i] + aside
                walls[axis, n, i] = theirs if is_found(near[n, i]) else own


@inlined
def _flatness(sums: np.ndarray, balls: np.ndarray) -> None:
    """1 if the normals lie on one line, as in a plate, and near 0 if they span a plane or more."""
    one = np.float32(1)
    for i in range(LANES):
        zz, yy, xx, zy, zx, yx = (
            sums[0, i],
            sums[1, i],
            sums[2, i],
            sums[3, i],
            sums[4, i],
            sums[5, i],
        )
        trace, mixed = zz + yy + xx, zy * zy + zx * zx + yx * yx
        dimensions = trace * trace / (zz * zz + yy * yy + xx * xx + mixed + mixed)
        beyond = (dimensions - one) / np.float32(FLAT_WITHIN)
        balls[FLATNESS, i] = one / (one + beyond * beyond)
        balls[NORMAL, i], balls[NORMAL + 1, i] = zz / trace, yy / trace
        balls[NORMAL + 2, i] = xx / trace


@inlined
def _linear_terms(
    walls: np.ndarray, edges: np.ndarray, balls: np.ndarray, spare: np.ndarray, terms: np.ndarray
) -> None:
    """The squared distance to wall w after a move m is w.w - 2 w.m + m.m, here in integers.

    Each wall has the factors of the move's parts, then its constant. The last row has the factors
    of m.m. Those vanish between flat walls, and along a long edge that no wall faces: the
    ball would only slide into the gaps between the walls' centres.
    """
    ez, ey, ex = edges[0], edges[1], edges[2]
    scale, nearest = spare[0], spare[1]
    for i in range(LANES):
        z, y, x = walls[0, 0, i], walls[1, 0, i], walls[2, 0, i]
        nearest[i], scale[i] = z * z + y * y + x * x, ez * ez + ey * ey + ex * ex
    for n in range(WALLS):
        for i in range(LANES):
            lever = abs(walls[0, n, i]) * ez + abs(walls[1, n, i]) * ey + abs(walls[2, n, i]) * ex
            scale[i] = larger(scale[i], lever)
    for i in range(LANES):
        scale[i] = np.float32(SPAN * PARTS / 2 / LONGEST_MOVE) / scale[i]
    for axis in range(3):
        square, one = edges[axis] * edges[axis], np.float32(1)
        is_short = np.float32(square < 2)
        for i in range(LANES):
            faced = clamped(np.float32(3) * balls[NORMAL + axis, i], is_short, one)
            curved = faced * square * (one - balls[FLATNESS, i]) * np.float32(1 / PARTS**2)
            terms[WALLS, axis, i] = _whole(curved * scale[i])
    for n in range(WALLS):
        for axis in range(3):
            factor = np.float32(-2 / PARTS) * edges[axis]
            for i in range(LANES):
                terms[n, axis, i] = _whole(factor * scale[i] * walls[axis, n, i])
        for i in range(LANES):
            z, y, x = walls[0, n, i], walls[1, n, i], walls[2, n, i]
            further = (z * z + y * y + x * x - nearest[i]) * scale[i]
            terms[n, 3, i] = _whole(-larger(-further, np.float32(-2 * SPAN)))


@inlined
def _whole(value: np.float32) -> np.int32:
    return np.int32(value + np.float32(math.copysign(np.float32(0.5), value)))


@inlined
def _search(terms: np.ndarray, moves: np.ndarray) -> None:
    """In ever smaller steps, the move after which the nearest wall is furthest."""
    z = y = x = filled(0)
    last = 4 * LANES * WALLS
    for step in SEARCH_STEPS:
        best, from_z, from_y, from_x = filled(-(1 << 15)), z, y, x
        for trial in range(0, len(AROUND), 3):
            tz, ty = from_z + step * AROUND[trial, 0], from_y + step * AROUND[trial, 1]
            here = back = on = filled(3 * SPAN)
            for at in range(0, last, 4 * LANES):
                along, constant = load(terms, at + 2 * LANES), load(terms, at + 3 * LANES)
                moved = load(terms, at) * tz + load(terms, at + LANES) * ty + along * from_x
                square, aside = constant + moved, along * step
                here = least(here, square)
                back, on = least(back, square - aside), least(on, square + aside)
            shared = load(terms, last) * tz * tz + load(terms, last + LANES) * ty * ty
            for tx, nearest in ((from_x, here), (from_x - step, back), (from_x + step, on)):
                score = nearest + shared + load(terms, last + 2 * LANES) * tx * tx
                wins, best = below(best, score), most(best, score)
                z, y, x = z + (wins & (tz - z)), y + (wins & (ty - y)), x + (wins & (tx - x))
    store(moves, 0, z)
    store(moves, LANES, y)
    store(moves, 2 * LANES, x)


@inlined
def _radius(walls: np.ndarray, edges: np.ndarray, moves: np.ndarray, balls: np.ndarray) -> None:
    part = np.float32(1 / PARTS)
    ez, ey, ex = edges[0] * part, edges[1] * part, edges[2] * part
    for i in range(LANES):
        balls[MOVE, i], balls[MOVE + 1, i], balls[MOVE + 2, i] = (
            moves[0, i],
            moves[1, i],
            moves[2, i],
        )
        balls[RADIUS, i] = np.inf
    for n in range(WALLS):
        for i in range(LANES):
            z, y = walls[0, n, i] - ez * balls[MOVE, i], walls[1, n, i] - ey * balls[MOVE + 1, i]
            x = walls[2, n, i] - ex * balls[MOVE + 2, i]
            balls[RADIUS, i] = -larger(-balls[RADIUS, i], -(z * z + y * y + x * x))
    for i in range(LANES):
        balls[RADIUS, i] = math.sqrt(balls[RADIUS, i])
