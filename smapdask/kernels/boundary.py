"""One step of the boundary stage, on one plane: scores from stencils, and fields from scores.

    score(k) = W * p(k) + sum over channels of loading(k) (V * y + U * m)
               + carry gap(k) - trust cost(k) + bias(k)

p is the last step's probability, m the grey value that it predicts, and gap its score less the
best. Only differences between classes matter, so each field is that of one of the K - 1 rivals
less that of class 1. With two classes m says no more than p, and is left out.

A plane of `data` holds -1 where there is data, the costs, then y for each channel. A plane of a
state holds p, the gaps, then m for each channel. p, y and m are 0 where there is no data.
"""

import numpy as np

from smapdask.kernels.costs import squared
from smapdask.kernels.jit import bare_kernel, inlined
from smapdask.kernels.lanes import (
    LANES,
    Lanes,
    filled,
    high,
    high_unsigned,
    least,
    load,
    most,
    quotient,
    spread,
    store,
)
from smapdask.kernels.stencil import (
    STRIP,
    apply_stencil,
    place_of,
    places_around,
)

CERTAIN = 4096  # a probability of 1
GREY = 512  # one unit of the normalised grey values
GAP = 256  # one nat
WIDEST_GAP = 9 * GAP
# Rows of a step's weights. After them comes a row of loadings for each y, and for each m.
W, V, U, TERMS, BIASES, LOADINGS = range(6)
CLASS_FACTOR, CARRY, TRUST, FLOOR, COARSENESS, STEP_REACH = range(6)  # the TERMS
COLUMN_ROWS = 5  # of the work space; then a row for the sums of each stencil


@inlined
def reach_of(weights: np.ndarray) -> int:
    """Of W. V and U reach as far, but at most 2."""
    return weights[TERMS, STEP_REACH] >> 16


@inlined
def _odds(gap: Lanes) -> Lanes:
    """(1 + gap / 9.14)^8 for exp(gap), of 65535."""
    return squared(squared(squared(gap * 28 - 1)))


@inlined
def _activate_two(
    present: np.ndarray, state: np.ndarray, first: int, count: int, floor: Lanes, coarseness: Lanes
) -> None:
    """p(2) - p(1) is tanh(gap / 2), for which 1 - (1 - |gap| / 7.1)^4 stands."""
    for site in range(first, first + count, LANES):
        gap = least(most(load(state, state.shape[1] + site), floor), 0 - floor) * coarseness
        store(state, state.shape[1] + site, gap)
        sign, size = gap >> 15, least(most(gap, 0 - gap), 1820)
        chance = ((squared(squared(size * -36 - 1)) ^ -1) >> 4) & (CERTAIN - 1)
        store(state, site, ((chance ^ sign) - sign) & load(present, site))


@bare_kernel
def activate(
    present: np.ndarray,
    state: np.ndarray,
    first: int,
    count: int,
    centres: np.ndarray,
    floor: np.int16,
    coarseness: np.int16,
) -> None:
    """Complete a `state` whose gaps hold scores, in units of `coarseness` / GAP."""
    (channels, classes), sites = centres.shape, state.shape[1]
    lowest, factor, rivals = filled(floor), filled(coarseness), classes - 1
    if classes == 2:
        _activate_two(present, state, first, count, lowest, factor)
        return
    gaps, means = rivals * sites, 2 * rivals * sites
    for site in range(first, first + count, LANES):
        best = filled(0)
        for k in range(rivals):
            best = most(best, load(state, gaps + k * sites + site))
        own_gap = most(0 - best, lowest) * factor
        own = _odds(own_gap)
        total = (own >> 5) & 2047
        for k in range(rivals):
            gap = most(load(state, gaps + k * sites + site) - best, lowest) * factor
            store(state, gaps + k * sites + site, gap - own_gap)
            odds = _odds(gap)
            store(state, k * sites + site, odds)
            total = total + ((odds >> 5) & 2047)
        share = quotient(CERTAIN // 32, total) & load(present, site)
        own = high_unsigned(own, share)
        for c in range(channels):
            store(state, means + c * sites + site, high(own * 7, spread(centres, c * classes)))
        for k in range(rivals):
            chance = high_unsigned(load(state, k * sites + site), share)
            store(state, k * sites + site, chance - own)
            for c in range(channels):
                part = high(chance * 7, spread(centres, c * classes + k + 1))
                store(state, means + c * sites + site, load(state, means + c * sites + site) + part)


CENTRE = GREY * 65536 / (7 * CERTAIN)  # one unit of `centres` above


@bare_kernel
def step(
    ring: np.ndarray,
    data: np.ndarray,
    z: int,
    depth: int,
    pitch: int,
    first: int,
    last: int,
    weights: np.ndarray,
    centres: np.ndarray,
    work: np.ndarray,
    state: np.ndarray,
) -> None:
    """Fill plane z's next `state` from site `first` to `last`, or a little beyond."""
    channels, rivals, greys = len(centres), centres.shape[1] - 1, len(weights) - LOADINGS
    own, terms, sums = data[z % (len(data) - 1)], weights[TERMS], work[COLUMN_ROWS:]
    floor, coarseness = np.int16(terms[FLOOR]), np.int16(terms[COARSENESS])
    reach = reach_of(weights)
    for start in range(first, last, STRIP):
        count = min(STRIP, last - start)
        for k in range(rivals):
            places = places_around(ring, z, depth, k)
            apply_stencil(ring, places, start, count, pitch, weights[W], reach, work, sums[k])
        for g in range(greys):
            source = data if g < channels else ring
            field = 1 + rivals + g if g < channels else 2 * rivals + g - channels
            places, stencil = places_around(source, z, depth, field), weights[V + g // channels]
            apply_stencil(
                source, places, start, count, pitch, stencil, min(reach, 2), work, sums[rivals + g]
            )
        for k in range(rivals):
            gaps, costs, scores = (
                place_of(ring, z, depth, rivals + k),
                own[1 + k],
                state[rivals + k],
            )
            for i in range(0, count, LANES):
                score = spread(weights[BIASES], k)
                score = score + high(load(sums, k * STRIP + i), spread(terms, CLASS_FACTOR))
                score = score + high(load(ring, gaps + start + i), spread(terms, CARRY))
                score = score - high(load(costs, start + i), spread(terms, TRUST))
                for g in range(greys):
                    loading = spread(weights[LOADINGS + g], k)
                    score = score + high(load(sums, (rivals + g) * STRIP + i), loading)
                store(scores, start + i, score)
        activate(own[0], state, start, count, centres, floor, coarseness)
