"""One worker on one core against two on two, and what a run costs its driver and its storage.

python benchmarks/scaling.py
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from memory import make_scan
from timing import fastest, local_cluster, time_process

CORES = sorted(os.sched_getaffinity(0))


def on_threads(job, workers):
    os.sched_setaffinity(0, CORES[:workers])  # or Zarr's helper threads would use a spare core
    return time_process(*job, "--workers", str(workers))


def on_cluster(job, workers):
    os.sched_setaffinity(0, CORES[:workers])
    with local_cluster(workers) as cluster:
        timing = time_process(*job, "--scheduler", cluster.scheduler_address)
        print(f"{workers} worker(s) ran {cluster.scheduler.n_tasks} tasks; the driver: {timing}")
    return timing


def main(folder):
    source, output = folder / "scan.zarr", folder / "out.ome.zarr"
    voxels = make_scan(source, (8, 8, 8), np.uint8).size
    job = [sys.executable, "-m", "smapdask", "segment", source, output, "--classes", "2"]
    job.append("--overwrite")
    kinds = {"Threads": on_threads, "LocalCluster": on_cluster}
    timings = fastest([partial(run, job, n) for run in kinds.values() for n in (1, 2)], rounds=2)
    print(f"\n| {voxels / 1e9:.1f} Gvoxel | One worker | Two | Ratio |\n|---|---|---|---|")
    for name, one, two in zip(kinds, timings[::2], timings[1::2], strict=True):
        ratio = one.seconds / two.seconds
        print(f"| {name} | {one.seconds:.0f} s | {two.seconds:.0f} s | {ratio:.2f} |")
    stored = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
    print(f"\nThe result holds {stored / voxels:.2f} bytes a voxel.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
