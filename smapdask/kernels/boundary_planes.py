"""Takes a block through the boundary stage, plane by plane.

`frame` holds, as (z, y, x): the shape of the part that is refined, where it starts in the block,
and the steps between neighbours in the flat `labels`.
"""

import numpy as np

from smapdask.kernels.activation import GAP, WIDEST_GAP
from smapdask.kernels.boundary import reach_of, row_start, start, step
from smapdask.kernels.costs import NAT, load_costs
from smapdask.kernels.jit import bare_kernel, inlined
from smapdask.kernels.lanes import (
    LANES,
    Lanes,
    below,
    equal,
    filled,
    least,
    load,
    most,
    rescaled,
    store,
    unequal,
)

HIGHEST_COST = 12 * NAT
COST = 16 * NAT  # one nat, in the planes
ODDS_OF_GAP = np.exp(-np.arange(2 * WIDEST_GAP + 1) / GAP).astype(np.float32)
NO_CHANCES = np.empty((0, 0, 0, 0), np.float32)


@inlined
def _label_start(frame: np.ndarray, z: int, y: int) -> int:
    return (z + frame[1, 0]) * frame[2, 0] + (y + frame[1, 1]) * frame[2, 1] + frame[1, 2]


@inlined
def _load_within(row: np.ndarray, x: int, width: int, spare: np.ndarray) -> Lanes:
    """Zeros stand for what lies beyond a row that is shorter than a vector."""
    if width >= LANES:
        return load(row, x)
    for i in range(LANES):
        spare[i] = row[i] if i < width else 0
    return load(spare, 0)


