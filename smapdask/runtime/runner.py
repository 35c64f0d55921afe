"""Runs block functions over a volume: on threads, or on a `distributed` cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from smapdask.geometry import Box, Triple, compact_shape
from smapdask.runtime.blocks import BlockFunction, BlockJob, Read, Write
from smapdask.runtime.cluster import worker_threads
from smapdask.runtime.grid import Grid, box_between
from smapdask.runtime.progress import Progress
from smapdask.runtime.scratch import Scratch

Item = TypeVar("Item")
Value = TypeVar("Value")

BLOCK_VOXELS = 256**3
SMALLEST_BLOCK_VOXELS = 64**3  # below this a task costs more than it computes
SHORTEST_EDGE = 16
THINNEST_BLOCK = 24
WINDOW_BYTES_A_WORKER = 256 << 20
MOST_WINDOW_BLOCKS = 512


@dataclass(frozen=True)
class Runner:
    """Attributes:
    workers: Threads, here or in the whole cluster.
    edge: The user's block edge, or None to choose one for each volume.
    client: The `distributed` client, or None for threads.
    task_bytes: The most memory that one task may hold.
    """

    workers: int = 1
    edge: int | None = None
    client: Any = None
    scratch: Scratch = field(default_factory=Scratch)
    progress: Progress = field(default_factory=Progress)
    task_bytes: int = 256 << 20

    def on_threads(self) -> "Runner":
        """For data that only this process can reach."""
        return replace(self, client=None, workers=min(self.workers, worker_threads(None, None)))

    def grid(self, shape: Triple, thinnest: int = 1, voxel_bytes: int = 1) -> Grid:
        """Blocks with even edges, each at least `thinnest` voxels thick where it is cut."""
        if self.edge:
            edge = 2 * math.ceil(max(self.edge, thinnest, SHORTEST_EDGE) / 2)
            return Grid(shape, (edge, edge, edge), thinnest)
        thinnest = max(thinnest, THINNEST_BLOCK)
        voxels = BLOCK_VOXELS // math.ceil(voxel_bytes / 4)
        while True:
            z, y, x = (
                max(edge, 32, 1 << (thinnest - 1).bit_length())
                for edge in compact_shape(shape, voxels)
            )
            grid = Grid(shape, (z, y, x), thinnest)
            if len(grid) >= self.workers or voxels <= SMALLEST_BLOCK_VOXELS:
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
        total = None
        progress = self.progress if description else Progress()
        with progress.step(description or "", len(grid)) as advance:
            job = BlockJob(function, reads, writes)
            cuts = [grid.cuts(axis) for axis in range(3)]
            ordered = (job.run(box_between(cuts, index)) for index in np.ndindex(grid.counts))
            for summary in ordered if in_order else self._summaries(job, grid, advance):
                total = summary if total is None else total + summary
        return total

    def map(self, function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
        """Small jobs that need no halo."""
        if self.client:
            return list(self.client.gather(self.client.map(function, items, pure=False)))
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(function, items))

    def _summaries(self, job: BlockJob, grid: Grid, advance: Callable[[], None]) -> Iterator[Any]:
        if len(grid) == 1 and not self.client:
            yield job.run(Box.whole(grid.shape))
            advance()
            return
        # One graph over a whole volume holds memory in proportion to it; a window does not.
        block_bytes = sum(
            read.volume.voxel_bytes * math.prod(grid.block) // math.prod(read.factors)
            for read in job.reads
        )
        blocks = min(self.workers * WINDOW_BYTES_A_WORKER // block_bytes, MOST_WINDOW_BLOCKS)
        for cuts in grid.windows(max(blocks, 2 * self.workers)):
            compute = self._compute_on_cluster if self.client else self._compute_on_threads
            yield from compute(*job.graph(cuts, grid.shape), advance)

    def _compute_on_threads(
        self, graph: Any, keys: list[Any], advance: Callable[[], None]
    ) -> list[Any]:
        from dask.threaded import get

        wanted = set(keys)

        def finished(key: Any, *_: Any) -> None:
            if key in wanted:
                advance()

        # Leaving the pool waits for running tasks, so none writes after an error or Ctrl-C.
        with ThreadPoolExecutor(self.workers) as pool:
            return list(get(graph, keys, pool=pool, callbacks=[(None, None, None, finished, None)]))

    def _compute_on_cluster(
        self, graph: Any, keys: list[Any], advance: Callable[[], None]
    ) -> list[Any]:
        from distributed import as_completed

        futures = self.client.get(graph.cull(set(keys)), keys, sync=False)
        try:
            for future in as_completed(futures, loop=self.client.loop):
                if future.status == "error":
                    future.result()
                advance()
            return list(self.client.gather(futures))
        finally:
            self.client.cancel(futures)
