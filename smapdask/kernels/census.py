"""Sums over the core of a labelled block."""

import numpy as np

from smapdask.kernels.jit import kernel


@kernel
def class_moments(
    codes: np.ndarray, padded: np.ndarray, bounds: np.ndarray, classes: int
) -> np.ndarray:
    """For each label 0..classes, the sums of v v^T, where v = (1, a code for each channel)."""
    channels, left, right = len(codes), bounds[2, 0], bounds[2, 1]
    moments = np.zeros((classes + 1, channels + 1, channels + 1), np.int64)
    for z in range(bounds[0, 0], bounds[0, 1]):
        for y in range(bounds[1, 0], bounds[1, 1]):
            labels = padded[z + 1, y + 1, left + 1 : right + 1]
            for a in range(channels):
                for b in range(a + 1):
                    first, second = codes[a, z, y, left:], codes[b, z, y, left:]
                    # Summing each run of one label in registers avoids a store for each voxel.
                    count = total = products = 0
                    for x in range(labels.size):
                        count += 1
                        total += first[x]
                        products += np.int64(first[x]) * second[x]
                        if x + 1 == labels.size or labels[np.uint64(x + 1)] != labels[x]:
                            sums = moments[labels[x]]
                            sums[0, 0] += count * (a == 0)
                            sums[a + 1, 0] += total * (a == b)
                            sums[a + 1, b + 1] += products
                            count = total = products = 0
    for a in range(channels + 1):
        for b in range(a):
            for k in range(classes + 1):
                moments[k, b, a] = moments[k, a, b]
    return moments


@kernel
def disagreeing_edges(padded: np.ndarray, bounds: np.ndarray, stencil: np.ndarray) -> int:
    """The weight of the edges between unlike labels, neither 0, whose lower end is in the core."""
    left, right, weight = bounds[2, 0] + 1, bounds[2, 1] + 1, 0
    for z in range(bounds[0, 0] + 1, bounds[0, 1] + 1):
        for y in range(bounds[1, 0] + 1, bounds[1, 1] + 1):
            here = padded[z, y, left:right]
            for axis in range(3):
                there = padded[z + (axis == 0), y + (axis == 1), left + (axis == 2) :]
                count = np.int32(0)
                for x in range(here.size):
                    differs = (here[x] != there[x]) & (here[x] != 0) & (there[x] != 0)
                    count = np.int32(count + differs)
                weight += count * stencil[axis + 1]
    return weight