@bare_kernel
def begin(
    table: np.ndarray,
    columns: np.ndarray,
    codes: np.ndarray,
    normalising: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    frame: np.ndarray,
    pitch: int,
    z: int,
    data: np.ndarray,
    doubts: np.ndarray,
    ring: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill plane z's `data` and `doubts`, and its first state: the labels, taken as certain.

    `table` holds the rivals' costs. `normalising` has a row of (offset, slope, least, most) for
    each channel's codes.
    """
    (height, width), rivals, own = frame[0, 1:], len(table), data[z % len(doubts)]
    sites, last, flat_codes = own.shape[1], max(width - LANES, 0), codes.reshape(codes.size)
    spare_labels, spare_codes = work.view(np.uint8), work.view(np.uint16)
    for y in range(height):
        first, row = row_start(pitch, y), labels[_label_start(frame, z, y) :]
        site = ((z + frame[1, 0]) * codes.shape[2] + y + frame[1, 1]) * codes.shape[3] + frame[1, 2]
        for k in range(rivals):
            load_costs(table[k], columns, site, own[rivals + k, first : first + width])
            for x in range(0, width, LANES):
                label = _load_within(row, min(x, last), width, spare_labels)
                gap = (equal(label, 1) - equal(label, k + 2)) * filled(WIDEST_GAP)
                store(own, k * sites + first + min(x, last), gap)
        for c in range(len(codes)):
            offset, slope = normalising[c, 0], normalising[c, 1]
            lowest, highest = (
                filled(np.int16(normalising[c, 2])),
                filled(np.int16(normalising[c, 3])),
            )
            greys, code = own[2 * rivals + c, first:], flat_codes[c * codes[0].size + site :]
            for x in range(0, width, LANES):
                present = unequal(_load_within(row, min(x, last), width, spare_labels), 0)
                grey = rescaled(_load_within(code, min(x, last), width, spare_codes), offset, slope)
                store(greys, min(x, last), least(most(grey, lowest), highest) & present)
    start(data, doubts, ring, z, pitch, centres, work)


@bare_kernel
def write_labels(
    gaps: np.ndarray,
    frame: np.ndarray,
    pitch: int,
    z: int,
    bounds: np.ndarray,
    work: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Give those with data within `bounds` of plane z their best class. Ties go to the lower."""
    left, width, sites = bounds[2, 0], bounds[2, 1] - bounds[2, 0], gaps.shape[1]
    spare = work.view(np.uint8)
    for y in range(bounds[1, 0], bounds[1, 1]):
        first, row = row_start(pitch, y) + left, labels[_label_start(frame, z, y) + left :]
        for next_x in range(0, width, LANES):
            x, best, label = min(next_x, max(width - LANES, 0)), filled(0), filled(1)
            for k in range(len(gaps)):
                gap = load(gaps, k * sites + first + x)
                best, label = most(best, gap), most(label, below(best, gap) & (k + 2))
            label = label & unequal(_load_within(row, x, width, spare), 0)
            store(row if width >= LANES else spare, x, label)
        for x in range(width if width < LANES else 0):
            row[x] = spare[x]


@bare_kernel
def write_chances(
    gaps: np.ndarray,
    frame: np.ndarray,
    pitch: int,
    plane: int,
    bounds: np.ndarray,
    labels: np.ndarray,
    chances: np.ndarray,
) -> None:
    """The softmax of a plane's gaps, into `chances`, which covers `bounds`."""
    (classes, _, height, width), z = chances.shape, plane - bounds[0, 0]
    for y in range(height):
        first = row_start(pitch, y + bounds[1, 0]) + bounds[2, 0]
        row = labels[_label_start(frame, plane, y + bounds[1, 0]) + bounds[2, 0] :]
        for x in range(width):
            site, best = np.uint64(first + x), 0
            for k in range(classes - 1):
                best = max(best, gaps[k, site])
            total = chances[0, z, y, x] = ODDS_OF_GAP[np.uint64(best)]
            for k in range(1, classes):
                chances[k, z, y, x] = ODDS_OF_GAP[np.uint64(best - gaps[k - 1, site])]
                total += chances[k, z, y, x]
            share = np.float32(row[x] != 0) / total
            for k in range(classes):
                chances[k, z, y, x] *= share


@bare_kernel
def refine(
    table: np.ndarray,
    columns: np.ndarray,
    codes: np.ndarray,
    normalising: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    frame: np.ndarray,
    pitch: int,
    bounds: np.ndarray,
    weights: np.ndarray,
    data: np.ndarray,
    doubts: np.ndarray,
    rings: np.ndarray,
    work: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Replace the labels within `bounds`, and fill the `chances` unless they are empty.

    Each step trails the one before by its reach, so only a few planes are live at once. It
    covers only what later steps will read.
    """
    (depth, height, _), steps, rivals = frame[0], len(weights), len(table)
    halo = 0
    for index in range(steps):
        halo += reach_of(weights[index])
    sources = table, columns, codes, normalising, centres, labels, frame, pitch
    for front in range(0, bounds[0, 1] + halo, 2):
        margin, ring = halo, rings[0][: 2 * reach_of(weights[0]) + 3]
        for z in range(front, min(front + 2, depth)):
            begin(*sources, z, data, doubts, ring, work)
        for done in range(1, steps + 1):
            own = weights[done - 1]
            margin -= reach_of(own)
            next_ring = rings[done][: 2 * reach_of(weights[done]) + 3 if done < steps else 2]
            z = front - halo + margin
            planes = max(z, bounds[0, 0] - margin, 0), min(z + 2, bounds[0, 1] + margin, depth)
            rows = max(bounds[1, 0] - margin, 0), min(bounds[1, 1] + margin, height)
            if planes[0] < planes[1]:
                step(data, doubts, ring, next_ring, planes, rows, depth, pitch, own, centres, work)
            ring = next_ring
        for z in range(max(front - halo, bounds[0, 0]), min(front - halo + 2, bounds[0, 1])):
            gaps = data[z % len(doubts)][:rivals]
            write_labels(gaps, frame, pitch, z, bounds, work, labels)
            if chances.size:
                write_chances(gaps, frame, pitch, z, bounds, labels, chances)
