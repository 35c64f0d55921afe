"""What a task costs the command, and how many files a large result is.

python benchmarks/command_load.py [WORKERS]

The workers are threads of a few other processes. Each task carries the function of a real
labelling pass, and gives back its summary, but computes nothing. A part that shares its faces is
eight tasks.
"""

import copy
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import smapdask
from smapdask.cluster.crew import enlisted
from smapdask.geometry import Level
from smapdask.io.label_arrays import create_two_levels
from smapdask.job.outputs import write_further_levels
from smapdask.runtime.blocks import Read, Write
from smapdask.runtime.checkpoint import Checkpoint
from smapdask.runtime.grid import Grid
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

import phantoms

SIDE, EDGE = 10, 4  # parts, and voxels in each
PER_PROCESS = 20  # more workers than this, linked to all the others, run out of file handles
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def real_pass():
    """The block function and the summary of a small scan's labelling."""
    seen, map_blocks = [], Runner.map_blocks

    def watched(runner, description, function, *rest):
        seen.append((description, function, map_blocks(runner, description, function, *rest)))
        return seen[-1][2]

    Runner.map_blocks, random, shape = watched, np.random.default_rng(0), (64, 64, 64)
    truth = phantoms.regions(random, shape, 2, 4)
    smapdask.segment(phantoms.as_uint8(70 + 100 * truth + 15 * phantoms.noise(random, shape)), 2)
    Runner.map_blocks = map_blocks
    return next(each[1:] for each in reversed(seen) if each[0] == "Labelling level 0")


def stand_in(function, summary, core, source):
    return [], copy.deepcopy(summary)


def part_load(runner, function, halo, idle):
    """Milliseconds of this process, which holds the scheduler too."""
    import zarr

    grid = Grid((SIDE * EDGE,) * 3, (EDGE,) * 3)
    source = Volume(zarr.zeros(grid.shape, chunks=grid.block, dtype="u1"), "zyx")
    begun, wall = time.process_time(), time.monotonic()
    runner.map_blocks(None, function, grid, [Read(source, halo)])
    return 1000 * (time.process_time() - begun - idle * (time.monotonic() - wall)) / len(grid)


@contextmanager
def workers_of(cluster, count):
    worker = {"cls": "distributed.Worker", "opts": {"nthreads": 1, "memory_limit": 0, **LOOPBACK}}
    line = [sys.executable, "-m", "distributed.cli.dask_spec", cluster.scheduler_address, "--spec"]
    with ExitStack() as stack:
        for names in batched(range(count), PER_PROCESS, strict=False):
            spec = json.dumps(dict.fromkeys(names, worker))
            process = subprocess.Popen([*line, spec], stderr=subprocess.DEVNULL)
            stack.callback(stack.enter_context(process).kill)
        yield


def task_load(count, folder):
    function = partial(stand_in, *real_pass())
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster) as client,
        workers_of(cluster, count),
    ):
        client.wait_for_workers(count)
        with enlisted(client, [], [folder], Progress()) as crew:
            begun = time.process_time()
            time.sleep(5)
            idle = (time.process_time() - begun) / 5
            # As if there were a worker for each block, so that a block is a part.
            runner = Runner(SIDE**3, crew=crew, checkpoint=Checkpoint(folder))
            alone, sharing = (part_load(runner, function, halo, idle) for halo in (0, 1))
    print(f"With {count} workers, a part costs the command and its scheduler {alone:.1f} ms,")
    print(f"or {sharing:.1f} ms if it shares its faces.")
    print(f"Each worker's heartbeat costs {1000 * idle / count:.2f} ms a second.")


def file_count(folder):
    level, block = Level((2048,) * 3, (1.0, 1.0, 1.0)), (256,) * 3
    labels, runner = create_two_levels(folder, level, "zyx", block), Runner()
    source = Volume(np.broadcast_to(np.uint8(1), level.shape), "zyx")
    grid = Grid(level.shape, block)
    runner.map_blocks(None, lambda _, x: ([x.values], None), grid, [Read(source)], [Write(labels)])
    write_further_levels(runner, labels, level, folder)
    print(f"8.6 Gvoxel of labels: {sum(path.is_file() for path in folder.rglob('*'))} files.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        task_load(int(sys.argv[1]) if sys.argv[1:] else 100, Path(temporary, "checkpoint"))
        file_count(Path(temporary, "labels"))
