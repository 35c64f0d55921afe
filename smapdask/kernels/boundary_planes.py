"""Takes a block through the boundary stage, plane by plane.

`frame` holds, as (z, y, x): the shape of the part that is refined, where it starts in the block,
and the steps between neighbours in the flat `labels`.
"""

import numpy as np

from smapdask.kernels.boundary import GAP, WIDEST_GAP, activate, reach_of, step
from smapdask.kernels.costs import NAT, load_costs
from smapdask.kernels.jit import bare_kernel, clamped, inlined
from smapdask.kernels.lanes import LANES, below, filled, load, most, store
from smapdask.kernels.stencil import REACH

HIGHEST_COST = 12 * NAT
COST = 16 * NAT  # one nat, in the planes
ODDS_OF_GAP = np.exp(-np.arange(2 * WIDEST_GAP + 1) / GAP).astype(np.float32)
NO_CHANCES = np.empty((0, 0, 0, 0), np.float32)


@inlined
def _row_start(pitch: int, y: int) -> int:
    return (y + REACH) * pitch + LANES


@inlined
def _label_start(frame: np.ndarray, z: int, y: int) -> int:
    return (z + frame[1, 0]) * frame[2, 0] + (y + frame[1, 1]) * frame[2, 1] + frame[1, 2]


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
    state: np.ndarray,
) -> None:
    """Fill plane z's `data`, and its first `state`: the labels, taken as certain.

    `table` holds the rivals' costs. `normalising` has a row of (offset, slope, least, most) for
    each channel's codes.
    """
    (height, width), rivals = frame[0, 1:], len(table)
    for y in range(height):
        first, row = _row_start(pitch, y), labels[_label_start(frame, z, y) :]
        at_z, at_y, at_x = z + frame[1, 0], y + frame[1, 1], frame[1, 2]
        present = data[0, first:]
        for x in range(width):
            present[x] = -np.int16(row[x] != 0)
        for k in range(rivals):
            site = (at_z * codes.shape[2] + at_y) * codes.shape[3] + at_x
            load_costs(table[k], columns, site, data[1 + k, first : first + width])
            scores, label = state[rivals + k, first:], np.uint8(k + 2)
            for x in range(width):
                sign = np.int16(np.int16(row[x] == label) - np.int16(row[x] == 1))
                scores[x] = sign * np.int16(WIDEST_GAP)
        for c in range(len(codes)):
            offset, slope = normalising[c, 0], normalising[c, 1]
            least, largest = normalising[c, 2], normalising[c, 3]
            greys, code = data[1 + rivals + c, first:], codes[c, at_z, at_y, at_x:]
            for x in range(width):
                grey = clamped(offset + slope * np.float32(code[x]), least, largest)
                greys[x] = np.int16(np.int32(grey)) & present[x]
    floor, coarseness = np.int16(-WIDEST_GAP), np.int16(1)
    activate(data[0], state, _row_start(pitch, 0), height * pitch, centres, floor, coarseness)


@bare_kernel
def write_labels(
    present: np.ndarray,
    gaps: np.ndarray,
    frame: np.ndarray,
    pitch: int,
    z: int,
    bounds: np.ndarray,
    row: np.ndarray,
    labels: np.ndarray,
) -> None:
    """The best class within `bounds` of plane z. Ties go to the lower class."""
    left, width, sites = bounds[2, 0], bounds[2, 1] - bounds[2, 0], gaps.shape[1]
    for y in range(bounds[1, 0], bounds[1, 1]):
        first = _row_start(pitch, y) + left
        for x in range(0, width, LANES):
            best, label = filled(0), filled(1)
            for k in range(len(gaps)):
                gap = load(gaps, k * sites + first + x)
                best, label = most(best, gap), most(label, below(best, gap) & (k + 2))
            store(row, x, label & load(present, first + x))
        target = labels[_label_start(frame, z, y) + left :]
        for x in range(width):
            target[x] = row[x]


@bare_kernel
def write_chances(
    present: np.ndarray,
    gaps: np.ndarray,
    pitch: int,
    z: int,
    bounds: np.ndarray,
    chances: np.ndarray,
) -> None:
    """The softmax of the gaps, into plane z of `chances`, which covers `bounds`."""
    classes, _, height, width = chances.shape
    for y in range(height):
        first = _row_start(pitch, y + bounds[1, 0]) + bounds[2, 0]
        for x in range(width):
            site, best = np.uint64(first + x), 0
            for k in range(classes - 1):
                best = max(best, gaps[k, site])
            total = chances[0, z, y, x] = ODDS_OF_GAP[np.uint64(best)]
            for k in range(1, classes):
                chances[k, z, y, x] = ODDS_OF_GAP[np.uint64(best - gaps[k - 1, site])]
                total += chances[k, z, y, x]
            share = np.float32(present[site] != 0) / total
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
    rings: np.ndarray,
    final: np.ndarray,
    work: np.ndarray,
    row: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Replace the labels within `bounds`, and fill the `chances` unless they are empty.

    Each step trails the one before by its reach, so only a few planes are live at once. It
    covers only what later steps will read.
    """
    (depth, height, _), steps, rivals = frame[0], len(weights), len(table)
    slots, halo = rings.shape[1] - 1, 0
    for index in range(steps):
        halo += reach_of(weights[index])
    for front in range(bounds[0, 1] + halo):
        if front < depth:
            own, state = data[front % (len(data) - 1)], rings[0, front % slots]
            begin(
                table, columns, codes, normalising, centres, labels, frame, pitch, front, own, state
            )
        margin = halo
        for done in range(1, steps + 1):
            margin -= reach_of(weights[done - 1])
            z = front - halo + margin
            if not max(bounds[0, 0] - margin, 0) <= z < depth:
                continue
            first = _row_start(pitch, max(bounds[1, 0] - margin, 0))
            last = _row_start(pitch, min(bounds[1, 1] + margin, height))
            ring, state = rings[done - 1], rings[done, z % slots] if done < steps else final
            step(ring, data, z, depth, pitch, first, last, weights[done - 1], centres, work, state)
            if done == steps:
                present, gaps = data[z % (len(data) - 1), 0], final[rivals : 2 * rivals]
                write_labels(present, gaps, frame, pitch, z, bounds, row, labels)
                if chances.size:
                    write_chances(present, gaps, pitch, z - bounds[0, 0], bounds, chances)
