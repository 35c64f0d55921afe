"""The fine-to-coarse likelihood recursion, equation 17 of the 3D SMAP report."""

import math

import numpy as np

from smapdask.geometry import Triple, shrunk
from smapdask.kernels.costs import NAT, Evidence, either, normalise
from smapdask.kernels.jit import bare_kernel, inlined
from smapdask.kernels.lanes import LANES, load, store

STRIP = 2048
PACKED = 4  # classes in one word: one look-up and one sum serve them all
HARDEST_SWITCH = 60 * NAT  # eight children's messages still fit in int16


def coarsen(evidence: Evidence, factors: Triple, theta0: float) -> np.ndarray:
    """Costs (classes, z, y, x) of the parents of a block that starts on a parent's corner."""
    # sum_m exp(l(m) - theta0 [m != k]) = (1 - e^-theta0) exp(l(k)) + e^-theta0 sum_m exp(l(m))
    switch = min(round(NAT * (theta0 + math.log(-math.expm1(-theta0)))), HARDEST_SWITCH)
    (classes, columns), shape = evidence.table.shape, shrunk(evidence.shape, factors)
    messages = np.empty((-(-classes // PACKED), columns), np.int64)
    raw, strip = np.zeros((2, classes + 1, STRIP), np.int16)
    _messages(evidence.table, switch, raw, strip[:-1], messages)
    parents, plane = np.empty((classes, *shape), np.int16), math.prod(shape[1:])
    sums = np.empty((len(messages), plane), np.int64)
    _sum_children(messages, evidence.codes, evidence.shape, factors, sums, raw, parents)
    return parents


@bare_kernel
def _messages(
    costs: np.ndarray, switch: int, raw: np.ndarray, strip: np.ndarray, messages: np.ndarray
) -> None:
    """The logarithm inside equation 17, for each column of `costs`, packed."""
    classes, columns = costs.shape
    for first in range(0, columns, STRIP):
        count = min(STRIP, columns - first)
        for k in range(classes + 1):
            source, target = costs[k % classes, first:], raw[k]
            for i in range(count):
                target[i] = source[i]
        for i in range(0, count, LANES):
            any_class = load(raw, i)
            for k in range(1, classes):
                any_class = either(any_class, load(raw, k * STRIP + i))
            for k in range(classes):
                store(raw, k * STRIP + i, either(any_class + switch, load(raw, k * STRIP + i)))
        normalise(raw, strip, 0, count)
        for k in range(classes):
            words, own, shift = messages[k // PACKED, first:], strip[k], 16 * (k % PACKED)
            for i in range(count):
                words[i] = (words[i] if shift else 0) | np.int64(own[i]) << shift


@inlined
def _add_row(
    messages: np.ndarray, codes: np.ndarray, first: int, width: int, halved: bool, sums: np.ndarray
) -> None:
    pairs = width // 2 if halved else 0
    if codes.size:
        row = codes[first:]
        for x in range(pairs):
            sums[x] += messages[row[np.uint64(2 * x)]] + messages[row[np.uint64(2 * x + 1)]]
    else:
        own = messages[first:]
        for x in range(pairs):
            sums[x] += own[np.uint64(2 * x)] + own[np.uint64(2 * x + 1)]
    for x in range(2 * pairs, width):
        sums[x - pairs] += messages[codes[first + x] if codes.size else first + x]


@bare_kernel
def _sum_children(
    messages: np.ndarray,
    codes: np.ndarray,
    shape: Triple,
    factors: Triple,
    sums: np.ndarray,
    raw: np.ndarray,
    parents: np.ndarray,
) -> None:
    (depth, height, width), plane = shape, sums.shape[1]
    classes, parent_depth, _, parent_width = parents.shape
    for pz in range(parent_depth):
        for group in range(len(sums)):
            total = sums[group]
            for i in range(plane):
                total[i] = 0
            for z in range(pz * factors[0], min((pz + 1) * factors[0], depth)):
                for y in range(height):
                    first, row = (z * height + y) * width, total[y // factors[1] * parent_width :]
                    _add_row(messages[group], codes, first, width, factors[2] == 2, row)
        for start in range(0, plane, STRIP):
            count = min(STRIP, plane - start)
            for row_number in range(classes + 1):
                k = row_number % classes  # any class's sum tells where there is data
                words, target, shift = sums[k // PACKED, start:], raw[row_number], 16 * (k % PACKED)
                for i in range(count):
                    target[i] = np.uint64(words[i]) >> np.uint64(shift)
            flat = parents.reshape((classes, parent_depth * plane))
            normalise(raw, flat, pz * plane + start, count)
