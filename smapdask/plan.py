"""Fits a run into its memory: how many threads, how large their blocks and their windows."""

import math
from dataclasses import dataclass

from smapdask.errors import InputError, size_text
from smapdask.options import Options
from smapdask.runtime.grid import Grid
from smapdask.runtime.machine import allowed_memory
from smapdask.runtime.runner import BLOCK_VOXELS, WINDOW_OVERHEAD
from smapdask.stages import footprint
from smapdask.stages.scan import Scan

LIBRARY_BYTES = 330_000_000  # Python with NumPy, numba, Dask and Zarr, and the summaries
CLIENT_BYTES = 60_000_000
LEAST_BLOCK_VOXELS = 64**3
GOOD_BLOCK_VOXELS = 128**3  # smaller blocks spend more on their halos than a thread gains
TASK_SHARE = 0.7  # of a thread's memory; input waits in the rest
WINDOW_BLOCKS = 32  # a thread; more would hardly save any reading
WORKER_SHARE = 0.4  # Dask's workers pause well before their limit


@dataclass(frozen=True)
class Plan:
    """Attributes:
    threads: In this process, or in the cluster.
    task_bytes: What each may hold, beside `window_bytes` of waiting input.
    memory_bytes: The most that this process will hold.
    spare_bytes: What it may hold beyond that.
    scratch_bytes: The most that temporary arrays will take.
    """

    threads: int
    task_bytes: int
    window_bytes: int
    memory_bytes: int
    spare_bytes: int
    scratch_bytes: int


def make_plan(
    scan: Scan,
    options: Options,
    threads: int,
    worker_bytes: int | None = None,
    task_bytes: int | None = None,
) -> Plan:
    """`worker_bytes` is a cluster's memory a thread. A resumed run gives its `task_bytes`."""
    allowed, work = int(options.memory or allowed_memory()), footprint.of(scan, options)
    fixed = LIBRARY_BYTES + CLIENT_BYTES * bool(worker_bytes)

    def need(voxels: int) -> int:
        grid = Grid.of_cubes(scan.image.shape, voxels, 2 * footprint.HALO)
        return max(math.ceil(grid.most_voxels(footprint.HALO) * work.task), work.read)

    least_task = task_bytes or need(LEAST_BLOCK_VOXELS)
    least_share = math.ceil(least_task / TASK_SHARE)
    least = fixed + max(work.calibration, 0 if worker_bytes else least_share)
    if allowed < least:
        source = "--memory is" if options.memory else "this machine allows"
        raise InputError(
            f"this run needs at least {size_text(least)} of memory, "
            f"and {source} {size_text(allowed)}"
        )
    if worker_bytes:
        share = WORKER_SHARE * worker_bytes
        if share < least_share:
            raise InputError(
                f"this run needs at least {size_text(least_share / WORKER_SHARE)} for each thread "
                f"of a worker, and the cluster has {size_text(worker_bytes)}"
            )
    else:
        good_share = max(need(GOOD_BLOCK_VOXELS) / TASK_SHARE, least_share)
        threads = max(min(threads, int((allowed - fixed) / good_share)), 1)
        share = (allowed - fixed) / threads
    wanted = need(max(BLOCK_VOXELS, (options.chunks or 0) ** 3))
    task = task_bytes or min(int(TASK_SHARE * share), max(wanted, footprint.COPY_BYTES))
    voxels = math.prod(scan.image.shape)
    window = min(share - task, WINDOW_OVERHEAD * WINDOW_BLOCKS * BLOCK_VOXELS * work.waiting)
    passes = min(threads * (task + window), voxels * (2 * work.task + work.waiting) + work.read)
    memory = fixed + max(work.calibration, 0 if worker_bytes else int(passes))
    scratch = footprint.scratch_bytes(scan, options, bool(worker_bytes))
    return Plan(threads, task, int(window), memory, allowed - memory, scratch)
