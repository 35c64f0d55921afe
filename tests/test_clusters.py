import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster

from smapdask import InputError
from smapdask.cli.main import main
from smapdask.cluster.connection import connect
from smapdask.cluster.crew import enlisted
from smapdask.job.steps import Job
from smapdask.runtime.progress import Progress

from helpers import easy_scan, labels_of


class Notes(Progress):
    def __init__(self):
        self.said = []

    def note(self, message):
        self.said.append(message)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def threads_cluster(**options):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    return LocalCluster(processes=False, **addresses, **options)


@contextmanager
def worker_process(address, folder, **environment):
    line = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
    line += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--nthreads", "1"]
    with subprocess.Popen(line, cwd=folder, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.kill()


def shadow_package(folder, source):
    """A worker that starts in `folder` imports this in place of smapdask."""
    (folder / "smapdask").mkdir(parents=True)
    (folder / "smapdask/__init__.py").write_text(source)
    return folder


@contextmanager
def crew_of(cluster, inputs=(), folders=(), progress=None):
    with (
        connect(cluster.scheduler_address, None, Progress()) as client,
        enlisted(client, inputs, folders, progress or Progress()) as crew,
    ):
        yield crew


def test_fit_workers_pass_and_nothing_is_left(tmp_path):
    (tmp_path / "scan").write_text("voxels")
    with threads_cluster(n_workers=2, threads_per_worker=2, memory_limit="8GB") as cluster:
        with crew_of(cluster, [tmp_path / "scan"] * 5000, [tmp_path / "work"]) as crew:
            assert (crew.threads(), crew.thread_bytes) == (4, 4 * 10**9)
        assert not list((tmp_path / "work").iterdir())


def test_an_adaptive_cluster_gets_its_first_worker_and_no_limit_means_the_hosts():
    with threads_cluster(n_workers=0, threads_per_worker=2, memory_limit=0) as cluster:
        cluster.adapt(maximum=1, interval="50ms", wait_count=1000)
        with crew_of(cluster, progress=(notes := Notes())) as crew:
            assert "Waiting for a worker" in notes.said[0]
            assert 0 < crew.thread_bytes <= psutil.virtual_memory().total // 2


def test_tasks_that_wait_go_to_the_next_worker_that_joins():
    with threads_cluster(n_workers=1) as cluster, crew_of(cluster) as crew:
        cluster.scale(0)
        until(lambda: not cluster.scheduler.workers)
        task = crew.client.submit(int, "7", resources=crew.resources)
        until(lambda: cluster.scheduler.unrunnable)
        cluster.scale(1)
        assert task.result(30) == 7


def test_a_cluster_whose_only_worker_has_other_code_is_refused(tmp_path):
    with (
        threads_cluster(n_workers=0) as cluster,
        worker_process(cluster.scheduler_address, shadow_package(tmp_path, "__version__ = '0.0'")),
        pytest.raises(InputError, match=r"runs smapdask 0\.0"),
        crew_of(cluster),
    ):
        pass


def test_another_users_worker_is_left_alone_and_gets_no_task(tmp_path, capsys, monkeypatch):
    np.save(tmp_path / "scan.npy", image := easy_scan()[0])
    theirs = shadow_package(tmp_path / "theirs", "raise ImportError")
    with threads_cluster(n_workers=1, threads_per_worker=1) as cluster, ExitStack() as stack:
        address, run, workers = cluster.scheduler_address, Job.run, cluster.scheduler.workers

        def run_once_it_has_joined(job):
            stack.enter_context(worker_process(address, theirs))
            until(lambda: len(workers) == 2)
            return run(job)

        job = ["segment", str(tmp_path / "scan.npy"), str(tmp_path / "out"), "--classes", "2"]
        job += ["--preset", "paper", "--chunks", "16", "--scheduler", address]
        with monkeypatch.context() as patch:
            patch.setattr(Job, "run", run_once_it_has_joined)
            assert main(job) == 0
        assert main([*job, "--overwrite"]) == 0  # when it is there from the start
        assert "has no smapdask" in capsys.readouterr().err
        with Client(cluster) as client:
            tasks = client.run(lambda dask_worker: dask_worker.state.transition_counter)
            (foreign,) = tasks.keys() - {cluster.workers[0].address}
            assert tasks[foreign] == 0 < sum(tasks.values())
            assert client.submit(os.getcwd, workers=foreign).result() == str(theirs)
    assert (zarr.open_array(tmp_path / "out/0")[:] == labels_of(image, 2, preset="paper")).all()


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_a_worker_without_the_storage_is_refused(tmp_path, monkeypatch):
    for folder in ("driver/work", "node/work"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "driver")
    here = Path("/proc/self/cwd")  # one path, and another folder for each process
    (here / "scan").write_text("voxels")

    def refusal(inputs, folder):
        with pytest.raises(InputError) as refused, crew_of(cluster, inputs, [folder]):
            pass
        return str(refused.value)

    with (
        threads_cluster(n_workers=0) as cluster,
        worker_process(cluster.scheduler_address, tmp_path / "node"),
    ):
        assert "cannot see /proc/self/cwd/scan" in refusal([here / "scan"], tmp_path)
        (tmp_path / "node/scan").write_text("other voxels")
        assert "has another file at" in refusal([here / "scan"], tmp_path)
        assert "does not share the folder" in refusal([], here / "work")


def test_a_scheduler_and_a_cluster_exclude_each_other():
    with pytest.raises(InputError, match="not both"), connect("a", "b", Progress()):
        pass
