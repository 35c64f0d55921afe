"""From the boundary stage's scores to its gaps, probabilities and predicted greys.

Each function takes the `wanted` vectors of one strip of a plane. `boundary` describes the fields.
"""

import numpy as np

from smapdask.kernels.costs import squared
from smapdask.kernels.jit import bare_kernel, inlined
from smapdask.kernels.lanes import (
    LANES,
    Address,
    Lanes,
    below,
    bits,
    filled,
    high,
    high_unsigned,
    least,
    load,
    most,
    onwards,
    quotient,
    spread,
    store,
    where,
)
from smapdask.kernels.stencil import STRIP

CERTAIN = 4096  # a probability of 1
GREY = 512  # one unit of the normalised grey values
GAP = 256  # one nat
WIDEST_GAP = 9 * GAP
CENTRE = GREY * 65536 / (7 * CERTAIN)  # one unit of the `centres`
BEST, OWN, TOTAL, OPEN = (n * STRIP for n in range(4))  # the strips of `spare`


@inlined
def _odds(gap: Lanes) -> Lanes:
    """(1 + gap / 9.14)^8 for exp(gap), of 65535."""
    return squared(squared(squared(gap * 28 - 1)))


@inlined
def _activate_two(
    scores: Address,
    wanted: np.ndarray,
    limits: tuple[Lanes, Lanes],
    settles: np.int64,
    doubts: np.ndarray,
    gaps: Address,
    state: Address,
) -> None:
    """p(2) - p(1) is tanh(gap / 2), for which 1 - (1 - |gap| / 7.1)^4 stands."""
    (floor, coarseness), sure = limits, filled(WIDEST_GAP + 1 - settles)  # no gap is wider
    for n in range(wanted.size):
        i = wanted[n]
        doubt, gap = doubts[_vector(i)], least(most(load(scores, i), floor), 0 - floor) * coarseness
        gap = where(doubt, gap, load(gaps, i))
        store(gaps, i, gap)
        sign, size = gap >> 15, most(gap, 0 - gap)
        chance = ((squared(squared(least(size, 1820) * -36 - 1)) ^ -1) >> 4) & (CERTAIN - 1)
        store(state, i, (chance ^ sign) - sign)
        doubts[_vector(i)] = doubt & bits(below(size, sure))


@inlined
def _vector(site: int) -> np.uint64:
    return np.uint64(site) // np.uint64(LANES)


@inlined
def _take_gaps(
    scores: Address,
    wanted: np.ndarray,
    limits: tuple[Lanes, Lanes],
    doubts: np.ndarray,
    gaps: np.ndarray,
    first: int,
    spare: Address,
) -> None:
    """Store them, and turn the `scores` into odds. `spare` gets class 1's, and the TOTAL."""
    floor, coarseness = limits
    for n in range(wanted.size):
        i, best = wanted[n], filled(0)
        for k in range(len(gaps)):
            best = most(best, load(scores, 2 * k * STRIP + i))
        gap = most(0 - best, floor) * coarseness
        odds = _odds(gap)
        store(spare, BEST + i, best)
        store(spare, OWN + i, odds)
        store(spare, TOTAL + i, (odds >> 5) & 2047)
        store(spare, OPEN + i, below(-WIDEST_GAP, gap))
    for k in range(len(gaps)):
        own, kept = onwards(scores, 2 * k * STRIP), onwards(gaps[k], first)
        for n in range(wanted.size):
            i = wanted[n]
            best = load(spare, BEST + i)
            gap = most(load(own, i) - best, floor) * coarseness
            lead, odds = gap - most(0 - best, floor) * coarseness, _odds(gap)
            store(kept, i, where(doubts[_vector(i)], lead, load(kept, i)))
            store(own, i, odds)
            store(spare, TOTAL + i, load(spare, TOTAL + i) + ((odds >> 5) & 2047))
            store(spare, OPEN + i, load(spare, OPEN + i) + below(-WIDEST_GAP, gap))


@inlined
def _take_chances(
    odds: Address,
    wanted: np.ndarray,
    centres: np.ndarray,
    doubts: np.ndarray,
    states: tuple[np.ndarray, np.ndarray],
    first: int,
    spare: Address,
) -> None:
    (channels, classes), (before, state) = centres.shape, states
    for n in range(wanted.size):
        i = wanted[n]
        share = quotient(CERTAIN // 32, load(spare, TOTAL + i))
        store(spare, TOTAL + i, share)
        store(spare, OWN + i, high_unsigned(load(spare, OWN + i), share))
    for k in range(classes - 1):
        own = onwards(odds, 2 * k * STRIP)
        old, new = onwards(before[k], first), onwards(state[k], first)
        for n in range(wanted.size):
            i = wanted[n]
            chance = high_unsigned(load(own, i), load(spare, TOTAL + i))
            store(new, i, where(doubts[_vector(i)], chance - load(spare, OWN + i), load(old, i)))
            store(own, i, chance * 7)
    for c in range(channels):
        old, new = onwards(before[classes - 1 + c], first), onwards(state[classes - 1 + c], first)
        for n in range(wanted.size):
            i = wanted[n]
            mean = high(load(spare, OWN + i) * 7, spread(centres, c * classes))
            for k in range(1, classes):
                chance = load(odds, 2 * (k - 1) * STRIP + i)
                mean = mean + high(chance, spread(centres, c * classes + k))
            store(new, i, where(doubts[_vector(i)], mean, load(old, i)))


@bare_kernel
def activate(
    scores: Address,
    wanted: np.ndarray,
    terms: tuple[np.int64, ...],
    centres: np.ndarray,
    doubts: np.ndarray,
    data: np.ndarray,
    states: tuple[np.ndarray, np.ndarray],
    first: int,
    spare: Address,
) -> None:
    """For the `wanted` vectors of a strip of one plane that starts at site `first`.

    `terms` are the lowest gap, its unit in those of GAP, and whether certain voxels are settled.
    The `scores` are in that unit. The voxels in doubt get new gaps and a new state.
    """
    floor, coarseness, settles = terms
    limits, rivals = (filled(floor), filled(coarseness)), centres.shape[1] - 1
    if rivals == 1:
        _activate_two(
            scores, wanted, limits, settles, doubts, onwards(data, first), onwards(states[1], first)
        )
        return
    _take_gaps(scores, wanted, limits, doubts, data[:rivals], first, spare)
    _take_chances(scores, wanted, centres, doubts, states, first, spare)
    for n in range(wanted.size if settles else 0):
        doubts[_vector(wanted[n])] &= bits(below(load(spare, OPEN + wanted[n]), -1))
