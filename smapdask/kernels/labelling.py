"""Coarse-to-fine labelling, equation 22 of the 3D SMAP report."""

import numpy as np

from smapdask.geometry import Triple
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.jit import inlined, kernel
from smapdask.kernels.lanes import LANES, below, bits, filled, least, load, most, store, unequal
from smapdask.kernels.lattice import (
    FULL_WEIGHT,
    Lattice,
    Neighbours,
    plane_neighbours,
    reward,
    support,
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
    lattice = Lattice.unfilled(evidence.shape)
    _label(
        evidence.gap_table(),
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


@inlined
def _choose(
    costs: np.ndarray,
    neighbours: Neighbours,
    stencil: np.ndarray,
    theta: int,
    labels: np.ndarray,
    is_first: bool,
    keep_energies: bool,
) -> None:
    """Equation 22 for a row of sites: the class with the least cost - theta * support.

    Sites with no data get 0. The first labels may `keep_energies` in `costs` for the sweeps.
    """
    weights, (classes, sites) = (stencil[0], stencil[1], stencil[2], stencil[3]), costs.shape
    for site in range(0, sites, LANES):
        present = (
            unequal(load(costs, site), 0) if is_first else unequal(load(labels, site), filled(0))
        )
        lowest, best = filled(32767), filled(0)
        for k in range(classes if bits(present) else 0):
            energy = load(costs, k * sites + site)
            energy = energy - reward(theta, support(neighbours, site, k + 1, weights))
            # Classes come in rising order, so a maximum selects.
            best, lowest = most(best, below(energy, lowest) & (k + 1)), least(energy, lowest)
            if keep_energies:
                store(costs, k * sites + site, energy & present)
        store(labels, site, best & present)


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
            first = inner_rows(padded, front, costs.shape[1])
            coarse = plane_neighbours(parents, front)
            _choose(costs, coarse, stencils[0], theta[0], first, True, half_sweeps > 0)
        if half_sweeps:
            enter(padded, costs, front, energies, ring)
        for step in due_steps(front, depth, half_sweeps):
            z = front - step
            own, around = half_sweep_view(energies, ring, z, (parity + z + step) % 2, pitch)
            _choose(own, around, stencils[1], theta[1], around[0], False, False)
            if step == half_sweeps:
                leave(ring, z, padded)
