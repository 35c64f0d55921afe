"""The fine-to-coarse likelihood recursion, equation 17 of the 3D SMAP report."""

import math

import numpy as np

from smapdask.geometry import Triple, shrunk
from smapdask.kernels.costs import NAT, Evidence, either, load_gaps, normalise
from smapdask.kernels.jit import bare_kernel
from smapdask.kernels.lanes import LANES, filled, load, pair_sums, store

STRIP = 2048
HARDEST_SWITCH = 60 * NAT  # eight children's messages still fit in int16


def coarsen(evidence: Evidence, factors: Triple, theta0: float) -> np.ndarray:
    """Costs (classes, z, y, x) of the parents of a block that starts on a parent's corner."""
    # sum_m exp(l(m) - theta0 [m != k]) = (1 - e^-theta0) exp(l(k)) + e^-theta0 sum_m exp(l(m))
    switch = min(round(NAT * (theta0 + math.log(-math.expm1(-theta0)))), HARDEST_SWITCH)
    classes, shape = len(evidence.table), shrunk(evidence.shape, factors)
    messages, parents = np.empty_like(evidence.table), np.empty((classes, *shape), np.int16)
    _messages(evidence.table, switch, np.zeros((classes + 1, STRIP), np.int16), messages)
    room = (evidence.shape[2] // (2 * LANES) + 1) * 2 * LANES
    rows, raw = np.zeros((4, room), np.int16), np.empty((classes + 1, room), np.int16)
    table = evidence._replace(table=messages).gap_table()
    _sum_children(table, evidence.codes, evidence.shape, factors, rows, raw, parents)
    return parents


@bare_kernel
def _messages(costs: np.ndarray, switch: int, raw: np.ndarray, messages: np.ndarray) -> None:
    """The logarithm inside equation 17, for each column of `costs`."""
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
        normalise(raw, messages, first, count)


@bare_kernel
def _sum_children(
    messages: np.ndarray,
    codes: np.ndarray,
    shape: Triple,
    factors: Triple,
    rows: np.ndarray,
    raw: np.ndarray,
    parents: np.ndarray,
) -> None:
    (depth, height, width), room = shape, rows.shape[1]
    classes, parent_depth, parent_height, parent_width = parents.shape
    flat = parents.reshape((classes, parents[0].size))
    for line in range(parent_depth * parent_height):
        front, top = line // parent_height * factors[0], line % parent_height * factors[1]
        for k in range(classes):
            count = 0
            for z in range(front, min(front + factors[0], depth)):
                for y in range(top, min(top + factors[1], height)):
                    load_gaps(messages, k, codes, (z * height + y) * width, rows[count, :width])
                    count += 1
            for x in range(0, room, 2 * LANES):
                left = right = filled(0)
                for at in range(x, count * room, room):
                    left, right = left + load(rows, at), right + load(rows, at + LANES)
                if factors[2] == 2:
                    store(raw, k * room + x // 2, pair_sums(left, right))
                else:
                    store(raw, k * room + x, left)
                    store(raw, k * room + x + LANES, right)
        for x in range(0, parent_width, LANES):  # the first class's sum tells where there is data
            store(raw, classes * room + x, load(raw, x))
        normalise(raw, flat, line * parent_width, parent_width)
