"""How a volume is cut into blocks, and the blocks into windows."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from smapdask.geometry import Box, Triple, compact_shape, shrunk, triple


@dataclass(frozen=True)
class Grid:
    """Blocks that start at multiples of `block`, so that each stored chunk has one writer.

    A remainder thinner than `thinnest` joins the block before it. Dask would otherwise move
    the cuts to fit the halo, and pyramid levels would no longer line up.
    """

    shape: Triple
    block: Triple
    thinnest: int = 1

    def cuts(self, axis: int) -> list[int]:
        size = self.shape[axis]
        return [*range(0, max(size - self.thinnest + 1, 1), self.block[axis]), size]

    @cached_property
    def counts(self) -> Triple:
        return triple(len(self.cuts(axis)) - 1 for axis in range(3))

    def __len__(self) -> int:
        return math.prod(self.counts)

    def windows(self, blocks: int) -> Iterator[list[list[int]]]:
        """The cuts along each axis of each window of about `blocks` blocks."""
        edges = compact_shape(self.counts, blocks)
        cuts = [self.cuts(axis) for axis in range(3)]
        for index in itertools.product(*map(range, shrunk(self.counts, edges))):
            yield [
                along[i * edge : (i + 1) * edge + 1]
                for along, i, edge in zip(cuts, index, edges, strict=True)
            ]


def box_between(cuts: list[list[int]], index: Triple) -> Box:
    spans = [along[i : i + 2] for along, i in zip(cuts, index, strict=True)]
    return Box(triple(span[0] for span in spans), triple(span[1] for span in spans))
