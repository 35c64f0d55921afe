"""One step of the boundary stage, on one plane: scores from stencils, and fields from scores.

    score(k) = W * p(k) + sum over channels of loading(k) (V * (y - m) + U * m)
               + carry gap(k) - trust cost(k) + bias(k)

p is the last step's probability, m the grey value that it predicts, and gap its score less the
best. Only differences between classes matter, so class 1 needs no W.

A plane of `data` holds K costs, then C grey values. A plane of a state holds K - 1 differences
p(k) - p(1), C of y - m, C of m, then K gaps. All are 0 where there is no data.
"""

import numpy as np

from smapdask.geometry import Triple
from smapdask.kernels.costs import NAT, load_costs
from smapdask.kernels.jit import clamped, helper, kernel, larger
from smapdask.kernels.stencil import LANE, LARGEST_FIELD, REACH, STRIP, add_columns, finish_rows

CERTAIN = 4096  # a probability of 1
GREY = 256  # one unit of the normalised grey values
GAP = 256  # one nat
WIDEST_GAP = 9
HIGHEST_COST = 12 * NAT
WORK_ROWS = 3  # after the scores, for `_activate`


def first_site(pitch: int) -> int:
    return REACH * pitch + REACH


@kernel
def load_data(
    table: np.ndarray,
    columns: np.ndarray,
    codes: np.ndarray,
    z: int,
    normalising: np.ndarray,
    data: np.ndarray,
) -> None:
    """`normalising` has a row of (offset, slope, least, most) for each channel's codes."""
    channels, _, height, width = codes.shape
    for y in range(height):
        first = (y + REACH) * (width + REACH) + REACH
        for k in range(len(table)):
            row = data[k, first : first + width]
            load_costs(table[k], columns, (z * height + y) * width, row)
            for x in range(width):
                row[x] = min(row[x], np.int16(HIGHEST_COST))
        for c in range(channels):
            offset, slope, least, most = normalising[c]
            row, code = data[len(table) + c, first:], codes[c, z, y]
            for x in range(width):
                row[x] = np.int32(clamped(offset + slope * np.float32(code[x]), least, most))


@helper
def _exp(gap: np.float32) -> np.float32:
    """(1 + u + u^2 / 2)^16 for u = gap / 16: it vectorises, and is the same on every machine."""
    u = gap * np.float32(1 / 16)
    power = np.float32(1) + u * (np.float32(1) + u * np.float32(0.5))
    for _ in range(4):
        power *= power
    return power


@helper
def _activate(
    scores: np.ndarray,
    count: int,
    data: np.ndarray,
    centres: np.ndarray,
    state: np.ndarray,
    first: int,
) -> None:
    classes, channels = centres.shape
    # Two rows in turn: a maximum in place compiles to a masked store, which is slow.
    best, spare, total = scores[classes], scores[classes + 1], scores[classes + 2]
    for k in range(classes):
        best, spare = spare, best
        score, so_far = scores[k], spare if k else scores[0]
        for i in range(count):
            best[i] = larger(so_far[i], score[i])
    total[:] = 0
    for k in range(classes):
        score, gaps = scores[k], state[classes - 1 + 2 * channels + k, first:]
        for i in range(count):
            gap = larger(score[i] - best[i], np.float32(-WIDEST_GAP))
            gaps[i] = np.int32(np.floor(gap * np.float32(GAP)))
            score[i] = _exp(gap)
            total[i] += score[i]
    present, largest = data[0, first:], np.int16(LARGEST_FIELD)
    for i in range(count):
        total[i] = np.float32(present[i] != 0) / total[i]
    for k in range(1, classes):
        difference = state[k - 1, first:]
        for i in range(count):
            difference[i] = np.int32((scores[k, i] - scores[0, i]) * total[i] * np.float32(CERTAIN))
    for c in range(channels):
        best[:] = 0
        for k in range(classes):
            centre = centres[k, c]
            for i in range(count):
                best[i] += centre * scores[k, i]
        grey = data[classes + c, first:]
        residuals, means = state[classes - 1 + c, first:], state[classes - 1 + channels + c, first:]
        for i in range(count):
            mean = np.int16(np.int32(best[i] * total[i]))
            residual = np.int16(grey[i] - mean) & -np.int16(present[i] != 0)
            means[i], residuals[i] = mean, min(max(residual, np.int16(-largest)), largest)


@kernel
def begin(labels: np.ndarray, data: np.ndarray, centres: np.ndarray, state: np.ndarray) -> None:
    """The state of one plane of labels (y, x), taken as certain."""
    height, width = labels.shape
    flat = np.zeros(height * (width + REACH), np.uint8)
    for y in range(height):
        row = flat[y * (width + REACH) :]
        for x in range(width):
            row[x] = labels[y, x]
    scores = np.empty((len(centres) + WORK_ROWS, STRIP), np.float32)
    for start in range(0, flat.size, STRIP):
        strip = flat[start : start + STRIP]
        for k in range(len(centres)):
            for i in range(strip.size):
                scores[k, i] = np.float32(WIDEST_GAP) * np.float32(strip[i] == k + 1)
        _activate(scores, strip.size, data, centres, state, REACH * (width + REACH + 1) + start)


@kernel
def step(
    ring: np.ndarray,
    z: int,
    shape: Triple,
    data: np.ndarray,
    centres: np.ndarray,
    loadings: np.ndarray,
    class_stencil: np.ndarray,
    grey_stencils: np.ndarray,
    terms: np.ndarray,
    state: np.ndarray,
) -> None:
    """Fill plane z's next `state`. `terms` are the stencils' units, carry, trust and the biases."""
    (classes, channels), pitch = centres.shape, shape[2] + REACH
    work = np.zeros(2 * (REACH + 1) * LANE, np.int16)
    scores, sums = np.empty((classes + WORK_ROWS, STRIP), np.float32), np.empty(STRIP, np.float32)
    (class_unit, grey_unit, carry, trust), span = terms[:4], shape[1] * pitch
    for start in range(0, span, STRIP):
        count, first = min(STRIP, span - start), REACH * (pitch + 1) + start
        scores[0, :] = 0
        for k in range(1, classes):
            add_columns(ring, k - 1, z, first, count, pitch, class_stencil, work)
            finish_rows(work, class_unit, scores[k, :count])
        for c in range(channels):
            for kind in range(len(grey_stencils)):
                field = classes - 1 + kind * channels + c
                add_columns(ring, field, z, first, count, pitch, grey_stencils[kind], work)
            finish_rows(work, grey_unit, sums[:count])
            for k in range(classes):
                loading = loadings[k, c]
                for i in range(count):
                    scores[k, i] += loading * sums[i]
        for k in range(classes):
            gaps = ring[z % len(ring), classes - 1 + 2 * channels + k, first:]
            costs, bias = data[k, first:], terms[4 + k]
            for i in range(count):
                scores[k, i] += carry * np.float32(gaps[i]) - trust * np.float32(costs[i]) + bias
        _activate(scores, count, data, centres, state, first)


@kernel
def best_labels(gaps: np.ndarray, present: np.ndarray, labels: np.ndarray) -> None:
    """Fill one plane of `labels` (y, x). Ties go to the higher class."""
    height, width = labels.shape
    for y in range(height):
        first, row = (y + REACH) * (width + REACH) + REACH, labels[y]
        row[:] = 0
        for k in range(len(gaps)):
            gap, has_data, label = gaps[k, first:], present[first:], np.uint8(k + 1)
            for x in range(width):
                row[x] = max(row[x], np.uint8(label & -np.int8((gap[x] == 0) & (has_data[x] != 0))))
