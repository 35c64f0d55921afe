"""Runs block functions over a volume: on threads, or on a `distributed` cluster."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.io.checksums import mismatches
from smapdask.runtime.blocks import BlockFunction, BlockJob, Done, Gatherer, Read, Write
from smapdask.runtime.checkpoint import Checkpoint
from smapdask.runtime.grid import Grid, windows
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.scratch import Scratch
from smapdask.runtime.window import Window, compute_alone

Item = TypeVar("Item")
Value = TypeVar("Value")

BLOCK_VOXELS = 256**3
SMALLEST_BLOCK_VOXELS = 64**3  # below this a task costs more than it computes
SHORTEST_EDGE = 16
WINDOW_OVERHEAD = 1.5  # rims, and the slices that neighbours wait for
MOST_WINDOW_BLOCKS = 512
MOST_TASK_BLOCKS = 64  # on a cluster: what a lost worker or a stopped run has to do again


@dataclass(frozen=True)
class Runner:
    """Cuts volumes into blocks that fit, and runs passes over them.

    Attributes:
        workers: Threads, here or in the whole cluster.
        edge: The user's longest block edge, or None.
        crew: The workers of a cluster, or None for threads.
        task_bytes: The most memory that one task may hold.
        window_bytes: And the most input that may wait for it.
        fewest_blocks: Small volumes are cut until they have this many; by default one a worker.
        holds_scan: Whether there is room to read the whole scan into memory.
    """

    workers: int = 1
    edge: int | None = None
    crew: Any = None
    scratch: Scratch = field(default_factory=Scratch)
    progress: Progress = field(default_factory=Progress)
    task_bytes: int = 1 << 30
    window_bytes: int = 1 << 30
    fewest_blocks: int = 0
    holds_scan: bool = False
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    def on_threads(self) -> "Runner":
        """For data that only this process can reach."""
        return replace(self, crew=None, workers=min(self.workers, worker_threads(None, None)))

    def grid(
        self, shape: Triple, thinnest: int = 1, voxel_bytes: float = 4, voxels: int = BLOCK_VOXELS
    ) -> Grid:
        """Blocks of up to `voxels`, with even edges, and at least `thinnest` thick where cut.

        A task holds `voxel_bytes` for each voxel of its block, and of a halo half that thick.
        """

        def fits(grid: Grid) -> bool:
            return grid.most_voxels(-(-thinnest // 2)) * voxel_bytes <= self.task_bytes

        if self.edge:
            edge = 2 * math.ceil(max(self.edge, thinnest, SHORTEST_EDGE) / 2)
            if fits(grid := Grid(shape, (edge, edge, edge), thinnest)):
                return grid
        while True:
            grid = Grid.of_cubes(shape, voxels, thinnest)
            is_shared = len(grid) >= (self.fewest_blocks or self.workers)
            if voxels <= 32**3 or (fits(grid) and (is_shared or voxels <= SMALLEST_BLOCK_VOXELS)):
                return grid
            voxels //= 2

    def map_blocks(
        self,
        description: str | None,
        function: BlockFunction,
        grid: Grid,
        reads: Sequence[Read],
        writes: Sequence[Write] = (),
        in_order: bool = False,
    ) -> Any:
        """Run `function` on every block, and return the sum of its summaries.

        A pass without a description shows no progress of its own. `in_order` runs one block at a
        time in this process, x fastest, for a source that can only be read from start to end.
        """
        job, checkpoint = BlockJob(function, grid, reads, writes), self.checkpoint
        progress = self.progress if description else Progress()
        with checkpoint.tally(grid) as tally:
            damaged, missing = np.zeros(job.group_counts, bool), np.ones(job.group_counts, bool)
            for index, files in tally.done.files.items():
                missing[index] = False
                damaged[index] = checkpoint.is_mending and any(mismatches(files))
            # Scratch chunks carry their checksums. Those of the result are with the checkpoint.
            are_scratch = (getattr(read.volume.array, "is_scratch", True) for read in reads)
            if missing.any() and not all(are_scratch):
                checkpoint.confirm()
            with progress.step(description or "", int((damaged | missing).sum())) as advance:

                def deliver(done: Done) -> None:
                    tally.add(done)
                    for _ in done.files:
                        advance()

                gather = Gatherer(job, deliver)
                for wanted in filter(np.any, (damaged, missing)):
                    if in_order or (len(grid) == 1 and not self.crew):
                        for index in _blocks(job, wanted, Box.whole(grid.counts)):
                            gather(index, job.run(index))
                    else:
                        compute = self._on_cluster if self.crew else self._on_threads
                        compute(self._tasks(job, wanted), gather)
        return tally.done.total

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
        """Small jobs that need no halo."""
        if self.crew:
            client, resources = self.crew.client, self.crew.resources
            return list(client.gather(client.map(function, items, pure=False, resources=resources)))
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(function, items))

    def _tasks(self, job: BlockJob, wanted: np.ndarray) -> Iterator[list[Window]]:
        """The `wanted` groups, each within one list of windows.

        One graph over a whole volume holds memory in proportion to it; a window does not.
        """
        grid = job.grid
        block_bytes = grid.most_voxels(0) * sum(
            read.volume.voxel_bytes / math.prod(read.factors) for read in job.reads
        )
        blocks = max(int(self.window_bytes / (WINDOW_OVERHEAD * block_bytes)), 1)
        if self.crew and not job.reads_dask:
            # Small windows share out the work evenly, but decode more of their neighbours.
            has_rim = any(read.halo for read in job.reads)
            even = math.ceil(len(grid) / self.workers / (1 if has_rim else 4))
            blocks = min(blocks, even, MOST_TASK_BLOCKS)
        else:
            blocks = min(blocks * self.workers, max(MOST_WINDOW_BLOCKS, 4 * self.workers))
        in_rows = any(read.volume.is_in_rows for read in job.reads)
        most_groups = max(blocks // math.prod(job.group), 1)
        for groups in windows(Box.whole(job.group_counts), most_groups, in_rows):
            boxes = windows(job.blocks_of(groups), blocks, in_rows)
            if task := [Window(job, box, at) for box in boxes if (at := _blocks(job, wanted, box))]:
                yield task

    def _on_threads(self, tasks: Iterator[list[Window]], gather: Gatherer) -> None:
        from dask.threaded import get

        # Leaving the pool waits for running tasks, so none writes after an error or Ctrl-C.
        with ThreadPoolExecutor(self.workers) as pool:
            for window in itertools.chain.from_iterable(tasks):
                get(*window.graph(gather), pool=pool)

    def _on_cluster(self, tasks: Iterator[list[Window]], gather: Gatherer) -> None:
        """A worker runs whole windows: their 25 tasks a block would swamp the scheduler."""
        from distributed import as_completed
        from distributed.protocol.pickle import dumps

        client, where = self.crew.client, {"resources": self.crew.resources}
        running, finished = set[Any](), as_completed(loop=client.loop)
        # Dask would pickle it three times for each task, which was half of the command's work.
        job = None if gather.job.reads_dask else dumps(gather.job)

        def submit(task: list[Window]) -> list[Any]:
            if job:
                parts = [(window.blocks, window.wanted) for window in task]
                return [client.submit(compute_alone, job, parts, pure=False, **where)]
            # A Dask array's own graph may hold data on the cluster.
            lists = (client.get(*window.graph(None), sync=False, **where) for window in task)
            return list(itertools.chain.from_iterable(lists))

        try:
            while True:
                room = 2 * self.crew.threads()  # asked anew each time, as workers join and leave
                while len(running) < room and (task := next(tasks, None)):
                    running.update(new := submit(task))
                    finished.update(new)
                if not running:
                    return
                running.difference_update(batch := finished.next_batch())
                for result in client.gather(batch):
                    gather.deliver(result) if job else gather(*result)
        finally:
            client.cancel(list(running))


def _blocks(job: BlockJob, wanted: np.ndarray, box: Box) -> list[Triple]:
    """Those of a `box` of blocks whose groups are `wanted`, x fastest."""
    blocks = np.argwhere(np.ones(box.shape, bool)) + box.start
    return list(map(triple, blocks[wanted[*(blocks // job.group).T]]))
