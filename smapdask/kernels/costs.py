"""Log likelihoods in fixed point.

A cost is `1 + NAT * (best log likelihood - this class's)`, rounded to int16. Integers give
the same sums in any order and on any processor, and fill 16 vector lanes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smapdask.kernels.jit import bare_kernel, inlined, plain
from smapdask.kernels.lanes import (
    HAS_AVX512,
    LANES,
    Lanes,
    bits,
    high_unsigned,
    least,
    load,
    most,
    picked,
    store,
    unequal,
    where,
)

NAT = 64
MAX_COST = 250 * NAT  # leaves half of int16 for the neighbour terms
WIDEST_STORED_GAP = 63 * NAT
ODDS = np.rint((1 << 24) * np.exp(-np.arange(18 * NAT) / NAT)).astype(np.int32)  # of a cost gap
NO_CODES = np.empty(0, np.uint16)


class Evidence(NamedTuple):
    """The cost of each class at each site of a block.

    `table` is (classes, columns). With one channel a site's column is its grey code, so no
    cost is ever stored per voxel. Otherwise `codes` is empty and each site has a column.
    """

    shape: tuple[int, int, int]
    table: np.ndarray
    codes: np.ndarray = NO_CODES

    @classmethod
    def from_field(cls, costs: np.ndarray) -> Evidence:
        """Wrap contiguous costs of shape (classes, z, y, x)."""
        classes, depth, height, width = costs.shape
        return cls((depth, height, width), costs.reshape(classes, -1))

    @classmethod
    def from_bytes(cls, stored: np.ndarray) -> Evidence:
        """For a field that went through `as_bytes`."""
        costs = np.empty(stored.shape, np.int16)
        _from_roots(plain(stored).reshape(-1), costs.reshape(-1))
        return cls.from_field(costs)

    @classmethod
    def from_codes(
        cls, codes: np.ndarray, levels: int, costs_of: Callable[[np.ndarray], np.ndarray]
    ) -> Evidence:
        """For contiguous grey codes (c, z, y, x), given the costs of any codes (c, n)."""
        channels, depth, height, width = codes.shape
        if channels > 1 or codes.size <= levels:
            return cls((depth, height, width), costs_of(codes.reshape(channels, -1)))
        table = costs_of(np.arange(levels + 1, dtype=np.uint16)[None])
        return cls((depth, height, width), table, codes.reshape(-1))

    def gap_table(self) -> np.ndarray:
        """For `load_gaps`."""
        return self.table - self.table[0] + (self.table[0] != 0) if self.codes.size else self.table

    def at(self, sites: np.ndarray) -> np.ndarray:
        """Costs (classes, sites) at flat site indices."""
        return self.table[:, self.codes[sites] if self.codes.size else sites]


def as_bytes(costs: np.ndarray) -> np.ndarray:
    """Contiguous costs as the pyramid stores them, which halves its scratch space.

    A byte is 1 + 4 sqrt(gap). It keeps the small gaps that decide a site where evidence is weak,
    and reaches 63 nats, more than all neighbours together can outweigh.
    """
    stored = np.empty(costs.shape, np.uint8)
    _to_roots(costs.reshape(-1), stored.reshape(-1))
    return stored


@bare_kernel
def _to_roots(costs: np.ndarray, stored: np.ndarray) -> None:
    for i in range(costs.size):
        gap = np.float32(np.minimum(np.maximum(costs[i] - 1, 0), WIDEST_STORED_GAP))
        root = np.int32(np.float32(4) * np.sqrt(gap) + np.float32(1.5))
        stored[i] = np.uint8(root) * np.uint8(costs[i] != 0)


@bare_kernel
def _from_roots(stored: np.ndarray, costs: np.ndarray) -> None:
    for i in range(costs.size):
        root = np.int32(stored[i]) - 1
        costs[i] = np.int16((root * root + 24) >> 4) * np.int16(stored[i] != 0)


@inlined
def _look_up_each(costs: np.ndarray, codes: np.ndarray, first: int, row: np.ndarray) -> None:
    for x in range(row.size):
        row[x] = costs[codes[np.uint64(first + x)]]


@inlined
def _look_up_in_registers(
    costs: np.ndarray, codes: np.ndarray, first: int, row: np.ndarray
) -> None:
    """They hold the whole table of an 8-bit image, in which code 0 costs 0."""
    if costs.size != 257 or row.size < LANES:
        _look_up_each(costs, codes, first, row)
        return
    a, b, c, d = load(costs, 1), load(costs, 33), load(costs, 65), load(costs, 97)
    e, f, g, h = load(costs, 129), load(costs, 161), load(costs, 193), load(costs, 225)
    for x in range(0, row.size, LANES):
        start = min(x, row.size - LANES)
        index = load(codes, first + start) - 1
        is_odd = bits(unequal(index & 64, 0))
        low = where(is_odd, picked(c, index, d), picked(a, index, b))
        top = where(is_odd, picked(g, index, h), picked(e, index, f))
        store(row, start, where(bits(unequal(index & 128, 0)), top, low) & unequal(index, -1))


_look_up_row = _look_up_in_registers if HAS_AVX512 else _look_up_each


@inlined
def load_costs(costs: np.ndarray, codes: np.ndarray, first: int, row: np.ndarray) -> None:
    """Fill `row` from one class's line of an `Evidence` table, starting at site `first`."""
    if codes.size:
        _look_up_row(costs, codes, first, row)
    else:
        for x in range(row.size):
            row[x] = costs[np.uint64(first + x)]


@inlined
def load_gaps(table: np.ndarray, k: int, codes: np.ndarray, first: int, row: np.ndarray) -> None:
    """Class k's costs, but for a shift of all classes at each site, which spares a look-up.

    The first class has 0 only where there is no data.
    """
    if k or not codes.size:
        load_costs(table[k], codes, first, row)
    else:
        for x in range(row.size):
            row[x] = codes[np.uint64(first + x)] != 0


@inlined
def squared(fraction: Lanes) -> Lanes:
    """Of 65536, without a sign."""
    return high_unsigned(fraction, fraction)


@inlined
def either(first: Lanes, second: Lanes) -> Lanes:
    """The cost of a sum of two probabilities: -log(exp(-first) + exp(-second)).

    log 2 (1 - gap / 10.7)^8 is within a unit of log(1 + exp(-gap)).
    """
    gap = least(most(first - second, second - first), 682)
    odds = squared(squared(squared(gap * -96 - 1)))
    return least(first, second) - ((((odds >> 9) & 127) * 89 + 172) >> 8)


@bare_kernel
def normalise(raw: np.ndarray, costs: np.ndarray, first: int, count: int) -> None:
    """Store `count` columns of `raw` in `costs[:, first:]`, with the best class at 1.

    `raw` has whole vectors: a row for each class, then one that is 0 where there is no data.
    """
    classes, length = len(costs), raw.shape[1]
    for i in range(0, count, LANES):
        lowest, present = load(raw, i), unequal(load(raw, classes * length + i), 0)
        for k in range(1, classes):
            lowest = least(lowest, load(raw, k * length + i))
        for k in range(classes):
            cost = least(load(raw, k * length + i) - lowest + 1, MAX_COST)
            store(raw, k * length + i, cost & present)
    for k in range(classes):
        source, target = raw[k], costs[k, first:]
        for i in range(count):
            target[i] = source[i]
