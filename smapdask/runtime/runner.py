"""Runs block functions over a volume: on threads, or on a `distributed` cluster."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Semaphore
from typing import Any

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.io.checksums import mismatches
from smapdask.runtime.blocks import BlockFunction, BlockJob, Done, Gatherer, Patch, Read, Write
from smapdask.runtime.checkpoint import Checkpoint
from smapdask.runtime.grid import Grid
from smapdask.runtime.held import Held, read_patch, with_patches
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.on_cluster import ClusterPass
from smapdask.runtime.progress import Progress
from smapdask.runtime.scratch import Scratch
from smapdask.runtime.window import windows_of
from smapdask.volume import Volume

BLOCK_VOXELS = 256**3
SMALLEST_BLOCK_VOXELS = 64**3  # below this a task costs more than it computes
SHORTEST_EDGE = 16
WINDOW_OVERHEAD = 1.5  # rims, and the slices that neighbours wait for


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
        held: What `look` has decoded and kept.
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
    held: Held = field(default_factory=Held)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    def on_threads(self) -> Runner:
        """For data that only this process can reach."""
        workers = min(self.workers, worker_threads(None, None))
        return replace(self, crew=None, workers=workers, held=Held() if self.crew else self.held)

    def with_nothing_held(self) -> Runner:
        """For one of several scans. What it holds is freed with it."""
        return replace(self, held=Held(self.held.room))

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
        if not self.crew:
            job = with_patches(job, (self.held.meeting(each, each.whole) for each, *_ in reads))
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
                room = max(int(self.window_bytes / (WINDOW_OVERHEAD * job.block_bytes)), 1)
                for wanted in filter(np.any, (damaged, missing)):
                    if in_order or (len(grid) == 1 and not self.crew):
                        for index in job.wanted_blocks(wanted, Box.whole(grid.counts)):
                            gather(index, job.run(index))
                    elif self.crew:
                        ClusterPass(self.crew, job, self.held, self.workers, room).run(
                            wanted, gather
                        )
                    else:
                        self._on_threads(job, wanted, room * self.workers, gather)
        return tally.done.total

    def map[Item, Value](
        self, function: Callable[[Item], Value], items: Sequence[Item]
    ) -> list[Value]:
        """Small jobs that need no halo."""
        if self.crew:
            client, resources = self.crew.client, self.crew.resources
            return list(client.gather(client.map(function, items, pure=False, resources=resources)))
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(function, items))

    def look[Value](
        self,
        function: Callable[..., Value],
        volumes: Sequence[Volume],
        items: Sequence[tuple[Box, Any]],
    ) -> list[Value]:
        """For each box and item, `function` of the item and a patch of that box of each volume."""
        for volume in volumes:
            self.hold(volume, [box for box, _ in items])
        jobs = [
            (box, item, [self.held.meeting(volume, box) for volume in volumes])
            for box, item in items
        ]
        return self.map(partial(_looked, function, volumes), jobs)

    def hold(self, volume: Volume, boxes: Sequence[Box]) -> None:
        """Read what they need and keep it, as far as there is room."""

        def read_all(places: list[Box]) -> Sequence[Any]:
            read = partial(read_patch, volume)
            if self.crew:  # futures, so the patches stay on the workers
                return self.crew.client.map(read, places, pure=False, resources=self.crew.resources)
            return self.map(read, places)

        self.held.add(volume, boxes, read_all)

    def _on_threads(self, job: BlockJob, wanted: np.ndarray, room: int, gather: Gatherer) -> None:
        from dask.threaded import get

        # Reading plain rows is mostly waiting for the disk, so spare threads keep the cores busy.
        spare = job.is_in_rows * math.ceil(self.workers / 4)
        if spare:
            job = replace(job, function=partial(_within, Semaphore(self.workers), job.function))
        # Leaving the pool waits for running tasks, so none writes after an error or Ctrl-C.
        with ThreadPoolExecutor(self.workers + spare) as pool:
            for window in windows_of(job, wanted, Box.whole(job.group_counts), room, self.workers):
                window.compute(partial(get, pool=pool), gather)


def _within(slots: Semaphore, function: BlockFunction, *arguments: Any) -> Any:
    with slots:
        return function(*arguments)


def _looked[Value](
    function: Callable[..., Value],
    volumes: Sequence[Volume],
    job: tuple[Box, Any, list[list[Patch]]],
) -> Value:
    box, item, held = job
    return function(
        item, *(read_patch(each, box, own) for each, own in zip(volumes, held, strict=True))
    )
