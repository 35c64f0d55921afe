"""How a volume is cut into blocks, and the blocks into windows."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from smapdask.geometry import Box, Triple, compact_shape, shrunk, triple

THINNEST_BLOCK = 24
PADDED_PLANE = (4, 32)  # the kernels put a border around each plane, and fill rows to a vector


def thinness(shape: Triple) -> float:
    """How many voxels' memory each voxel takes. It is 1 unless the image is thin in y or x."""
    return math.prod(map(max, shape[1:], PADDED_PLANE)) / math.prod(shape[1:])


@dataclass(frozen=True)
class Grid:
    """Blocks that start at multiples of `block`, so that each stored chunk has one writer.

    A remainder thinner than `thinnest` joins the block before it. Dask would otherwise move
    the cuts to fit the halo, and pyramid levels would no longer line up.
    """

    shape: Triple
    block: Triple
    thinnest: int = 1

    @classmethod
    def of_cubes(cls, shape: Triple, voxels: int, thinnest: int) -> Grid:
        """Blocks of about `voxels`, whose edges are powers of two."""
        thinnest = max(thinnest, THINNEST_BLOCK)
        shortest = 1 << (thinnest - 1).bit_length()
        edges = compact_shape(shape, int(voxels / thinness(shape)))
        return cls(shape, triple(max(edge, shortest) for edge in edges), thinnest)

    @cached_property
    def counts(self) -> Triple:
        return shrunk(triple(max(size - self.thinnest + 1, 1) for size in self.shape), self.block)

    def __len__(self) -> int:
        return math.prod(self.counts)

    def cut(self, axis: int, index: int) -> int:
        return self.shape[axis] if index == self.counts[axis] else index * self.block[axis]

    def box(self, blocks: Box) -> Box:
        """The voxels of a box of blocks."""
        start, stop = (triple(itertools.starmap(self.cut, enumerate(end))) for end in blocks)
        return Box(start, stop)

    def core(self, index: Triple) -> Box:
        return self.box(Box.at(index, (1, 1, 1)))

    def most_voxels(self, halo: int) -> float:
        """Of any block with its halo and its padding."""
        last = self.core(triple(count - 1 for count in self.counts)).shape
        return thinness(self.shape) * math.prod(
            min(max(edge + 2 * halo, end + halo), size)
            for edge, end, size in zip(self.block, last, self.shape, strict=True)
        )


def axes_by_length(edges: Triple) -> list[int]:
    """Shortest first. Of equal ones, x comes before y and z."""
    return sorted((2, 1, 0), key=edges.__getitem__)


def in_layers(places: Iterable[Triple], box: Box) -> list[Triple]:
    """Along the longest edge of their `box`, so that few wait for a neighbour at any time."""
    return sorted(places, key=operator.itemgetter(*axes_by_length(box.shape)[::-1]))


def windows(box: Box, most: int, in_rows: bool = False, widest: int = 0) -> Iterator[Box]:
    """Its parts, of nearly one size and as near cubes as they can be, or else as long along x.

    If `widest` is given, a layer across a part's longest edge and one more row hold no more.
    """
    parts = [1, 1, 1]
    while True:
        edges = shrunk(box.shape, triple(parts))
        row, column, _ = by_length = axes_by_length(edges)
        if widest and edges[column] > 1 and edges[row] * (edges[column] + 1) > widest:
            parts[column] += 1
        elif math.prod(edges) > most:
            is_row_kept = in_rows and max(edges[:2]) > 1
            parts[[axis for axis in by_length if axis < 2 or not is_row_kept][-1]] += 1
        else:
            break
    spans = (
        itertools.pairwise([start + count * part // n for part in range(n + 1)])
        for start, count, n in zip(box.start, box.shape, parts, strict=True)
    )
    for z, y, x in itertools.product(*spans):
        yield Box((z[0], y[0], x[0]), (z[1], y[1], x[1]))
