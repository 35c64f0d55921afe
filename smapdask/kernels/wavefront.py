"""Checkerboard sweeps as a wavefront along z: half-sweep h trails h planes behind the front.

The result is that of whole sweeps, but only a few planes are live at once. They are kept in
rings, each split into its even and odd sites, so that a half-sweep touches only its own colour.
"""

import numpy as np

from smapdask.geometry import Triple
from smapdask.kernels.costs import load_gaps
from smapdask.kernels.jit import helper, inlined
from smapdask.kernels.lanes import LANES
from smapdask.kernels.lattice import Neighbours, interleave, split


@helper
def rings(
    classes: int, shape: Triple, pitch: int, half_sweeps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Buffers for the front plane's costs, and the rings of energies and of labels.

    Each row of labels has a margin of `pitch` zeros at either end.
    """
    depth, height, _ = shape
    sites = -(-height * pitch // (2 * LANES)) * LANES
    return (
        np.zeros((classes, 2 * sites), np.int16),
        np.empty((min(half_sweeps + 1, depth), 2, classes, sites), np.int16),
        np.zeros((min(half_sweeps, depth) + 3, 2, sites + 2 * pitch), np.uint8),
    )


@inlined
def load_plane(
    table: np.ndarray, codes: np.ndarray, shape: Triple, pitch: int, z: int, costs: np.ndarray
) -> None:
    _, height, width = shape
    for y in range(height):
        for k in range(len(table)):
            row = costs[k, y * pitch + 1 : y * pitch + 1 + width]
            load_gaps(table, k, codes, (z * height + y) * width, row)


@helper
def inner_rows(padded: np.ndarray, z: int, sites: int) -> np.ndarray:
    """Plane `z` as one row, from the start of its first row inside the border."""
    first = ((z + 1) * padded.shape[1] + 1) * padded.shape[2]
    return padded.reshape(-1)[first : first + sites]


@helper
def enter(
    padded: np.ndarray, costs: np.ndarray, z: int, energies: np.ndarray, ring: np.ndarray
) -> None:
    """Put plane `z` in the rings. The plane beyond the last enters as a border of zeros."""
    depth, pitch = padded.shape[0] - 2, padded.shape[2]
    if z <= depth:
        labels = ring[z % len(ring)]
        split(inner_rows(padded, z, costs.shape[1]), labels[0, pitch:], labels[1, pitch:])
    if z < depth:
        kept = energies[z % len(energies)]
        for k in range(len(costs)):
            split(costs[k], kept[0, k], kept[1, k])


@helper
def due_steps(front: int, depth: int, half_sweeps: int) -> range:
    return range(max(1, front - depth + 1), min(front, half_sweeps) + 1)


@helper
def half_sweep_view(
    energies: np.ndarray, ring: np.ndarray, z: int, half: int, pitch: int
) -> tuple[np.ndarray, Neighbours]:
    """The energies and the neighbours of the even (`half` 0) or odd sites of plane `z`."""
    planes, row = len(ring), (pitch + 1) // 2
    other, first = ring[z % planes, 1 - half], pitch + half
    return energies[z % len(energies), half], (
        ring[z % planes, half, pitch : pitch + energies.shape[3]],
        ring[(z - 1) % planes, half, pitch:],
        ring[(z + 1) % planes, half, pitch:],
        other[first - row :],
        other[first + row - 1 :],
        other[first - 1 :],
        other[first:],
    )


@helper
def leave(ring: np.ndarray, z: int, padded: np.ndarray) -> None:
    pitch, labels = padded.shape[2], ring[z % len(ring)]
    plane = inner_rows(padded, z, 2 * (ring.shape[2] - 2 * pitch))
    interleave(labels[0, pitch:], labels[1, pitch:], plane)
