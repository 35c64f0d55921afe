"""Label blocks in the layout that the stencil kernels use."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.kernels.jit import helper, kernel, plain

# Rows of labels, aligned with a row of sites: itself, then -z, +z, -y, +y, -x and +x.
Neighbours = tuple[np.ndarray, ...]
FULL_WEIGHT = 16  # a nearest neighbour's weight in a stencil; farther ones get less
STRIP = 4096  # sites handled at once, so that a class's energies stay in the L1 cache


class Lattice(NamedTuple):
    """Labels with a border one site wide.

    A plane is one long row, so vector loops do not restart at each image row. Its pitch is
    odd, which makes the checkerboard colour of a site the parity of its index.
    """

    padded: np.ndarray
    shape: Triple

    @classmethod
    def empty(cls, shape: Triple) -> "Lattice":
        depth, height, width = shape
        return cls(np.zeros((depth + 2, height + 2, (width + 2) | 1), np.uint8), shape)

    @classmethod
    def of(cls, labels: np.ndarray) -> "Lattice":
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
    ) -> "Lattice":
        """Each site, border included, holds its parent's label, or 0 if that is not given."""
        lattice = cls.empty(shape)
        z, y, x = (
            (np.arange(size) + start - 1) // factor - parent_start
            for size, start, factor, parent_start in zip(
                lattice.padded.shape, origin, factors, parent_origin, strict=True
            )
        )
        _upsample(plain(parents), z, y, x, lattice.padded)
        return lattice

    @property
    def labels(self) -> np.ndarray:
        depth, height, width = self.shape
        return self.padded[1 : depth + 1, 1 : height + 1, 1 : width + 1]

    def neighbours(self) -> Iterator[np.ndarray]:
        """The labels at -z, +z, -y, +y, -x and +x of each site."""
        for offset in np.eye(3, dtype=int).repeat(2, axis=0) * np.tile([[-1], [1]], (3, 1)):
            yield self.padded[Box.at(triple(1 + offset), self.shape).slices()]


@kernel
def _upsample(
    parents: np.ndarray, zs: np.ndarray, ys: np.ndarray, xs: np.ndarray, padded: np.ndarray
) -> None:
    depth, height, width = parents.shape
    first, last = (xs < 0).sum(), (xs < width).sum()
    columns = xs[first:last].astype(np.uint32)
    plane = np.zeros((height, xs.size), np.uint8)
    for z in range(zs.size):
        if not 0 <= zs[z] < depth:
            continue
        if z == 0 or zs[z] != zs[z - 1]:
            for y in range(height):
                source, target = parents[zs[z], y], plane[y, first:last]
                for x in range(columns.size):
                    target[x] = source[columns[x]]
        for y in range(ys.size):
            if 0 <= ys[y] < height:
                source, target = plane[ys[y]], padded[z, y]
                for x in range(xs.size):
                    target[x] = source[x]


@helper
def count_support(
    neighbours: Neighbours, start: int, label: np.uint8, stencil: np.ndarray, support: np.ndarray
) -> None:
    """The total weight of each site's neighbours that hold `label`, in byte lanes.

    `stencil` weights the site itself, then its neighbours along z, y and x.
    """
    here, below, above, before, after, left, right = neighbours
    own, along_z, along_y, along_x = stencil[0], stencil[1], stencil[2], stencil[3]
    for i in range(support.size):
        site = np.uint64(start + i)
        support[i] = (
            (own & -np.int8(here[site] == label))
            + (along_z & -np.int8(below[site] == label))
            + (along_z & -np.int8(above[site] == label))
            + (along_y & -np.int8(before[site] == label))
            + (along_y & -np.int8(after[site] == label))
            + (along_x & -np.int8(left[site] == label))
            + (along_x & -np.int8(right[site] == label))
        )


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
