"""Cuts a padded volume into the basins of a height, and settles the edges between classes."""

import numpy as np

from smapdask.kernels.jit import kernel, larger

STRIP = 2048
FAR = np.float32(1e30)


@kernel
def steepness(values: np.ndarray, valid: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of squared steps to the six neighbours, over the channels; infinite without data.

    `values` is (c, z, y, x). `weights` has one for each axis.
    """
    _, rows, pitch = valid.shape
    present, plane = valid.reshape(-1), rows * pitch
    total, inner = np.zeros(present.size, np.float32), present.size - 2 * plane
    for c in range(len(values)):
        flat, sums = values[c].reshape(-1), total[plane:]
        for stride, weight in ((plane, weights[0]), (pitch, weights[1]), (1, weights[2])):
            for first in (plane - stride, plane + stride):
                own, other, is_there = flat[plane:], flat[first:], present[first:]
                for i in range(inner):
                    sums[i] += weight * np.float32(is_there[i]) * (other[i] - own[i]) ** 2
    for i in range(total.size):
        total[i] = total[i] if present[i] else np.inf
    return total.reshape(valid.shape)


@kernel
def basins(heights: np.ndarray) -> np.ndarray:
    """1, 2, ... for the lowest site that each one reaches by stepping down; 0 if it is infinite."""
    _, rows, pitch = heights.shape
    flat, plane, count = heights.reshape(-1), rows * pitch, 0
    # An index of the next site down, or -1 - the basin's number.
    below = np.full(flat.size, -1, np.int32)
    own, steps, lowest = flat[plane:-plane], below[plane:-plane], np.empty(STRIP, np.float32)
    for start in range(0, own.size, STRIP):
        step = steps[start : start + STRIP]
        for i in range(step.size):
            step[i], lowest[i] = 0, own[start:][i]
        for offset in (-1, -pitch, -plane, 1, pitch, plane):
            other, way = flat[plane + start + offset :], np.int32(offset)
            for i in range(step.size):
                # Ties run backwards only, so that no path is a loop.
                is_down = (other[i] < lowest[i]) | ((other[i] == lowest[i]) & (offset < 0))
                step[i] ^= (step[i] ^ way) & -np.int32(is_down)
                lowest[i] = -larger(-lowest[i], -other[i])
    for i in range(own.size):
        is_valid, is_lowest = own[i] != np.inf, steps[i] == 0
        count += is_valid & is_lowest
        steps[i] = (-1 - count if is_lowest else plane + i + steps[i]) if is_valid else -1
    for i in range(flat.size):
        end = below[i]
        while end >= 0:
            end = below[end]
        below[i] = end
    for i in range(flat.size):
        below[i] = -1 - below[i]
    return below.reshape(heights.shape)


@kernel
def basin_sums(
    numbers: np.ndarray, heights: np.ndarray, floor: float, values: np.ndarray
) -> np.ndarray:
    """For each basin its size, its weight 1 / (height + floor), and the weighted `values`."""
    flat, sums = numbers.reshape(-1), np.zeros((numbers.max() + 1, 2 + len(values)))
    height, rows = heights.reshape(-1), values.reshape(len(values), -1)
    for i in range(flat.size):
        basin = flat[i]
        if basin:
            weight = 1 / (height[i] + floor)
            sums[basin, 0] += 1
            sums[basin, 1] += weight
            for c in range(len(rows)):
                sums[basin, 2 + c] += weight * rows[c, i]
    return sums[1:]


@kernel
def settled(labels: np.ndarray, values: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each site takes the nearest of the `centres` (class, c) among its own and its neighbours'."""
    _, rows, pitch = labels.shape
    flat, plane, points = labels.reshape(-1), rows * pitch, values.reshape(len(values), -1)
    result, is_near = flat.copy(), np.empty(STRIP, np.uint8)
    least, distances = np.empty(STRIP, np.float32), np.empty(STRIP, np.float32)
    for start in range(plane, flat.size - plane, STRIP):
        chosen, own = result[start : min(start + STRIP, flat.size - plane)], flat[start:]
        a, b, c = flat[start - plane :], flat[start - pitch :], flat[start - 1 :]
        d, e, f = flat[start + plane :], flat[start + pitch :], flat[start + 1 :]
        least[:] = FAR
        for index in range(len(centres)):
            k, distances[:] = np.uint8(index + 1), 0
            for channel in range(len(points)):
                row, centre = points[channel, start:], centres[index, channel]
                for i in range(chosen.size):
                    distances[i] += (row[i] - centre) ** 2
            for i in range(chosen.size):
                found = (own[i] == k) | (a[i] == k) | (b[i] == k) | (c[i] == k)
                is_near[i] = (found | (d[i] == k) | (e[i] == k) | (f[i] == k)) & (own[i] != 0)
            for i in range(chosen.size):
                distance = distances[i] + np.float32(1 - is_near[i]) * FAR
                chosen[i] ^= (chosen[i] ^ k) & np.uint8(-np.int8(distance < least[i]))
                least[i] = -larger(-least[i], -distance)
    return result.reshape(labels.shape)
