"""Runs a pass on a `distributed` cluster, in parts that are each one worker's task.

A window's 50 tasks a block would swamp the scheduler, so a worker runs its part's windows alone.
"""

import math
import pickle
from collections.abc import Generator
from typing import Any

import numpy as np

from smapdask.geometry import Box, shrunk, triple
from smapdask.runtime.allocator import worker_reusing_memory
from smapdask.runtime.blocks import BlockJob, Done, Gatherer, Patch
from smapdask.runtime.exchange import Exchange, Given
from smapdask.runtime.grid import windows
from smapdask.runtime.held import Held, with_patches
from smapdask.runtime.window import windows_of

MOST_TASK_BLOCKS = 64  # what a lost worker or a stopped run has to do again
PARTS_A_THREAD = 4  # at least, so that the work is shared out evenly
MOST_WASTE = 1.2  # of the scan, beyond which parts share their faces
FEWEST_SHARING_BLOCKS = 8  # a part that shares costs the scheduler eight tasks
NARROWEST_COLUMN = 6  # parts held: two by two, and a row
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
                # Asked anew, as workers join and leave. Parts that are read ahead need memory now.
                room = (
                    TASKS_A_THREAD * self.crew.present() if self.shared else 2 * self.crew.threads()
                )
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

    def _submit(self, function: Any, *arguments: Any, priority: int = 0) -> Any:
        where = {"resources": self.crew.resources, "priority": priority}
        return self.crew.client.submit(function, *arguments, pure=False, **where)

    def _apart(self, wanted: np.ndarray) -> Generator[list[Any]]:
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

    def _sharing(self, wanted: np.ndarray) -> Generator[list[Any]]:
        """In columns as wide as the cluster's memory allows. Only their rims are read twice."""
        job, span = self.job, np.ones(3, int)
        most = min(
            FEWEST_SHARING_BLOCKS, self.room // 4, len(job.grid) // (PARTS_A_THREAD * self.workers)
        )
        while 2 * math.prod(span * job.group) <= most:
            span[2 - (span * job.group)[::-1].argmin()] *= 2
        parts = Box.whole(shrunk(job.group_counts, triple(span)))
        room = self.crew.present() * (self.room // math.prod(span * job.group) - TASKS_A_THREAD)
        exchange = Exchange(job, triple(span), self.shared, self.held, self._submit)
        for column in windows(parts, math.prod(parts.shape), widest=max(room, NARROWEST_COLUMN)):
            for part, given in exchange.parts(column, wanted):
                yield [self._compute(part, wanted, given)]

    def _compute(self, part: Box, wanted: np.ndarray, given: Given) -> Any:
        core = self.job.grid.box(self.job.blocks_of(part))
        patches = [
            given.get(index) or self.held.meeting(read.volume, read.box_for(core))
            for index, read in enumerate(self.job.reads)
        ]
        arguments = np.array(part), wanted[part.slices()].copy(), self.room, patches
        return self._submit(_compute_alone, self.sent, *arguments)


def _compute_alone(
    pickled_job: bytes, ends: np.ndarray, own: np.ndarray, room: int, patches: list[list[Patch]]
) -> Done:
    """On this thread. `own` tells which groups of the part are wanted."""
    from dask.local import get_sync

    job, part = with_patches(pickle.loads(pickled_job), patches), Box(*map(triple, ends))
    gather, wanted = Gatherer(job, (done := Done()).add), np.zeros(job.group_counts, bool)
    wanted[part.slices()] = own
    with worker_reusing_memory():
        for window in windows_of(job, wanted, part, room, 1):
            window.compute(get_sync, gather)
    return done
