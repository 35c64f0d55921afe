"""Fits a run into its memory: how many threads, how large their blocks and their windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from smapdask.config.options import Options
from smapdask.errors import InputError, size_text
from smapdask.job.ingest import copied_bytes, least_task_bytes
from smapdask.runtime import footprint
from smapdask.runtime.grid import Grid
from smapdask.runtime.machine import allowed_memory
from smapdask.runtime.runner import BLOCK_VOXELS, WINDOW_OVERHEAD
from smapdask.scanner.scan import Scan
from smapdask.volume import Volume

LIBRARY_BYTES = 280_000_000  # Python with NumPy, numba, Dask and Zarr, and the summaries
CLIENT_BYTES = 60_000_000
SLICE_BYTES = 100  # for each number in a slice's row of profiles.csv, as Python holds it
USUAL_CLASSES = 6  # when they are still to be counted
HALO = 14
LEAST_BLOCK_VOXELS = 64**3
GOOD_BLOCK_VOXELS = 128**3  # smaller blocks spend more on their halos than a thread gains
ROOMY = 2  # what corrections, which are not known yet, may add to a task
TASK_SHARE = 0.7  # of a thread's memory; input waits in the rest
WINDOW_BLOCKS = 32  # a thread; more would hardly save any reading
WORKER_SHARE = 0.4  # Dask's workers hold libraries too, and pause well before their limit
WORKER_HELD_SHARE = 0.15  # beside that, for what the fit has decoded
COPYING_BYTES = 256 << 20  # lets slices be copied into chunks that are cubes
HELD_BYTES = 3 << 28  # a thread: about what its windows of 8-bit input may take


@dataclass(frozen=True)
class Plan:
    """How a run spends its memory and scratch disk.

    Attributes:
        threads: In this process, or in the cluster.
        task_bytes: What each may hold, beside `window_bytes` of waiting input.
        holds_scan: Whether the scan is small enough to be read once, into memory.
        held_bytes: How much of a larger one may stay in memory once the fit has read it.
        memory_bytes: The most that this process will hold.
        spare_bytes: What it may hold beyond that.
        scratch_bytes: The most that temporary arrays will take.
    """

    threads: int
    task_bytes: int
    window_bytes: int
    holds_scan: bool
    held_bytes: int
    memory_bytes: int
    spare_bytes: int
    scratch_bytes: int


@dataclass(frozen=True)
class Needs:
    """What a job holds.

    Attributes:
        voxel_bytes: In a task, for each voxel of a block with its `halo`.
        roomy: What may yet multiply that.
        own_bytes: In this process, between the passes.
        scratch_bytes: On disk, beside any copy of the `inputs`.
    """

    inputs: Sequence[Volume]
    voxel_bytes: float
    halo: int
    roomy: float
    own_bytes: int
    scratch_bytes: int


def make_plan(
    scan: Scan,
    options: Options,
    threads: int,
    worker_bytes: int | None = None,
    task_bytes: int | None = None,
) -> Plan:
    """For segmenting."""
    classes = options.classes or USUAL_CLASSES
    work = footprint.labelling_bytes(scan, classes, options.probabilities)
    if options.method == "rjmcmc":
        work += footprint.chain_bytes(scan.image.channels, classes)
    profiles = scan.image.shape[0] * (classes + 3) * SLICE_BYTES
    own = footprint.calibration_total(scan, classes) + profiles
    scratch = _pyramid_bytes(scan, classes, options.method)
    needs = Needs([read.volume for read in scan.reads()], work, HALO, ROOMY, own, scratch)
    return plan_for(needs, options, threads, worker_bytes, task_bytes)


def plan_for(
    needs: Needs, options: Options, threads: int, worker_bytes: int | None, task_bytes: int | None
) -> Plan:
    """`worker_bytes` is a cluster's memory a thread. A resumed run gives its `task_bytes`."""
    allowed, work = int(options.memory or allowed_memory()), needs.voxel_bytes
    shape, waiting = needs.inputs[0].shape, sum(volume.voxel_bytes for volume in needs.inputs)
    reading = max(map(least_task_bytes, needs.inputs))

    def need(voxels: int, factor: float = 1) -> int:
        block = Grid.of_cubes(shape, voxels, 2 * needs.halo).most_voxels(needs.halo)
        return max(math.ceil(block * work * factor), reading)

    fixed = LIBRARY_BYTES + CLIENT_BYTES * bool(worker_bytes)
    least_share = int((task_bytes or need(LEAST_BLOCK_VOXELS, needs.roomy)) / TASK_SHARE)
    _require(fixed + max(needs.own_bytes, 0 if worker_bytes else least_share), allowed, options)
    if worker_bytes and WORKER_SHARE * worker_bytes < least_share:
        raise InputError(
            f"this run needs at least {size_text(least_share / WORKER_SHARE)} for each thread "
            f"of a worker, and the cluster has {size_text(worker_bytes)}"
        )
    if not worker_bytes:
        good_share = max(need(GOOD_BLOCK_VOXELS) / TASK_SHARE, least_share)
        threads = max(min(threads, int((allowed - fixed) / good_share)), 1)
    share = WORKER_SHARE * worker_bytes if worker_bytes else (allowed - fixed) / threads
    wanted = max(need(max(BLOCK_VOXELS, (options.chunks or 0) ** 3), needs.roomy), COPYING_BYTES)
    task = task_bytes or min(int(TASK_SHARE * share), wanted)
    window = int(min(share - task, WINDOW_OVERHEAD * WINDOW_BLOCKS * BLOCK_VOXELS * waiting))

    size = math.prod(shape) * waiting
    passes = min(threads * (task + window), math.prod(shape) * 2 * work + size + threads * reading)
    memory = fixed + max(needs.own_bytes, 0 if worker_bytes else int(passes))
    copies = sum(copied_bytes(volume, bool(worker_bytes), window) for volume in needs.inputs)
    # Memory that the user has granted may spare a copy. The default is not filled for that.
    most_held = allowed if options.memory and copies else threads * HELD_BYTES
    holds_scan = not worker_bytes and size <= min(most_held, allowed - memory)
    held = size if holds_scan else min(threads * HELD_BYTES, size)
    held = min(
        held, int(threads * WORKER_HELD_SHARE * worker_bytes) if worker_bytes else allowed - memory
    )
    memory += held * (not worker_bytes)
    scratch = needs.scratch_bytes + copies * (not holds_scan)
    return Plan(threads, task, window, holds_scan, held, memory, allowed - memory, scratch)


def check_classes(scan: Scan, options: Options, classes: int) -> None:
    """For when the sample turns out to hold more classes than the plan allowed for."""
    if classes > USUAL_CLASSES and not options.classes:
        needed = LIBRARY_BYTES + footprint.calibration_total(scan, classes)
        _require(needed, int(options.memory or allowed_memory()), options)


def _require(needed: int, allowed: int, options: Options) -> None:
    if allowed < needed:
        source = "--memory is" if options.memory else "this machine allows"
        raise InputError(
            f"this run needs at least {size_text(needed)} of memory, "
            f"and {source} {size_text(allowed)}"
        )


def _pyramid_bytes(scan: Scan, classes: int, method: str) -> int:
    """Costs and labels above the finest level, and the sampler's codes, labels and tallies."""
    finest, *coarser = (math.prod(level.shape) for level in scan.image.level.pyramid(4))
    sampling = 2 * scan.image.channels + 3 + 2 * classes if method == "rjmcmc" else 0
    return sum(coarser) * (classes + 1) + finest * sampling
