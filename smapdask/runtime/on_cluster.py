"""Runs a pass on a `distributed` cluster, in parts that are each one worker's task.

A window's 25 tasks a block would swamp the scheduler, so a worker runs its part's windows alone.
Where a halo would cost whole stored chunks, each part is read by a task of its own, and its faces
go to its neighbours over the network.
"""

import itertools
import math
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from smapdask.geometry import Box, Triple, shrunk, triple
from smapdask.runtime.allocator import worker_reusing_memory
from smapdask.runtime.blocks import BlockJob, Done, Gatherer, Patch
from smapdask.runtime.grid import in_layers, windows
from smapdask.runtime.held import Held, read_patch, with_patches
from smapdask.runtime.window import windows_of

MOST_TASK_BLOCKS = 64  # what a lost worker or a stopped run has to do again
PARTS_A_THREAD = 4  # at least, so that the work is shared out evenly
MOST_WASTE = 1.2  # of the scan, beyond which parts share their faces
FEWEST_SHARING_BLOCKS = 8  # a part that shares costs the scheduler eight tasks
TASKS_A_THREAD = 3  # sent ahead, so that a part's faces have time to arrive


class ClusterPass:
    """`room` is how many blocks of input may wait for each of the `workers`."""

    def __init__(self, crew: Any, job: BlockJob, held: Held, workers: int, room: int) -> None:
        from distributed.protocol.pickle import dumps

        self.crew, self.job, self.held, self.workers, self.room = crew, job, held, workers, room
        # Dask would pickle these three times for each task, which was half of the command's work.
        self.sent = None if job.reads_dask else dumps(job)
        group, even = math.prod(job.group), math.ceil(len(job.grid) / (PARTS_A_THREAD * workers))
        if job.is_in_rows and job.grid.counts[2] <= room:  # a row that is cut is read twice
            row = job.group_counts[2] * group
            most = min(max(row, even), math.ceil(len(job.grid) / workers))
        else:
            most = min(room, even)
        self.part_groups = max(min(most, MOST_TASK_BLOCKS) // group, 1)
        part = next(windows(Box.whole(job.group_counts), self.part_groups, job.is_in_rows))
        edges = job.grid.box(job.blocks_of(part)).shape
        may_share = self.sent and not job.is_in_rows and room >= 2 * group
        self.shared = {
            index: dumps(read.volume)
            for index, read in enumerate(job.reads)
            if may_share and not read.volume.is_at_hand and read.waste(edges) > MOST_WASTE
        }

    def run(self, wanted: np.ndarray, gather: Gatherer) -> None:
        from distributed import as_completed

        client, tasks = self.crew.client, self._sharing if self.shared else self._apart
        running, finished, waiting = set[Any](), as_completed(loop=client.loop), tasks(wanted)
        try:
            while True:
                # Asked anew each time, as workers join and leave.
                room = (TASKS_A_THREAD if self.shared else 2) * self.crew.threads()
                while len(running) < room and (new := next(waiting, None)):
                    running.update(new)
                    finished.update(new)
                if not running:
                    return
                running.difference_update(batch := finished.next_batch())
                for result in client.gather(batch):
                    gather.deliver(result) if self.sent else gather(*result)
        finally:
            waiting.close()
            client.cancel(list(running))

    def submit(self, function: Any, *arguments: Any, priority: int = 0) -> Any:
        where = {"resources": self.crew.resources, "priority": priority}
        return self.crew.client.submit(function, *arguments, pure=False, **where)

    def _apart(self, wanted: np.ndarray) -> Any:
        job = self.job
        for part in windows(Box.whole(job.group_counts), self.part_groups, job.is_in_rows):
            if not wanted[part.slices()].any():
                continue
            if self.sent:
                yield [self._compute(part, wanted, {})]
                continue
            # A Dask array's own graph may hold data on the cluster.
            where = {"sync": False, "resources": self.crew.resources}
            graphs = (each.graph(None) for each in windows_of(job, wanted, part, self.room, 1))
            yield [future for graph in graphs for future in self.crew.client.get(*graph, **where)]

    def _sharing(self, wanted: np.ndarray) -> Any:
        """In columns as wide as the cluster's memory allows. Only their rims are read twice."""
        job, span = self.job, np.ones(3, int)
        most = min(
            FEWEST_SHARING_BLOCKS, self.room // 4, len(job.grid) // (PARTS_A_THREAD * self.workers)
        )
        while 2 * math.prod(span * job.group) <= most:
            span[2 - (span * job.group)[::-1].argmin()] *= 2
        parts = Box.whole(shrunk(job.group_counts, triple(span)))
        room = self.workers * (self.room // math.prod(span * job.group) - TASKS_A_THREAD)
        for column in windows(parts, math.prod(parts.shape), widest=max(room, 6)):
            exchange = _Exchange(self, column, triple(span), wanted)
            for place in exchange.order:
                yield [self._compute(exchange.groups(place), wanted, exchange.patches(place))]

    def _compute(self, part: Box, wanted: np.ndarray, given: dict[int, list[Any]]) -> Any:
        core = self.job.grid.box(self.job.blocks_of(part))
        patches = [
            given.get(index) or self.held.meeting(read.volume, read.box_for(core))
            for index, read in enumerate(self.job.reads)
        ]
        arguments = np.array(part), wanted[part.slices()].copy(), self.room, patches
        return self.submit(_compute_alone, self.sent, *arguments)


class _Exchange:
    """The parts of a `column`, each of a `span` of groups. Each is let go after its last use."""

    def __init__(self, owner: ClusterPass, column: Box, span: Triple, wanted: np.ndarray) -> None:
        self.owner, self.span, self.column = owner, span, column
        places = map(triple, np.argwhere(np.ones(column.shape, bool)) + column.start)
        self.order = in_layers(
            (at for at in places if wanted[self.groups(at).slices()].any()), column
        )
        self.waiting, self.loaded = set(self.order), set[Triple]()
        # The futures that each part will be given, for each shared read.
        self.due = defaultdict[Triple, dict[int, list[Any]]](lambda: defaultdict(list))

    def groups(self, place: Triple) -> Box:
        return self._groups(Box.at(place, (1, 1, 1)))

    def patches(self, place: Triple) -> dict[int, list[Any]]:
        """For each shared read: the part, and what it needs of its neighbours."""
        for near in _around(place):
            if near not in self.loaded:
                self.loaded.add(near)
                for index in self.owner.shared:
                    self._load(index, near)
        self.waiting.remove(place)
        return self.due.pop(place)

    def _groups(self, parts: Box) -> Box:
        start, stop = np.multiply(parts, self.span)
        return Box(triple(start), triple(stop)).grown(0, self.owner.job.group_counts)

    def _load(self, index: int, place: Triple) -> None:
        """Of a part beside the column, only the rim is kept."""
        owner, job, read = self.owner, self.owner.job, self.owner.job.reads[index]
        if min(self.groups(place).shape) <= 0:
            return
        part, column = (
            job.grid.box(job.blocks_of(each))
            for each in (self.groups(place), self._groups(self.column))
        )
        box = part.shrunk(read.factors).shared_with(read.box_for(column))
        if not box:
            return
        held, faces = owner.held.meeting(read.volume, box), dict[tuple[int, int], Any]()
        own = owner.submit(_load, owner.shared[index], np.array(box), held, priority=1)
        is_inside = self.column.shared_with(Box.at(place, (1, 1, 1)))
        for near in filter(self.waiting.__contains__, _around(place)):
            if near == place or not is_inside:
                self.due[near][index].insert(0, own)
                continue
            if (facing := _facing(place, near)) not in faces:
                faces[facing] = owner.submit(_face, own, *facing, read.halo, priority=2)
            self.due[near][index].append(faces[facing])


def _around(place: Triple) -> Iterator[Any]:
    """It and its 26 neighbours."""
    return itertools.product(*(range(at - 1, at + 2) for at in place))


def _facing(place: Triple, other: Triple) -> tuple[int, int]:
    """The axis and the side of a face of `place` that holds all that `other` needs of it."""
    return next(
        (axis, b - a) for axis, (a, b) in enumerate(zip(place, other, strict=True)) if a != b
    )


def _box(ends: np.ndarray) -> Box:
    """Boxes travel as arrays, which Dask does not search for futures."""
    return Box(*map(triple, ends))


def _load(pickled_volume: bytes, ends: np.ndarray, held: Sequence[Patch]) -> Patch:
    return read_patch(pickle.loads(pickled_volume), _box(ends), held)


def _face(part: Patch, axis: int, side: int, thickness: int) -> Patch:
    start, stop = map(list, part.box)
    if side < 0:
        stop[axis] = min(start[axis] + thickness, stop[axis])
    else:
        start[axis] = max(stop[axis] - thickness, start[axis])
    box = Box(triple(start), triple(stop))
    return Patch(part.values[:, *box.slices(part.origin)].copy(), box.start)


def _compute_alone(
    pickled_job: bytes, ends: np.ndarray, own: np.ndarray, room: int, patches: list[list[Patch]]
) -> Done:
    """On this thread. `own` tells which groups of the part are wanted."""
    from dask.local import get_sync

    job, part = with_patches(pickle.loads(pickled_job), patches), _box(ends)
    gather, wanted = Gatherer(job, (done := Done()).add), np.zeros(job.group_counts, bool)
    wanted[part.slices()] = own
    with worker_reusing_memory():
        for window in windows_of(job, wanted, part, room, 1):
            window.compute(get_sync, gather)
    return done
