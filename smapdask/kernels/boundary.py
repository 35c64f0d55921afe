"""One step of the boundary stage, on two planes: scores from stencils, and fields from scores.

    score(k) = W * p(k) + sum over channels of loading(k) (V * y + U * m)
               + carry gap(k) - trust cost(k) + bias(k)

p is the last step's probability, m the grey value that it predicts, and gap its score less the
best. Only differences between classes matter, so each field is that of one of the K - 1 rivals
less that of class 1. With two classes m says no more than p, and is left out.

A voxel is certain once a step that SETTLES leaves all other classes WIDEST_GAP behind. Later steps
keep it as it is, so vectors that hold only certain voxels, or no data, cost next to nothing.

A plane of `data` holds the gaps, the costs, then y for each channel. A plane of a state holds p,
then m for each channel. All are 0 where there is no data. `doubts` has a row for each plane of
`data`, with a bit for each voxel that is still to be decided.
"""

import numpy as np

from smapdask.kernels.activation import WIDEST_GAP, activate
from smapdask.kernels.jit import bare_kernel, inlined
from smapdask.kernels.lanes import (
    LANES,
    Address,
    bits,
    high,
    load,
    onwards,
    spread,
    store,
    unequal,
)
from smapdask.kernels.stencil import COLUMN, COLUMNS, REACH, STRIP, apply_stencil, places_around

# Rows of a step's weights. After them comes a row of loadings for each y, and for each m.
W, V, U, TERMS, BIASES, LOADINGS = range(6)
CLASS_FACTOR, CARRY, TRUST, FLOOR, COARSENESS, STEP_REACH, SETTLES = range(7)  # the TERMS
# The work space has two lists of vectors, the columns, then two strips for each stencil's sums.
LIST = 2 * STRIP // LANES
FIRST_SUMS = 2 * LIST + COLUMNS * COLUMN


@inlined
def row_start(pitch: int, y: int) -> int:
    """The site of a row's first voxel. Vectors, and so `doubts`, count from row 0."""
    return (y + REACH) * pitch + LANES


@inlined
def reach_of(weights: np.ndarray) -> int:
    """Of W. V and U reach as far, but at most 2."""
    return weights[TERMS, STEP_REACH] >> 16


