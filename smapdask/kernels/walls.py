"""Finds the nearest wall, a voxel outside the phase, to each voxel: a feature transform.

The squared distance and the steps to the wall share one integer, the distance in its highest bits.
So each pass along an axis is a minimum of sums, and ties fall the same way in any block.
"""

import numpy as np

from smapdask.kernels.jit import helper, inlined, kernel

REACH = 25  # voxels along an axis; a wall beyond that is not found
STEP_BITS = 6
NO_STEP = 1 << (STEP_BITS - 1)
DISTANCE_SHIFT = 3 * STEP_BITS
SQUARE = 6  # the squared distance of the shortest step: the most for which `REACH` is below `FAR`
FAR = 4095  # two of them still add up within 31 bits
ABSENT = -1  # beyond the image


@inlined
def is_found(key: np.int32) -> np.bool_:
    return np.uint32(key) < np.uint32(FAR << DISTANCE_SHIFT)


@inlined
def step_of(key: np.int32, axis: int) -> np.float32:
    """How many voxels along `axis` the wall is."""
    bits = np.uint32(np.uint32(key) >> np.uint32(((2 - axis) * STEP_BITS) & 31))
    return np.float32(np.int32((bits & (2 * NO_STEP - 1)) - NO_STEP))


@kernel
def nearest_walls(inside: np.ndarray, bounds: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Keys for the voxels within `bounds` and a border of one. The shortest `spacing` is 1."""
    depth, height, width = inside.shape
    sizes = bounds[:, 1] - bounds[:, 0] + 2
    keys = np.full((sizes[0], sizes[1], sizes[2]), ABSENT, np.int32)
    top, left = max(bounds[1, 0] - 1, 0), max(bounds[2, 0] - 1, 0)
    bottom, right = min(bounds[1, 1] + 1, height), min(bounds[2, 1] + 1, width)

    planes = inside.reshape(depth, height * width)
    ahead = np.empty((depth + 1, height * width), np.uint8)
    ahead[depth] = REACH + 1
    for z in range(depth - 1, max(bounds[0, 0] - 1, 0) - 1, -1):
        _count_steps(planes[z], ahead[z + 1], ahead[z])
    behind = np.full((2, height * width), REACH + 1, np.uint8)
    plane = np.empty(height * width, np.int32)
    row = np.full(width + 2 * REACH, FAR << DISTANCE_SHIFT, np.int32)
    along_y, along_x = _step_keys(spacing[1], STEP_BITS), _step_keys(spacing[2], 0)

    for z in range(min(bounds[0, 1] + 1, depth)):
        _count_steps(planes[z], behind[(z + 1) % 2], behind[z % 2])
        if z < bounds[0, 0] - 1:
            continue
        _along_z(behind[z % 2], ahead[z], np.float32(SQUARE * spacing[0] ** 2), plane)
        for y in range(top, bottom):
            _nearest(plane, y * width, width, y, height - 1 - y, along_y, row[REACH:-REACH])
            found = keys[z - bounds[0, 0] + 1, y - bounds[1, 0] + 1, left - bounds[2, 0] + 1 :]
            _nearest(row, REACH + left, 1, REACH, REACH, along_x, found[: right - left])
    return keys


@helper
def _count_steps(inside: np.ndarray, before: np.ndarray, steps: np.ndarray) -> None:
    for i in range(steps.size):
        further = np.uint8(min(before[i], np.uint8(REACH)) + np.uint8(1))
        steps[i] = further if inside[i] else np.uint8(0)


@helper
def _along_z(behind: np.ndarray, ahead: np.ndarray, square: np.float32, keys: np.ndarray) -> None:
    for i in range(keys.size):
        back, on = np.int32(behind[i]), np.int32(ahead[i])
        step = np.int32(-back if back <= on else on)
        distance = np.float32(step) * np.float32(step) * square + np.float32(0.5)
        is_near = (distance < np.float32(FAR)) & (min(back, on) <= REACH)
        whole = np.int32(distance if is_near else np.float32(FAR))
        steps = ((step + NO_STEP) << 2 * STEP_BITS) + (NO_STEP << STEP_BITS) + NO_STEP
        keys[i] = (whole << DISTANCE_SHIFT) + steps


@helper
def _step_keys(spacing: float, shift: int) -> np.ndarray:
    """What n steps back and n steps on add to a key, in row n."""
    keys = np.empty((REACH + 1, 2), np.int32)
    for n in range(REACH + 1):
        distance = int(min(SQUARE * (n * spacing) ** 2 + 0.5, FAR)) << DISTANCE_SHIFT
        keys[n, 0], keys[n, 1] = distance - (n << shift), distance + (n << shift)
    return keys


@helper
def _nearest(
    keys: np.ndarray, at: int, stride: int, back: int, on: int, adds: np.ndarray, best: np.ndarray
) -> None:
    """The best of the row of `keys` that starts `at`, and of the rows `back` and `on` from it."""
    own, worst = keys[at:], np.int32(0)
    for i in range(best.size):
        best[i] = min(own[i], np.int32(FAR << DISTANCE_SHIFT))
        worst = max(worst, best[i])
    for n in range(1, min(max(back, on), REACH) + 1):
        if adds[n, 0] > worst:
            return
        # A row that does not exist is replaced by the one opposite.
        first, second = (0 if n <= back else 1), (1 if n <= on else 0)
        one, other = (
            keys[at + (2 * first - 1) * n * stride :],
            keys[at + (2 * second - 1) * n * stride :],
        )
        add_one, add_other, worst = adds[n, first], adds[n, second], np.int32(0)
        for i in range(best.size):
            nearer = min(np.int32(one[i] + add_one), np.int32(other[i] + add_other))
            best[i] = found = min(best[i], nearer)
            worst = max(worst, found)
