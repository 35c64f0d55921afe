"""Boxes of voxels, and the shapes of the levels of a pyramid. Everything is in z, y, x order."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

Triple = tuple[int, int, int]
Spacing = tuple[float, float, float]
UNSCALED: Triple = (1, 1, 1)


def triple(values: Iterable[int]) -> Triple:
    z, y, x = values
    return int(z), int(y), int(x)


def shrunk(shape: Triple, factors: Triple) -> Triple:
    return triple(-(-size // factor) for size, factor in zip(shape, factors, strict=True))


def compact_shape(within: Triple, voxels: int) -> Triple:
    """Powers of two, as near a cube as `within` allows, that cover about `voxels` of it."""
    edges = [1, 1, 1]
    while math.prod(edges) < voxels:
        growing = [axis for axis in (2, 1, 0) if edges[axis] < within[axis]]
        if not growing:
            break
        edges[min(growing, key=edges.__getitem__)] *= 2
    return triple(edges)


class Box(NamedTuple):
    start: Triple
    stop: Triple

    @classmethod
    def at(cls, start: Triple, shape: Iterable[int]) -> Box:
        return cls(start, triple(a + n for a, n in zip(start, shape, strict=True)))

    @classmethod
    def whole(cls, shape: Triple) -> Box:
        return cls((0, 0, 0), shape)

    @property
    def shape(self) -> Triple:
        return triple(b - a for a, b in zip(self.start, self.stop, strict=True))

    def slices(self, origin: Triple = (0, 0, 0)) -> tuple[slice, ...]:
        """This box in an array whose first voxel is at `origin`."""
        return tuple(slice(a - o, b - o) for a, b, o in zip(*self, origin, strict=True))

    def bounds(self, origin: Triple) -> np.ndarray:
        """The same as rows of (start, stop), for kernels."""
        return np.array([(span.start, span.stop) for span in self.slices(origin)])

    def shrunk(self, factors: Triple) -> Box:
        return Box(shrunk(self.start, factors), shrunk(self.stop, factors))

    def grown(self, margin: int, within: Triple) -> Box:
        return Box(
            triple(max(a - margin, 0) for a in self.start),
            triple(min(b + margin, size) for b, size in zip(self.stop, within, strict=True)),
        )

    def shared_with(self, other: Box) -> Box | None:
        start, stop = tuple(map(max, self.start, other.start)), map(min, self.stop, other.stop)
        box = Box(triple(start), triple(stop))
        return box if min(box.shape) > 0 else None

    def without(self, inner: Box) -> list[Box]:
        """Up to six boxes that make up the rest."""
        (start, stop), rest = map(list, self), []
        for axis, (first, last) in enumerate(zip(*inner, strict=True)):
            for span in ((start[axis], first), (last, stop[axis]), (first, last)):
                start[axis], stop[axis] = span
                rest.append(Box(triple(start), triple(stop)))
            rest.pop()
        return [box for box in rest if min(box.shape) > 0]


class Level(NamedTuple):
    """One level of a pyramid. `factors` lead from it to the next coarser one."""

    shape: Triple
    spacing: Spacing

    @property
    def factors(self) -> Triple:
        """Halve only the finer axes, until voxels are near cubic. A 2D image never halves z."""
        return triple(2 if closeness > math.sqrt(0.5) else 1 for closeness in self.closeness)

    @property
    def closeness(self) -> tuple[float, ...]:
        """For each axis, the shortest voxel edge over its own; 0 if it has no neighbours."""
        steps = [step if size > 1 else math.inf for size, step in zip(*self, strict=True)]
        return tuple(min(steps) / step if step < math.inf else 0.0 for step in steps)

    def pyramid(self, scales: int) -> list[Level]:
        """This level and `scales` coarser ones."""
        return [self, *self.coarser().pyramid(scales - 1)] if scales else [self]

    def coarser(self) -> Level:
        z, y, x = (step * factor for step, factor in zip(self.spacing, self.factors, strict=True))
        return Level(shrunk(self.shape, self.factors), (z, y, x))