@bare_kernel
def start(
    data: np.ndarray,
    doubts: np.ndarray,
    ring: np.ndarray,
    z: int,
    pitch: int,
    centres: np.ndarray,
    work: np.ndarray,
) -> None:
    """Plane z's first state from its gaps. Every voxel with data is in doubt."""
    gaps, own, rivals = data[z % len(doubts)], doubts[z % len(doubts)], centres.shape[1] - 1
    states, scores = (ring[-1], ring[z % (len(ring) - 1)]), onwards(work, FIRST_SUMS)
    terms = np.int64(-WIDEST_GAP), np.int64(1), np.int64(0)  # constants would compile it anew
    every = work[:LIST]
    for vector in range(0, own.size, STRIP // LANES):
        first, strip = row_start(pitch, 0) + vector * LANES, own[vector : vector + STRIP // LANES]
        for n in range(strip.size):
            every[n], seen = n * LANES, np.uint32(0)
            for k in range(rivals):
                gap = load(gaps, k * gaps.shape[1] + first + n * LANES)
                store(scores, 2 * k * STRIP + n * LANES, gap)
                seen |= bits(unequal(gap, 0))
            strip[n] = seen
        wanted, spare = every[: strip.size], onwards(work, 2 * LIST)
        activate(scores, wanted, terms, centres, strip, gaps, states, first, spare)


@inlined
def _listed(
    first: np.ndarray, second: np.ndarray, count: int, reach: int, work: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of `count` vectors, those within `reach` of a doubt in either plane, and those with one.

    The doubts start at the strip's first vector.
    """
    needed, wanted, before, own = 0, 0, np.uint32(0), np.uint32(0)
    for vector in range(-1, count + 1):
        at = np.uint64(vector + 1)
        after = np.uint32(first[at] | second[at]) if vector + 1 < count else np.uint32(0)
        work[np.uint64(needed)] = work[np.uint64(LIST + wanted)] = vector * LANES
        needed += (own | (before >> (LANES - reach)) | (after & ((1 << reach) - 1))) != 0
        wanted += own != 0
        before, own = own, after
    return work[:needed], work[LIST : LIST + wanted]


@inlined
def _score(
    weights: np.ndarray,
    rivals: int,
    wanted: np.ndarray,
    data: np.ndarray,
    first: int,
    sums: Address,
) -> None:
    """In place of each rival's sum of W."""
    terms = weights[TERMS]
    factor, carry, trust = spread(terms, CLASS_FACTOR), spread(terms, CARRY), spread(terms, TRUST)
    for k in range(rivals):
        own, greys = onwards(sums, 2 * k * STRIP), onwards(sums, 2 * rivals * STRIP)
        gaps, costs = onwards(data[k], first), onwards(data[rivals + k], first)
        bias, loading = spread(weights[BIASES], k), spread(weights[LOADINGS], k)
        for n in range(wanted.size):
            i = wanted[n]
            score = bias + high(load(own, i), factor) + high(load(greys, i), loading)
            store(own, i, score + high(load(gaps, i), carry) - high(load(costs, i), trust))
        for g in range(1, len(weights) - LOADINGS):
            greys, loading = onwards(greys, 2 * STRIP), spread(weights[LOADINGS + g], k)
            for n in range(wanted.size):
                i = wanted[n]
                store(own, i, load(own, i) + high(load(greys, i), loading))


@inlined
def _keep(before: np.ndarray, state: np.ndarray, first: int, count: int) -> None:
    for field in range(len(state)):
        old, new = onwards(before[field], first), onwards(state[field], first)
        for i in range(0, count * LANES, LANES):
            store(new, i, load(old, i))


@bare_kernel
def step(
    data: np.ndarray,
    doubts: np.ndarray,
    ring: np.ndarray,
    next_ring: np.ndarray,
    planes: tuple[int, int],
    rows: tuple[int, int],
    depth: int,
    pitch: int,
    weights: np.ndarray,
    centres: np.ndarray,
    work: np.ndarray,
) -> None:
    """The next state of a span of one or two `planes`, in a span of `rows` or a little beyond."""
    channels, rivals, greys = len(centres), centres.shape[1] - 1, len(weights) - LOADINGS
    sites, reach, z, slots = data.shape[2], reach_of(weights), planes[0], len(doubts)
    columns, sums = onwards(work, 2 * LIST), onwards(work, FIRST_SUMS)
    terms = (
        weights[TERMS, FLOOR] >> 16,
        weights[TERMS, COARSENESS] >> 16,
        weights[TERMS, SETTLES] >> 16,
    )
    in_ring, in_data = places_around(ring, z, depth), places_around(data, z, depth)
    pair = z % slots, (planes[1] - 1) % slots
    rings = (ring[z % (len(ring) - 1)], ring[(z + 1) % (len(ring) - 1)])
    targets = next_ring[z % (len(next_ring) - 1)], next_ring[(z + 1) % (len(next_ring) - 1)]
    last = -(-rows[1] * pitch // LANES)
    for vector in range(rows[0] * pitch // LANES, last, STRIP // LANES):
        first, count = row_start(pitch, 0) + vector * LANES, min(STRIP // LANES, last - vector)
        both = doubts[pair[0], vector:], doubts[pair[1], vector:]
        needed, wanted = _listed(both[0], both[1], count, reach, work)
        for n in range(rivals + greys if wanted.size else 0):
            if n < rivals:
                source, places, field, kind = ring, in_ring, n, W
            elif n < rivals + channels:
                source, places, field, kind = data, in_data, rivals + n, V
            else:
                source, places, field, kind = ring, in_ring, n - channels, U
            own_reach, stencil = reach if kind == W else min(reach, 2), onwards(weights[kind], 0)
            at, result = onwards(source, field * sites + first), onwards(sums, 2 * n * STRIP)
            apply_stencil(at, places, pitch, stencil, own_reach, needed, wanted, columns, result)
        for n in range(planes[1] - z):
            own, states, scores = data[pair[n]], (rings[n], targets[n]), onwards(sums, n * STRIP)
            if wanted.size < count:
                _keep(*states, first, count)
            _score(weights, rivals, wanted, own, first, scores)
            activate(scores, wanted, terms, centres, both[n], own, states, first, columns)
