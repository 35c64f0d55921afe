"""Coarse-to-fine labelling, equation 22 of the 3D SMAP report."""

import numpy as np

from smapdask.geometry import Triple
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.jit import helper, kernel
from smapdask.kernels.lattice import (
    FULL_WEIGHT,
    STRIP,
    Lattice,
    Neighbours,
    count_support,
    plane_neighbours,
)
from smapdask.kernels.wavefront import (
    due_steps,
    enter,
    half_sweep_view,
    inner_rows,
    leave,
    load_plane,
    rings,
)

MAX_THETA = 5.0  # six neighbours at this strength still fit in int16


def parent_stencil(factors: Triple) -> np.ndarray:
    """Weights (site, z, y, x) that count the four coarse neighbours on upsampled parents.

    Of a site's two neighbours along a halved axis, one shares its parent and the other lies
    in the coarse neighbour s1, s2 or s3. The first weight removes the parent's repeats.
    """
    halved = np.array(factors) - 1
    return (FULL_WEIGHT * np.array([1 - halved.sum(), *halved])).astype(np.int8)


def label(
    evidence: Evidence,
    parents: Lattice,
    origin: Triple,
    *,
    stencils: np.ndarray,
    theta: tuple[float, float],
    sweeps: int,
) -> Lattice:
    """Label a block from its parents alone, then sweep it in checkerboard order.

    `stencils` (2, 4) and `theta` are for the coarse and for the same-scale neighbours.
    Sites within `2 * sweeps` of a cut edge are not final. Ties go to the lower class.
    """
    lattice = Lattice.empty(evidence.shape)
    _label(
        evidence.table,
        evidence.codes,
        evidence.shape,
        parents.padded,
        stencils,
        np.rint(NAT * np.minimum(theta, MAX_THETA)).astype(np.int16),
        2 * sweeps,
        sum(origin) % 2,
        lattice.padded,
    )
    return lattice


@helper
def _choose(
    costs: np.ndarray,
    neighbours: Neighbours,
    stencil: np.ndarray,
    theta: np.int16,
    labels: np.ndarray,
    keep_energies: np.bool_,
) -> None:
    """Equation 22 for a row of sites: the class with the least cost - theta * support.

    Sites labelled 0 have no data and stay so. `keep_energies` leaves the energies in `costs`.
    """
    support, best = np.empty(STRIP, np.uint8), np.empty(STRIP, np.uint8)
    least = np.empty(STRIP, np.int16)
    for start in range(0, labels.size, STRIP):
        count = min(STRIP, labels.size - start)
        least[:count], best[:count] = 32767, 0
        for k in range(len(costs)):
            label, own = np.uint8(k + 1), costs[k, start:]
            count_support(neighbours, start, label, stencil, support[:count])
            for i in range(count):
                energy = np.int16(own[i] - np.uint16(theta * support[i]) // np.uint16(FULL_WEIGHT))
                # Classes come in rising order, so a maximum selects without a masked store.
                best[i] = max(best[i], np.uint8(label & -np.int8(energy < least[i])))
                least[i] = min(energy, least[i])
            if keep_energies:
                for i in range(count):
                    own[i] -= np.uint16(theta * support[i]) // np.uint16(FULL_WEIGHT)
        current = labels[start:]
        for i in range(count):
            current[i] = best[i] & -np.int8(current[i] != 0)


@kernel
def _label(
    table: np.ndarray,
    codes: np.ndarray,
    shape: Triple,
    parents: np.ndarray,
    stencils: np.ndarray,
    theta: np.ndarray,
    half_sweeps: int,
    parity: int,
    padded: np.ndarray,
) -> None:
    depth, pitch = shape[0], padded.shape[2]
    costs, energies, ring = rings(len(table), shape, pitch, half_sweeps)
    for front in range(depth + half_sweeps):
        if front < depth:
            load_plane(table, codes, shape, pitch, front, costs)
            first, any_class = inner_rows(padded, front, costs.shape[1]), costs[0]
            for i in range(first.size):
                first[i] = any_class[i] != 0
            coarse = plane_neighbours(parents, front)
            _choose(costs, coarse, stencils[0], theta[0], first, np.bool_(True))
        enter(padded, costs, front, energies, ring)
        for step in due_steps(front, depth, half_sweeps):
            z = front - step
            own, around = half_sweep_view(energies, ring, z, (parity + z + step) % 2, pitch)
            _choose(own, around, stencils[1], theta[1], around[0], np.bool_(False))
            if step == half_sweeps:
                leave(ring, z, padded)
