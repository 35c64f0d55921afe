"""Checkerboard Gibbs sweeps of the Potts model: move L of Clark and Quinn."""

import numpy as np

from smapdask.geometry import Triple
from smapdask.kernels.costs import NAT, ODDS, Evidence
from smapdask.kernels.counter_random import random_bits
from smapdask.kernels.jit import helper, kernel
from smapdask.kernels.lanes import LANES, least, load, store
from smapdask.kernels.lattice import Lattice, Neighbours, reward, split, support
from smapdask.kernels.wavefront import due_steps, enter, half_sweep_view, leave, load_plane, rings

STRIP = 1024
NO_TALLY = np.empty((0, 0, 0, 0), np.uint8)


def sweep(
    evidence: Evidence,
    lattice: Lattice,
    origin: Triple,
    whole: Triple,
    *,
    stencil: np.ndarray,
    coupling: float,
    keys: np.ndarray,
    tally: np.ndarray = NO_TALLY,
) -> None:
    """Sweep a block's own copy of its labels, once for each of the uint64 `keys`.

    `tally` (classes, z, y, x) counts the labels after each sweep. Sites within two voxels a
    sweep of a cut edge are not final.
    """
    _, rows, pitch = lattice.padded.shape
    in_plane = (np.arange(rows)[:, None] + origin[1]) * whole[2] + np.arange(pitch) + origin[2] - 1
    _sweep(
        evidence.gap_table(),
        evidence.codes,
        evidence.shape,
        stencil,
        round(NAT * coupling),
        keys,
        (in_plane.reshape(-1) + origin[0] * whole[1] * whole[2]).astype(np.uint64),
        whole[1] * whole[2],
        sum(origin) % 2,
        lattice.padded,
        tally,
    )


@helper
def _draw(
    costs: np.ndarray,
    neighbours: Neighbours,
    stencil: np.ndarray,
    coupling: int,
    key: np.uint64,
    counters: np.ndarray,
    plane_start: np.uint64,
) -> None:
    """Draw each site's label from its full conditional, by inverting the cumulative odds."""
    classes, sites = costs.shape
    weights, drawn = (stencil[0], stencil[1], stencil[2], stencil[3]), np.empty(STRIP, np.uint8)
    energies, lowest = np.empty((classes, STRIP), np.int16), np.empty(STRIP, np.int16)
    cumulative, pick = np.zeros((classes + 1, STRIP), np.int32), np.empty(STRIP, np.int32)
    for start in range(0, sites, STRIP):
        count = min(STRIP, sites - start)
        lowest[:count] = 32767
        for k in range(classes):
            for i in range(0, count, LANES):
                gain = reward(coupling, support(neighbours, start + i, k + 1, weights))
                energy = load(costs, k * sites + start + i) - gain
                store(energies, k * STRIP + i, energy)
                store(lowest, i, least(load(lowest, i), energy))
        for k in range(classes):
            gaps, below, total = energies[k], cumulative[k], cumulative[k + 1]
            for i in range(count):
                gaps[i] = min(np.int16(gaps[i] - lowest[i]), np.int16(ODDS.size - 1))
            for i in range(count):
                total[i] = below[i] + ODDS[np.uint16(gaps[i])]
        positions, total = counters[start:], cumulative[classes]
        for i in range(count):
            bits = random_bits(key, positions[i] + plane_start)
            pick[i] = (np.uint64(bits) * np.uint64(np.uint32(total[i]))) >> np.uint64(32)
        drawn[:count] = 1
        for k in range(1, classes):
            for i in range(count):
                drawn[i] += cumulative[k, i] <= pick[i]
        labels = neighbours[0][start:]
        for i in range(count):
            labels[i] = drawn[i] & -np.int8(labels[i] != 0)


@kernel
def _sweep(
    table: np.ndarray,
    codes: np.ndarray,
    shape: Triple,
    stencil: np.ndarray,
    coupling: int,
    keys: np.ndarray,
    in_plane: np.ndarray,
    plane_voxels: int,
    parity: int,
    padded: np.ndarray,
    tally: np.ndarray,
) -> None:
    depth, height, width = shape
    half_sweeps, pitch = 2 * keys.size, padded.shape[2]
    costs, energies, ring = rings(len(table), shape, pitch, half_sweeps)
    counters = np.empty((2, energies.shape[3]), np.uint64)
    split(in_plane[: costs.shape[1]], counters[0], counters[1])
    for front in range(depth + half_sweeps):
        if front < depth:
            load_plane(table, codes, shape, pitch, front, costs)
        enter(padded, costs, front, energies, ring)
        for step in due_steps(front, depth, half_sweeps):
            z = front - step
            half = (parity + z + step) % 2
            own, around = half_sweep_view(energies, ring, z, half, pitch)
            key, plane_start = keys[(step - 1) // 2], np.uint64(z * plane_voxels)
            _draw(own, around, stencil, coupling, key, counters[half], plane_start)
            if step == half_sweeps or (tally.size and step % 2 == 0):
                leave(ring, z, padded)
                for k in range(len(tally)):
                    for y in range(height):
                        counts, labels = tally[k, z, y], padded[z + 1, y + 1, 1:]
                        for x in range(width):
                            counts[x] += labels[x] == np.uint8(k + 1)
