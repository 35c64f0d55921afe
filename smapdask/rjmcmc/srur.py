"""The stochastic recursive unanimity rule: the paper's proposal for the labels of a split.

A window takes one class throughout if enough of its corners vote for it, and is otherwise cut
into quadrants (octants in 3D). Several trajectories can end in one labelling, so its
probability is their sum: Q = p+ [all +] + p- [all -] + ps prod Q(children).
"""

import itertools

import numpy as np
from scipy.special import expit

from smapdask.geometry import Triple, triple
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.counter_random import uniforms
from smapdask.kernels.lattice import Lattice
from smapdask.kernels.mean_field import LOG_UNIT
from smapdask.rjmcmc.passes import Placement

WINDOW = 4  # the paper gives none; with 8, dissenting corners cost most splits their gain
LEAST_CHANCE = 1e-7


def allocate(
    spins: Lattice, evidence: Evidence, placement: Placement, key: int | None
) -> tuple[int, ...]:
    origin, core, whole = placement
    window = np.array([WINDOW if size > 1 else 1 for size in whole])
    while window.max() >= 2 * max(whole) > 2:
        window = np.maximum(window // 2, 1)
    # Windows are aligned to the volume, so that every block sees the same ones.
    start = np.array(origin) // window * window
    shape = triple(-(-(np.add(origin, spins.shape) - start) // window) * window)
    block = tuple(slice(a, a + n) for a, n in zip(origin - start, spins.shape, strict=True))
    costs = evidence.at(np.arange(np.prod(spins.shape))).reshape(2, *spins.shape)
    chance, given = np.full(shape, 0.5), np.zeros(shape, np.int8)
    chance[block] = expit((costs[0] - costs[1]) / NAT).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    given[block] = spins.labels

    sizes = [np.maximum(window >> n, 1) for n in range(int(window.max()).bit_length())]
    actions = [_unanimity(chance, given != 0, size) for size in sizes]
    if key is not None:
        given = np.abs(given) * _draw(actions, sizes, triple(start), shape, whole, key)
        spins.labels[:] = given[block]
    log_q = _log_probability(given, actions, sizes)
    owned = tuple(
        slice(-((first - a) // edge), -((first - b) // edge))
        for first, a, b, edge in zip(start, *core, window, strict=True)
    )
    return (int(np.rint(LOG_UNIT * log_q[owned]).astype(np.int64).sum()),)


def _unanimity(
    chance: np.ndarray, is_member: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """p+, p- and ps of each window: three quarters of its corners make a vote unanimous.

    The windows tile the class, so one that holds other voxels too is always divided.
    """
    corners = list(itertools.product(*({0, edge - 1} for edge in size.tolist())))
    votes = np.zeros((len(corners) + 1, *(chance.shape // size)))
    votes[0] = 1
    for z, y, x in corners:
        plus = chance[z :: size[0], y :: size[1], x :: size[2]]
        votes[1:] = votes[1:] * (1 - plus) + votes[:-1] * plus
        votes[0] *= 1 - plus
    dissent = len(corners) // 4 + 1
    parts = votes[-dissent:], votes[:dissent], votes[dissent:-dissent]
    plus, minus, divide = (np.asarray(sum(part, 0 * votes[0])) for part in parts)
    if (size == 1).all():
        return plus, minus, divide
    by_window = np.column_stack([chance.shape // size, size]).ravel()
    is_inside = is_member.reshape(by_window).all(axis=(1, 3, 5))
    return plus * is_inside, minus * is_inside, np.where(is_inside, divide, 1)


def _draw(
    actions: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
    sizes: list[np.ndarray],
    start: Triple,
    shape: Triple,
    whole: Triple,
    key: int,
) -> np.ndarray:
    drawn = np.zeros(shape, np.int8)
    for depth, ((plus, minus, _), size) in enumerate(zip(actions, sizes, strict=True)):
        luck = uniforms(key + depth, start, shape, whole)[:: size[0], :: size[1], :: size[2]]
        choice = np.where(
            luck < plus, 1, np.where((luck < plus + minus) | (size == 1).all(), -1, 0)
        )
        for axis, edge in enumerate(size):
            choice = choice.repeat(edge, axis)
        drawn = np.where(drawn, drawn, choice).astype(np.int8)
    return drawn


def _log_probability(
    spins: np.ndarray,
    actions: list[tuple[np.ndarray, np.ndarray, np.ndarray]],
    sizes: list[np.ndarray],
) -> np.ndarray:
    """log Q of each largest window. Voxels outside the class agree with anything."""
    # Logarithms of: [no voxel is -], [no voxel is +], and the product of Q over the children.
    terms = np.stack([np.where(spins < 0, -np.inf, 0), np.where(spins > 0, -np.inf, 0), 0 * spins])
    previous = sizes[-1]
    for action, size in zip(reversed(actions), reversed(sizes), strict=True):
        children = itertools.product(*map(range, size // previous))
        z, y, x = size // previous
        terms = np.asarray(sum(terms[:, a::z, b::y, c::x] for a, b, c in children))
        with np.errstate(divide="ignore"):
            terms[2] = np.logaddexp.reduce(np.log(action) + terms)
        previous = size
    return terms[2]
