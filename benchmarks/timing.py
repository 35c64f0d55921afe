"""Clocks and test scans for the benchmarks."""

import os
import subprocess
import time
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import zarr

import phantoms


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float = 0.0


def time_call(function):
    started, cpu = time.perf_counter(), time.process_time()
    function()
    return Timing(time.perf_counter() - started, time.process_time() - cpu)


def time_process(*command):
    """From start to exit. GNU time reports the peak, as a forked child would inherit ours."""
    started = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%U %S %M", *map(os.fspath, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    user, system, peak_kb = map(float, done.stderr.splitlines()[-1].split())
    return Timing(time.perf_counter() - started, user + system, peak_kb * 1.024e-3)


def fastest(jobs, rounds=3):
    """The best of `rounds` for each job, taken in turns so that all meet the same machine."""
    timings = [[job() for job in jobs] for _ in range(rounds)]
    return [min(column) for column in zip(*timings, strict=True)]


@contextmanager
def local_cluster(workers):
    """Of one thread each. The allocator settings that it makes for them stay out of our runs."""
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "4GB"}
    with patch.dict(os.environ):
        cluster = LocalCluster(n_workers=workers, threads_per_worker=1, **local)
    with cluster:
        yield cluster


def large_scan(name, shape, seed=7):
    """A phantom mirrored out to `shape`, since making a large one takes minutes."""
    image, _ = phantoms.make(name, [min(size, 171) for size in shape], seed)
    margins = [(0, size - made) for size, made in zip(shape, image.shape, strict=True)]
    return np.pad(image, margins, "symmetric")


def save_zarr(image, path, edge=256):
    zarr.create_array(
        path, data=image, chunks=(*image.shape[:-3], edge, edge, edge), overwrite=True
    )
    return path
