"""`--memory` is a promise, and a run that cannot keep it does not start."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
import tifffile
import zarr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

from smapdask import InputError, open_volume, segment
from smapdask.cli.main import main
from smapdask.config.options import Options
from smapdask.config.read_options import ReadOptions
from smapdask.geometry import compact_shape
from smapdask.io.arrays import from_array
from smapdask.job.plan import LIBRARY_BYTES, make_plan
from smapdask.runtime import machine
from smapdask.scanner.scan import Scan

from helpers import easy_scan

# The command, and then its peak. A forked child's `getrusage` would include this process's.
MEASURED = """
import atexit, pathlib
from smapdask.cli.main import entry
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
entry()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("dtype", "shape", "options"),
    [
        ("u1", (384, 512, 512), ["--classes", "2", "--workers", "6", "--chunks", "512"]),
        ("f8", (128, 256, 384), ["--classes", "3", "--probabilities"]),
        ("u2", (1, 4096, 4096), []),
        ("u1", (2048, 1, 2048), ["--classes", "2"]),
        ("u1", (1, 1, 2_560_000), ["--classes", "2"]),
        ("u1", (128_000, 2, 1), ["--classes", "2"]),
    ],
)
def test_the_least_memory_that_is_accepted_is_enough(tmp_path, capsys, dtype, shape, options):
    tile, _ = easy_scan(tuple(map(min, shape, (64, 128, 128))), (60, 120, 180))
    image = np.tile(tile, np.floor_divide(shape, tile.shape)).astype(dtype)
    if dtype == "f8":
        image[::7, ::11, ::13] = np.nan
    scan = str(tmp_path / "scan.zarr")
    zarr.create_array(scan, data=image, chunks=compact_shape(shape, 128**3), compressors=None)
    job = ["segment", scan, str(tmp_path / "out.zarr"), *options, "--memory"]
    assert main([*job, "100MB"]) == 2
    assert os.listdir(tmp_path) == ["scan.zarr"]
    least = int(re.search(r"needs at least (\d+) MB", capsys.readouterr().err)[1]) + 1
    segment(tile.astype(dtype))  # so that the measured run does not compile
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *job, f"{least}MB"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert 0.5 * least < int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) * 1.024e-3 < least


@given(
    st.tuples(st.integers(1, 12000), st.integers(100, 12000), st.integers(100, 12000)),
    st.integers(1, 256),
    st.integers(1500, 10**6),
    st.integers(1, 16),
    st.sampled_from(["u1", "u2", "f4"]),
)
def test_a_plan_stays_within_its_memory(shape, threads, megabytes, classes, dtype):
    scan = Scan(from_array(np.broadcast_to(np.zeros((), dtype), shape), ReadOptions()))
    plan = make_plan(scan, Options(classes=classes, memory=f"{megabytes}MB"), threads)
    assert 1 <= plan.threads <= threads
    assert plan.memory_bytes <= megabytes * 10**6
    assert plan.threads * (plan.task_bytes + plan.window_bytes) <= megabytes * 10**6 - LIBRARY_BYTES


def test_slices_need_no_copy_where_the_given_memory_holds_them(tmp_path):
    for z in range(2):
        tifffile.imwrite(tmp_path / f"{z}.tif", shape=(30_000, 30_000), dtype="u1")
    scan = Scan(open_volume(tmp_path))
    tight, ample = (make_plan(scan, Options(classes=2, memory=cap), 1) for cap in ("2GB", "8GB"))
    assert (tight.holds_scan, ample.holds_scan) == (False, True)
    assert tight.scratch_bytes - ample.scratch_bytes >= 2 * 30_000**2


def test_inspect_predicts_and_a_full_disk_is_refused(tmp_path, capsys, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", shape=(8000,) * 3, chunks=(256,) * 3, dtype="u2")
    job = [str(tmp_path / "a.zarr"), "--memory", "2 GiB", "--classes", "2"]
    assert main(["inspect", *job, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert 1e9 < facts["memory_bytes"] <= 2**31
    assert facts["scratch_bytes"] == pytest.approx(8000**3 * 3 / 7, rel=0.01)
    usage = shutil.disk_usage(tmp_path)._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert main(["segment", job[0], str(tmp_path / "out.zarr"), *job[1:]]) == 2
    assert "219 GB of scratch space" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["a.zarr"]


@pytest.mark.parametrize(
    ("typed", "size"),
    [("2GB", 2e9), ("2 gb", 2e9), ("1.5G", 1.5e9), ("512MiB", 2**29), (4e9, 4e9), (2**30, 2**30)],
)
def test_sizes_as_they_are_typed(typed, size):
    assert Options(memory=typed).memory == size


@pytest.mark.parametrize("typed", ["2", 16, "0GB", "-1GB", "1,5GB", "lots", True, float("nan")])
def test_a_size_that_is_unclear(typed):
    with pytest.raises(InputError, match="such as 2GB"):
        Options(memory=typed)


@pytest.mark.parametrize(
    ("own", "file"),
    [
        ("0::/jobs/7/step", "jobs/7/memory.max"),
        ("4:cpu,memory:/x", "cpu,memory/memory.limit_in_bytes"),
    ],
)
def test_the_default_keeps_to_a_cgroup(tmp_path, monkeypatch, own, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("200000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(f"9:pids:/other\n{own}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert machine.allowed_memory() == 160_000_000


def test_the_default_keeps_to_a_slurm_job(tmp_path, monkeypatch, capsys):
    tifffile.imwrite(tmp_path / "a.tif", easy_scan()[0])
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "50")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert main(["segment", str(tmp_path / "a.tif"), str(tmp_path / "out.zarr")]) == 2
    assert "this machine allows 83.9 MB" in capsys.readouterr().err


def test_a_worker_returns_freed_memory_again_after_a_run(cluster):
    def kept_bytes():
        before = psutil.Process().memory_info().rss
        np.ones(300_000_000, np.uint8)
        return psutil.Process().memory_info().rss - before

    with Client(cluster) as client:
        segment(easy_scan()[0], 2, chunks=24, preset="paper")
        assert max(client.run(kept_bytes).values()) < 50e6
