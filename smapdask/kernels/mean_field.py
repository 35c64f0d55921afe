"""The mean-field proposal, which shares the voxels of one class between two.

Spin +1 is the second class. Fields are integers, so that every block draws the same spins.
"""

import numpy as np

from smapdask.kernels.costs import NAT
from smapdask.kernels.counter_random import random_bits
from smapdask.kernels.jit import helper, kernel
from smapdask.kernels.lattice import FULL_WEIGHT

HALO = 9  # two blurs, two sweeps, one scan, and the neighbours of what it drew
LOG_UNIT = 1 << 20  # fixed point of log probabilities
SPIN = 256
REACH = 16 * NAT  # fields are clipped here, so that no labelling is impossible
_FIELDS = np.arange(-REACH, REACH + 1) / NAT
MAGNETISATION = np.rint(SPIN * np.tanh(_FIELDS / 2)).astype(np.int16)
CHANCE = np.rint(2.0**32 / (1 + np.exp(-_FIELDS))).astype(np.int64)
LOG_CHANCE = np.rint(-LOG_UNIT * np.log1p(np.exp(-_FIELDS))).astype(np.int32)


@helper
def _around(values: np.ndarray, site: int, strides: np.ndarray, stencil: np.ndarray) -> int:
    total = 0
    for axis in range(3):
        before, after = np.uint64(site - strides[axis]), np.uint64(site + strides[axis])
        total += stencil[axis + 1] * (values[before] + values[after])
    return total


@helper
def _entry(evidence: int, coupling: int, support: int) -> np.uint64:
    """Where the tables hold L + J * (the weighted sum of spins)."""
    field = evidence + coupling * support // (SPIN * FULL_WEIGHT)
    return np.uint64(min(max(field, -REACH), REACH) + REACH)


@helper
def _members(
    spins: np.ndarray, costs: np.ndarray, codes: np.ndarray, placement: np.ndarray, width: int
) -> np.ndarray:
    """Rows of (padded index, L, index in the volume, whether in the core), one colour first."""
    origin, whole, low, high = placement[0], placement[1], placement[2], placement[3]
    depth, height = spins.shape[0] - 2, spins.shape[1] - 2
    members = np.empty((np.count_nonzero(spins), 4), np.int64)
    first, last = 0, len(members) - 1
    for z in range(depth):
        for y in range(height):
            row = spins[z + 1, y + 1, 1:]
            in_core = low[0] <= z < high[0] and low[1] <= y < high[1]
            position = ((z + origin[0]) * whole[1] + y + origin[1]) * whole[2] + origin[2]
            for x in range(width):
                if row[x]:
                    is_first = (z + y + x + origin[0] + origin[1] + origin[2]) % 2 == 0
                    slot, site = first if is_first else last, (z * height + y) * width + x
                    first, last = first + is_first, last - (not is_first)
                    column = codes[site] if codes.size else site
                    members[slot, 0] = ((z + 1) * spins.shape[1] + y + 1) * spins.shape[2] + x + 1
                    members[slot, 1] = costs[0, column] - costs[1, column]
                    members[slot, 2] = position + x
                    members[slot, 3] = in_core and low[2] <= x < high[2]
    return members


@kernel
def allocate(
    spins: np.ndarray,
    costs: np.ndarray,
    codes: np.ndarray,
    width: int,
    placement: np.ndarray,
    stencil: np.ndarray,
    coupling: int,
    key: np.uint64,
    draw: bool,
) -> tuple[int, int]:
    """Draw the non-zero int8 `spins` anew, or keep them; return log q_mf and log q_seq of the core.

    `spins` has a padded lattice's layout. `costs` and `codes` are the two classes' evidence.
    `placement` holds the block's origin, the volume's shape, and the core's start and stop.
    """
    members = _members(spins, costs, codes, placement, width)
    sites, evidence, flat = members[:, 0], members[:, 1], spins.reshape(-1)
    strides = np.array([spins.shape[1] * spins.shape[2], spins.shape[2], 1])
    field, blurred = np.zeros(flat.size, np.int16), np.empty(len(members), np.int16)
    for i in range(len(members)):
        field[sites[i]] = 4 * min(max(evidence[i], -3 * NAT), 3 * NAT)
    for _ in range(2):
        for i in range(len(members)):
            total = FULL_WEIGHT * field[sites[i]] + _around(field, sites[i], strides, stencil)
            blurred[i] = total // (7 * FULL_WEIGHT)
        for i in range(len(members)):
            field[sites[i]] = blurred[i]
    for i in range(len(members)):
        field[sites[i]] = min(max(6 * blurred[i] * SPIN // (4 * NAT), -SPIN), SPIN)

    log_mean_field = log_sequential = 0
    for scan in range(3):
        for i in range(len(members)):
            site = sites[i]
            entry = _entry(evidence[i], coupling, _around(field, site, strides, stencil))
            if scan < 2:
                field[site] = MAGNETISATION[entry]
                continue
            if draw:
                flat[site] = 1 if random_bits(key, np.uint64(members[i, 2])) < CHANCE[entry] else -1
            field[site] = SPIN * flat[site]
            log_mean_field += members[i, 3] * LOG_CHANCE[REACH + flat[site] * (int(entry) - REACH)]
    for i in range(len(members)):
        site, earlier = sites[i], 0
        for axis in range(3):
            earlier += 2 * stencil[axis + 1] * field[np.uint64(site - strides[axis])]
        entry = _entry(evidence[i], coupling, earlier)
        log_sequential += members[i, 3] * LOG_CHANCE[REACH + flat[site] * (int(entry) - REACH)]
    return log_mean_field, log_sequential
