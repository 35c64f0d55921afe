"""Counts where a step to a neighbour crosses from one class to another, a bit for each voxel."""

import itertools
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from smapdask.kernels.jit import helper, kernel

# One of each opposite pair of the 26 neighbours, as (dz, dy, dx) with dz in {0, 1}.
DIRECTIONS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if step > (0,) * 3])
STRIPS = 8
VECTOR = 128  # bytes; strips of whole vectors leave the loops no remainder


@kernel
def count_crossings(
    padded: np.ndarray, bounds: np.ndarray, reach: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """For the voxels within `bounds`: crossings (class, later class, direction), and each
    slice's counts (z, class). Label 0 has neither. A step beyond `reach` stays at its face.

    A plane is one long row, cut into strips. Bit s of byte i of a class's mask is site i of
    strip s, so a step to any neighbour is a whole number of bytes.
    """
    depth, height, width = bounds[:, 1] - bounds[:, 0]
    pitch = width + 2
    length, rim = -(-height * pitch // (STRIPS * VECTOR)) * VECTOR, pitch + 1
    plane = np.zeros(STRIPS * length + 2 * rim + 1, np.uint8)
    for y in range(height):
        _fill(plane[rim + y * pitch :], width)
    core = np.zeros(length + 2 * rim, np.uint8)
    _pack(plane, np.uint8(1), length, core)

    masks = np.zeros((2, classes, core.size), np.uint8)
    own, present = np.zeros((classes, length // 8), np.uint64), np.zeros((2, classes), np.bool_)
    crossings = np.zeros((classes, classes, len(DIRECTIONS)), np.int64)
    counts = np.zeros((depth, classes), np.int64)
    # Downwards, so that the plane above is packed already.
    for z in range(depth, -1, -1):
        _copy_plane(padded[min(bounds[0, 0] + z, reach[0, 1] - 1) + 1], bounds, reach, plane)
        for k in range(classes):
            present[z % 2, k] = _pack(plane, np.uint8(k + 1), length, masks[z % 2, k])
        if z == depth:
            continue
        for k in range(classes):
            mask = _words(masks[z % 2, k], rim, length)
            counts[z, k] = _keep(mask, _words(core, rim, length), own[k])
        for b in range(classes):
            for a in range(b):
                if (present[0, a] or present[1, a]) and (present[0, b] or present[1, b]):
                    for d in range(len(DIRECTIONS)):
                        there = masks[(z + DIRECTIONS[d, 0]) % 2]
                        start = rim + DIRECTIONS[d, 1] * pitch + DIRECTIONS[d, 2]
                        next_a = _words(there[a], start, length)
                        next_b = _words(there[b], start, length)
                        crossings[a, b, d] += _swaps(own[a], own[b], next_a, next_b)
    return crossings, counts


@helper
def _fill(sites: np.ndarray, count: int) -> None:
    for i in range(count):
        sites[i] = 1


@helper
def _copy_plane(
    padded: np.ndarray, bounds: np.ndarray, reach: np.ndarray, plane: np.ndarray
) -> None:
    """The core's rows and columns, with a border of one voxel."""
    top, bottom, left, right = bounds[1, 0], bounds[1, 1], bounds[2, 0], bounds[2, 1]
    pitch = right - left + 2
    for y in range(top - 1, bottom + 1):
        row = padded[min(max(y, reach[1, 0]), reach[1, 1] - 1) + 1]
        source, target = row[left:], plane[(y - top + 1) * pitch :]
        for x in range(pitch):
            target[x] = source[x]
        target[0] = row[max(left - 1, reach[2, 0]) + 1]
        target[pitch - 1] = row[min(right, reach[2, 1] - 1) + 1]


@helper
def _pack(plane: np.ndarray, label: np.uint8, length: int, mask: np.ndarray) -> bool:
    seen = np.uint8(0)
    for i in range(mask.size):
        bits = np.uint8(0)
        for strip in range(STRIPS):
            holds = plane[np.uint64(strip * length + i)] == label
            bits = np.uint8(bits | (np.uint8(1 << strip) if holds else np.uint8(0)))
        mask[i] = bits
        seen = np.uint8(seen | bits)
    return bool(seen)


@helper
def _words(mask: np.ndarray, start: int, length: int) -> np.ndarray:
    return mask[start : start + length].view(np.uint64)


@helper
def _keep(mask: np.ndarray, core: np.ndarray, kept: np.ndarray) -> int:
    total = 0
    for i in range(kept.size):
        kept[i] = word = mask[i] & core[i]
        total += _ones(word)
    return total


@helper
def _swaps(a: np.ndarray, b: np.ndarray, next_a: np.ndarray, next_b: np.ndarray) -> int:
    total = 0
    for i in range(a.size):
        total += _ones((a[i] & next_b[i]) | (b[i] & next_a[i]))
    return total


@intrinsic
def _count_ones(typing_context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, signature, words: builder.ctpop(words[0])


_ones: Any = _count_ones
