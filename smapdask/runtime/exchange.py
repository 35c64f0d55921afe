"""Halos that cross a cluster's network, where reading them would cost whole stored chunks.

Each part of a pass is read by a task of its own, and its faces go to its neighbours.
"""

import itertools
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.runtime.blocks import BlockJob, Patch
from smapdask.runtime.grid import in_layers
from smapdask.runtime.held import Held, read_patch

# For each shared read: futures of the part, and of what it needs of its neighbours.
Given = dict[int, list[Any]]


@dataclass(frozen=True)
class Exchange:
    """A part is a `span` of groups. `volumes` are pickled, under the index of their read."""

    job: BlockJob
    span: Triple
    volumes: dict[int, bytes]
    held: Held
    submit: Callable[..., Any]

    def parts(self, column: Box, wanted: np.ndarray) -> Iterator[tuple[Box, Given]]:
        """The groups of each wanted part of a `column`. Futures are let go after their last use."""
        places = map(triple, np.argwhere(np.ones(column.shape, bool)) + column.start)
        order = in_layers(
            (at for at in places if wanted[self._groups(_one(at)).slices()].any()), column
        )
        waiting, loaded = set(order), set[Triple]()
        due = defaultdict[Triple, Given](lambda: defaultdict(list))
        for place in order:
            for near in itertools.filterfalse(loaded.__contains__, _around(place)):
                loaded.add(near)
                takers = list(filter(waiting.__contains__, _around(near)))
                for index in self.volumes:
                    for taker, future in self._shared(index, near, column, takers):
                        due[taker][index].append(future)
            waiting.remove(place)
            yield self._groups(_one(place)), due.pop(place)

    def _groups(self, parts: Box) -> Box:
        start, stop = np.multiply(parts, self.span)
        return Box(triple(start), triple(stop)).grown(0, self.job.group_counts)

    def _shared(
        self, index: int, place: Triple, column: Box, takers: list[Triple]
    ) -> Iterator[tuple[Triple, Any]]:
        """Of a part beside the column only the rim is kept, and all its takers get that."""
        job, read, groups = self.job, self.job.reads[index], self._groups(_one(place))
        if min(groups.shape) <= 0:
            return
        part, whole = (job.grid.box(job.blocks_of(each)) for each in (groups, self._groups(column)))
        if not (box := part.shrunk(read.factors).shared_with(read.box_for(whole))):
            return
        held, faces = self.held.meeting(read.volume, box), dict[tuple[int, int], Any]()
        own = self.submit(_load, self.volumes[index], np.array(box), held, priority=1)
        for taker in takers:
            if taker == place or not column.shared_with(_one(place)):
                yield taker, own
                continue
            if (facing := _facing(place, taker)) not in faces:
                faces[facing] = self.submit(_face, own, *facing, read.halo, priority=2)
            yield taker, faces[facing]


def _one(place: Triple) -> Box:
    return Box.at(place, (1, 1, 1))


def _around(place: Triple) -> Iterator[Any]:
    """It and its 26 neighbours."""
    return itertools.product(*(range(at - 1, at + 2) for at in place))


def _facing(place: Triple, other: Triple) -> tuple[int, int]:
    """The axis and the side of a face of `place` that holds all that `other` needs of it."""
    return next(
        (axis, b - a) for axis, (a, b) in enumerate(zip(place, other, strict=True)) if a != b
    )


def _load(pickled_volume: bytes, ends: np.ndarray, held: Sequence[Patch]) -> Patch:
    """A box travels as an array, which Dask does not search for futures."""
    return read_patch(pickle.loads(pickled_volume), Box(*map(triple, ends)), held)


def _face(part: Patch, axis: int, side: int, thickness: int) -> Patch:
    start, stop = map(list, part.box)
    if side < 0:
        stop[axis] = min(start[axis] + thickness, stop[axis])
    else:
        start[axis] = max(stop[axis] - thickness, start[axis])
    box = Box(triple(start), triple(stop))
    return Patch(part.values[:, *box.slices(part.origin)].copy(), box.start)
