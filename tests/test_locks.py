"""Runs exclude each other, also on a file system without `flock`."""

import errno
import fcntl
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from smapdask.cli.main import main
from smapdask.io import locks

from helpers import easy_scan

JOB = ["segment", "scans/a.npy", "out.zarr", "--classes", "2", "--preset", "paper"]
PIPELINE = """
inputs: scans/*.npy
output: results/{name}.ome.zarr
settle: 0
segment: {classes: 2, preset: paper}
"""


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, 524, "Windows"])
def without_flock(request, monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(request.param, "no locks here")

    monkeypatch.setattr(fcntl, "flock", refuse)
    if request.param == "Windows":
        monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setattr(locks, "BEAT_SECONDS", 0.05)
    monkeypatch.chdir(tmp_path)
    os.mkdir("scans")
    np.save("scans/a.npy", easy_scan((8, 24, 24))[0])


def test_a_live_run_holds_its_output_and_a_dead_ones_lock_lapses(
    without_flock, capsys, monkeypatch
):
    os.mkdir("out.zarr.partial")
    with monkeypatch.context() as patch, locks.locked(Path("out.zarr.partial")):
        patch.setattr(locks, "MISSED_BEATS", 1000)  # however busy this machine is
        assert main(JOB) == 2
    assert "another run" in capsys.readouterr().err
    os.makedirs(leases := Path("out.zarr.partial", locks.LEASES))
    (leases / "dead").write_text("its last beat")
    assert main(JOB) == main(["verify", "out.zarr"]) == 0
    assert sorted(os.listdir()) == ["out.zarr", "scans"]


def test_a_pipeline_does_its_work(without_flock):
    Path("pipeline.yaml").write_text(PIPELINE)
    assert main(["run", "pipeline.yaml"]) == main(["verify", "results/a.ome.zarr"]) == 0


def test_a_run_that_stalled_learns_that_it_lost_its_output(without_flock, monkeypatch):
    monkeypatch.setattr(locks, "BEAT_SECONDS", 1000)
    with locks.locked(Path()) as confirm:
        monkeypatch.setattr(locks, "BEAT_SECONDS", 0.01)
        with locks.locked(Path()), pytest.raises(locks.Taken, match="stalled"):
            confirm()
