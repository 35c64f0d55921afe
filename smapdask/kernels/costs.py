"""Log likelihoods in fixed point.

A cost is `1 + NAT * (best log likelihood - this class's)`, rounded to int16. Integers give
the same sums in any order and on any processor, and fill 16 vector lanes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smapdask.kernels.jit import helper, kernel

NAT = 64
MAX_COST = 250 * NAT  # leaves half of int16 for the neighbour terms
# log(1 + exp(-gap)), out to where it rounds to zero
SOFTPLUS = np.rint(NAT * np.log1p(np.exp(-np.arange(5 * NAT) / NAT))).astype(np.int32)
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
    def from_field(cls, costs: np.ndarray) -> "Evidence":
        """Wrap contiguous costs of shape (classes, z, y, x)."""
        classes, depth, height, width = costs.shape
        return cls((depth, height, width), costs.reshape(classes, -1))

    @classmethod
    def from_codes(
        cls, codes: np.ndarray, levels: int, costs_of: Callable[[np.ndarray], np.ndarray]
    ) -> "Evidence":
        """For contiguous grey codes (c, z, y, x), given the costs of any codes (c, n)."""
        channels, depth, height, width = codes.shape
        if channels > 1 or codes.size <= levels:
            return cls((depth, height, width), costs_of(codes.reshape(channels, -1)))
        table = costs_of(np.arange(levels + 1, dtype=np.uint16)[None])
        return cls((depth, height, width), table, codes.reshape(-1))

    def at(self, sites: np.ndarray) -> np.ndarray:
        """Costs (classes, sites) at flat site indices."""
        return self.table[:, self.codes[sites] if self.codes.size else sites]


@helper
def load_costs(costs: np.ndarray, codes: np.ndarray, first: int, row: np.ndarray) -> None:
    """Fill `row` from one class's line of an `Evidence` table, starting at site `first`."""
    start = np.uint64(first)
    if codes.size:
        for x in range(row.size):
            row[x] = costs[codes[start + np.uint64(x)]]
    else:
        for x in range(row.size):
            row[x] = costs[start + np.uint64(x)]


@helper
def either(first: np.int64, second: np.int64) -> np.int32:
    """The cost of a sum of two probabilities: -log(exp(-first) + exp(-second))."""
    gap = min(abs(first - second), SOFTPLUS.size - 1)
    return np.int32(min(first, second) - SOFTPLUS[np.uint32(gap)])


@kernel
def normalise(raw: np.ndarray, present: np.ndarray, costs: np.ndarray, first: int) -> None:
    """Store int32 `raw` (classes, n) in `costs[:, first:]`, with the best class at 1."""
    classes, count = raw.shape
    least = raw[0].copy()
    for k in range(1, classes):
        for i in range(count):
            least[i] = min(least[i], raw[k, i])
    for k in range(classes):
        row = costs[k, first : first + count]
        for i in range(count):
            row[i] = min(np.int32(raw[k, i] - least[i] + 1), MAX_COST) if present[i] else 0
