"""One worker against two, and what a voxel costs in time, tasks and storage.

python benchmarks/scaling.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from distributed import Client

from memory import make_scan
from timing import local_cluster, time_call, time_process


def stored_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def seconds_a_task(client):
    return time_call(lambda: [client.submit(abs, n).result() for n in range(200)]).seconds / 200


def main(folder):
    source, output = folder / "scan.zarr", folder / "out.ome.zarr"
    voxels = make_scan(source, (8, 8, 8), np.uint8).size
    job = [sys.executable, "-m", "smapdask", "segment", source, output, "--classes", "2"]
    job.append("--overwrite")
    on_threads = [time_process(*job, "--workers", str(count)).seconds for count in (1, 2)]
    on_cluster = []
    for count in (1, 2):
        with local_cluster(count) as cluster:
            timing = time_process(*job, "--scheduler", cluster.scheduler_address)
            on_cluster.append(timing.seconds)
            tasks = cluster.scheduler.n_tasks
            with Client(cluster) as client:
                empty = seconds_a_task(client)
    print(f"| {voxels / 1e9:.1f} Gvoxel | One worker | Two | Ratio |\n|---|---|---|---|")
    for name, (one, two) in {"Threads": on_threads, "LocalCluster": on_cluster}.items():
        print(f"| {name} | {one:.0f} s | {two:.0f} s | {one / two:.2f} |")
    print(f"\nTwo workers ran {tasks} tasks, and an empty one takes {1e3 * empty:.1f} ms.")
    print(f"Their driver took {timing.cpu_seconds:.1f} CPU-seconds and {timing.peak_mb:.0f} MB.")
    print(f"The result holds {stored_bytes(output) / voxels:.3f} bytes a voxel.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
