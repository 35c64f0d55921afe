"""How the default job scales with threads and with a cluster's workers, and what it reads.

python benchmarks/scaling.py [--blocks Z Y X] [COUNT ...]

Each worker has a core of its own, and the command shares those. Bytes are counted by Linux.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

from memory import make_scan
from timing import local_cluster, time_process

CORES = sorted(os.sched_getaffinity(0))


def bytes_read():
    """By this process, by its children that have ended, and by those that live."""
    family = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(each.io_counters().read_chars for each in family)


def measured(*command):
    before = bytes_read()
    return time_process(*command).seconds, bytes_read() - before


def segment(source, *options):
    output = source.with_name("out.ome.zarr")
    return sys.executable, "-m", "smapdask", "segment", source, output, "--overwrite", *options


def on_threads(source, small, count):
    return measured(*segment(source, "--workers", str(count)))


def on_cluster(source, small, count):
    with local_cluster(count) as cluster:
        address = "--scheduler", cluster.scheduler_address
        time_process(*segment(small, *address, "--chunks", "64"))  # the workers import and load
        return measured(*segment(source, *address))


def main(folder, blocks, counts):
    source, small = folder / "scan.zarr", folder / "small.zarr"
    voxels = make_scan(source, blocks, np.uint8).size
    make_scan(small, (1, 1, 1), np.uint8)
    time_process(*segment(small))  # fills the kernel cache
    stored = sum(file.stat().st_size for file in source.rglob("*") if file.is_file())
    print(f"| {voxels / 1e9:.1f} Gvoxel | Threads, s | Times read | Cluster, s | Times read |")
    print("|---" * 5 + "|")
    for count in counts:
        os.sched_setaffinity(0, CORES[:count])
        runs = (run(source, small, count) for run in (on_threads, on_cluster))
        cells = (f"{seconds:.1f} | {size / stored:.2f}" for seconds, size in runs)
        print(f"| {count} |", " | ".join(cells), "|", flush=True)
    labels = (folder / "out.ome.zarr").rglob("*")
    size = sum(file.stat().st_size for file in labels if file.is_file())
    print(f"\nThe result holds {size / voxels:.2f} bytes a voxel.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1, len(CORES)])
    parser.add_argument("--blocks", nargs=3, type=int, default=[8, 8, 8], help="of 256³ voxels")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), tuple(arguments.blocks), arguments.counts)
