"""Each class's share of a blur around each voxel, and scans made from those shares."""

import numpy as np

from smapdask.kernels.jit import bare_kernel, clamped, inlined
from smapdask.kernels.lanes import (
    LANES,
    Lanes,
    aligned_zeros,
    doubled,
    equal,
    filled,
    high_unsigned,
    load,
    spread,
    store,
)

STRIP = 2048


def class_shares(
    labels: np.ndarray, classes: int, weights: list[np.ndarray], depths: np.ndarray
) -> np.ndarray:
    """uint16 (classes, sites) in the planes at `depths`, under odd, symmetric, separable `weights`.

    They sum to 2^15, or less near an edge of the data. A few spare sites follow the last.
    """
    _, height, width = labels.shape
    along_z, along_y, along_x = (np.minimum(65536 * each, 65535) for each in weights)
    pitch = width + along_x.size // 2
    margin = max(along_y.size // 2 * pitch, along_x.size) + 2 * LANES
    shares = np.empty((classes, len(depths) * height * width + LANES), np.uint16)
    work = aligned_zeros((3, height * pitch + 2 * margin), np.uint16)
    z, y, x = (doubled(each, np.uint16) for each in (along_z / 2, along_y, along_x))
    roomy = np.append(labels.reshape(-1), np.zeros(LANES, np.uint8))
    _blur(roomy, labels.shape, depths, z, y, x, pitch, work, shares)
    return shares


@inlined
def _filtered(source: np.ndarray, centre: int, stride: int, weights: np.ndarray) -> Lanes:
    total, first = filled(0), centre - weights.size // 2 * stride
    for tap in range(weights.size):
        total = total + high_unsigned(load(source, first + tap * stride), spread(weights, tap))
    return total


@bare_kernel
def _blur(
    labels: np.ndarray,
    shape: tuple[int, int, int],
    depths: np.ndarray,
    along_z: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    pitch: int,
    work: np.ndarray,
    shares: np.ndarray,
) -> None:
    (depth, height, width), reach = shape, along_z.size // 2
    margin, in_row = (work.shape[1] - height * pitch) // 2, work[2]
    for x in range(width):
        in_row[x] = 65535
    for index in range(depths.size):
        lowest, highest = max(depths[index] - reach, 0), min(depths[index] + reach, depth - 1)
        for k in range(len(shares)):
            for y in range(height):
                for x in range(0, width, LANES):
                    total = filled(0)
                    for z in range(lowest, highest + 1):
                        is_own = equal(load(labels, (z * height + y) * width + x), k + 1)
                        total = total + (is_own & spread(along_z, z - depths[index] + reach))
                    store(work[0], margin + y * pitch + x, total & load(in_row, x))
            for site in range(margin, margin + height * pitch, LANES):
                store(work[1], site, _filtered(work[0], site, pitch, along_y))
            for y in range(height):
                for x in range(0, width, LANES):
                    blurred = _filtered(work[1], margin + y * pitch + x, 1, along_x)
                    store(shares[k], (index * height + y) * width + x, blurred)


def mixed(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(images, sites), where each class has its one of float32 `values` (images, classes)."""
    images = np.zeros((len(values), shares.shape[1] - LANES), np.float32)
    _mix(shares, values, np.empty(STRIP, np.float32), images)
    return images


@bare_kernel
def _mix(shares: np.ndarray, values: np.ndarray, totals: np.ndarray, images: np.ndarray) -> None:
    for start in range(0, images.shape[1], STRIP):
        count = min(STRIP, images.shape[1] - start)
        for i in range(count):
            totals[i] = 1e-3
        for k in range(len(shares)):
            share = shares[k, start:]
            for i in range(count):
                totals[i] += np.float32(share[i])
        for row in range(len(values)):
            image = images[row, start:]
            for k in range(len(shares)):
                share, value = shares[k, start:], values[row, k]
                for i in range(count):
                    image[i] += value * np.float32(share[i])
            for i in range(count):
                image[i] /= totals[i]


@bare_kernel
def add_noise(
    clean: np.ndarray,
    spreads: np.ndarray,
    noise: np.ndarray,
    sources: np.ndarray,
    levels: np.float32,
    codes: np.ndarray,
) -> None:
    """Each site takes the `noise` of its source. One whose source is -1 has no data."""
    for i in range(codes.size):
        value = clean[i] + spreads[i] * noise[np.uint32(max(sources[i], 0))] + np.float32(0.5)
        codes[i] = np.int32(clamped(value, np.float32(1), levels)) & -np.int32(sources[i] >= 0)
