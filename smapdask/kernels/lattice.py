"""Label blocks in the layout that the stencil kernels use."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.kernels.jit import bare_kernel, helper, inlined, plain
from smapdask.kernels.lanes import LANES, Lanes, equal, filled, load, store

# Rows of labels, aligned with a row of sites: itself, then -z, +z, -y, +y, -x and +x.
Neighbours = tuple[np.ndarray, ...]
FULL_WEIGHT = 16  # a nearest neighbour's weight in a stencil; farther ones get less


class Lattice(NamedTuple):
    """Labels with a border one site wide.

    A plane is one long row, so vector loops do not restart at each image row. Its pitch is
    odd, which makes the checkerboard colour of a site the parity of its index. Two rows of
    border cover what a pair of vectors runs over.
    """

    padded: np.ndarray
    shape: Triple

    @classmethod
    def unfilled(cls, shape: Triple) -> Lattice:
        """For a kernel that writes every row inside the border, from end to end."""
        depth, height, width = shape
        sizes = depth + 2, height + 2, max(width + 2, LANES) | 1
        # Kernels work in whole vectors, and may touch one beyond the end.
        roomy = np.empty(math.prod(sizes) + 2 * LANES, np.uint8)
        padded = roomy[: -2 * LANES].reshape(sizes)
        roomy[padded.size :] = padded[:: depth + 1] = padded[:, :: height + 1] = 0
        return cls(padded, shape)

    @classmethod
    def empty(cls, shape: Triple) -> Lattice:
        lattice = cls.unfilled(shape)
        lattice.padded[:] = 0
        return lattice

    @classmethod
    def of(cls, labels: np.ndarray) -> Lattice:
        lattice = cls.empty(triple(labels.shape))
        lattice.labels[:] = labels
        return lattice

    @classmethod
    def from_parents(
        cls,
        parents: np.ndarray,
        parent_origin: Triple,
        factors: Triple,
        origin: Triple,
        shape: Triple,
    ) -> Lattice:
        """Each site, border included, holds its parent's label, or 0 if that is not given."""
        lattice = cls.unfilled(shape)
        z, y, x = (
            (np.arange(size) + start - 1) // factor - parent_start
            for size, start, factor, parent_start in zip(
                lattice.padded.shape, origin, factors, parent_origin, strict=True
            )
        )
        # Whole rows of parents are widened, with room for the sites on either side of them.
        first = origin[2] - 1 - parent_origin[2] * factors[2]
        before, widened = max(-first, 0), parents.shape[2] * factors[2]
        rows = np.zeros((parents.shape[1] + 1, before + max(widened, first + len(x))), np.uint8)
        _upsample(plain(parents), z, y, factors[2], before, before + first, rows, lattice.padded)
        return lattice

    @property
    def labels(self) -> np.ndarray:
        depth, height, width = self.shape
        return self.padded[1 : depth + 1, 1 : height + 1, 1 : width + 1]

    def neighbours(self) -> Iterator[np.ndarray]:
        """The labels at -z, +z, -y, +y, -x and +x of each site."""
        for offset in np.eye(3, dtype=int).repeat(2, axis=0) * np.tile([[-1], [1]], (3, 1)):
            yield self.padded[Box.at(triple(1 + offset), self.shape).slices()]


@bare_kernel
def _upsample(
    parents: np.ndarray,
    zs: np.ndarray,
    ys: np.ndarray,
    factor: int,
    before: int,
    first: int,
    rows: np.ndarray,
    padded: np.ndarray,
) -> None:
    """The last of the `rows` stays zero."""
    (depth, height, width), pitch = parents.shape, padded.shape[2]
    for z in range(zs.size):
        is_given = 0 <= zs[z] < depth
        if is_given and (z == 0 or zs[z] != zs[z - 1]):
            for y in range(height):
                source, target = parents[zs[z], y], rows[y, before:]
                if factor == 2:
                    pairs = target[: 2 * width].view(np.uint16)
                    for x in range(width):
                        pairs[x] = source[x] * 257
                else:
                    for x in range(width):
                        target[x] = source[x]
        for y in range(ys.size):
            row = rows[ys[y] if is_given and 0 <= ys[y] < height else height, first:]
            for x in range(0, pitch, LANES):
                start = min(x, pitch - LANES)
                store(padded, (z * ys.size + y) * pitch + start, load(row, start))


@inlined
def support(neighbours: Neighbours, site: int, label: int, stencil: tuple[int, ...]) -> Lanes:
    """The total weight of each site's neighbours that hold `label`, in byte lanes.

    `stencil` weights the site itself, then its neighbours along z, y and x.
    """
    total = equal(load(neighbours[0], site), label) & stencil[0]
    for axis in range(1, 4):
        before, after = load(neighbours[2 * axis - 1], site), load(neighbours[2 * axis], site)
        total = total + (equal(before, label) & stencil[axis])
        total = total + (equal(after, label) & stencil[axis])
    return total


@inlined
def reward(theta: int, weight: Lanes) -> Lanes:
    """theta * weight / FULL_WEIGHT, rounded down."""
    return (weight * filled(theta)) >> 4


@helper
def plane_neighbours(padded: np.ndarray, z: int) -> Neighbours:
    """For the sites of plane `z`, from the start of its first row inside the border."""
    flat, pitch = padded.reshape(-1), padded.shape[2]
    plane = padded.shape[1] * pitch
    first = (z + 1) * plane + pitch
    return (
        flat[first:],
        flat[first - plane :],
        flat[first + plane :],
        flat[first - pitch :],
        flat[first + pitch :],
        flat[first - 1 :],
        flat[first + 1 :],
    )


@helper
def split(plane: np.ndarray, even: np.ndarray, odd: np.ndarray) -> None:
    for i in range(plane.size // 2):
        even[i] = plane[np.uint64(2 * i)]
        odd[i] = plane[np.uint64(2 * i + 1)]


@helper
def interleave(even: np.ndarray, odd: np.ndarray, plane: np.ndarray) -> None:
    for i in range(plane.size // 2):
        plane[np.uint64(2 * i)] = even[i]
        plane[np.uint64(2 * i + 1)] = odd[i]
