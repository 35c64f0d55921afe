"""The fine-to-coarse likelihood recursion, equation 17 of the 3D SMAP report."""

import math

import numpy as np

from smapdask.kernels.costs import NAT, Evidence, either, load_costs, normalise
from smapdask.kernels.jit import kernel

STRIP = 2048


def coarsen(evidence: Evidence, factors: tuple[int, int, int], theta0: float) -> np.ndarray:
    """Costs (classes, z, y, x) of the parents of a block that starts on a parent's corner."""
    # sum_m exp(l(m) - theta0 [m != k]) = (1 - e^-theta0) exp(l(k)) + e^-theta0 sum_m exp(l(m))
    switch = round(NAT * (theta0 + math.log(-math.expm1(-theta0))))
    messages = _messages(evidence.table, switch)
    shape = tuple(-(-size // factor) for size, factor in zip(evidence.shape, factors, strict=True))
    parents = np.empty((len(messages), *shape), np.int16)
    _sum_children(messages, evidence.codes, evidence.shape, factors, parents)
    return parents


@kernel
def _messages(costs: np.ndarray, switch: int) -> np.ndarray:
    """The logarithm inside equation 17, for each column of `costs`."""
    classes, columns = costs.shape
    messages = np.empty_like(costs)
    for first in range(0, columns, STRIP):
        count = min(STRIP, columns - first)
        present = costs[0, first : first + count]
        any_class = np.empty(count, np.int32)
        raw = np.empty((classes, count), np.int32)
        for i in range(count):
            any_class[i] = present[i]
        for k in range(1, classes):
            own = costs[k, first : first + count]
            for i in range(count):
                any_class[i] = either(np.int64(any_class[i]), np.int64(own[i]))
        for k in range(classes):
            own = costs[k, first : first + count]
            for i in range(count):
                raw[k, i] = either(any_class[i] + switch, np.int64(own[i]))
        normalise(raw, present, messages, first)
    return messages


@kernel
def _sum_children(
    messages: np.ndarray,
    codes: np.ndarray,
    shape: tuple[int, int, int],
    factors: tuple[int, int, int],
    parents: np.ndarray,
) -> None:
    depth, height, width = shape
    classes, parent_depth, parent_height, parent_width = parents.shape
    flat_parents = parents.reshape(classes, -1)
    row = np.empty(width, np.int16)
    column_sums = np.empty(parent_width * factors[2], np.int16)
    raw = np.empty((classes, parent_width), np.int32)
    present = np.empty(parent_width, np.int16)
    for pz in range(parent_depth):
        for py in range(parent_height):
            for k in range(classes):
                column_sums[:] = 0
                for z in range(pz * factors[0], min((pz + 1) * factors[0], depth)):
                    for y in range(py * factors[1], min((py + 1) * factors[1], height)):
                        load_costs(messages[k], codes, (z * height + y) * width, row)
                        for x in range(width):
                            column_sums[x] += row[x]
                if factors[2] == 2:
                    for x in range(parent_width):
                        raw[k, x] = column_sums[2 * x] + column_sums[2 * x + 1]
                else:
                    for x in range(parent_width):
                        raw[k, x] = column_sums[x]
            for x in range(parent_width):
                present[x] = raw[0, x]
            normalise(raw, present, flat_parents, (pz * parent_height + py) * parent_width)
