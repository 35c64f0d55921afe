import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

from smapdask import InputError
from smapdask.cluster.connection import check_workers, connect, worker_memory
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.progress import Progress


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


def doormen(cluster):
    return [name for name in cluster.scheduler.worker_plugins if name.startswith("smapdask")]


def shadow_package(folder, source):
    """A worker that starts in `folder` imports this in place of smapdask."""
    (folder / "smapdask").mkdir(parents=True)
    (folder / "smapdask/__init__.py").write_text(source)
    return folder


def test_fit_workers_pass_and_nothing_is_left(tmp_path):
    (tmp_path / "scan").write_text("voxels")
    cluster = threads_cluster(n_workers=2, threads_per_worker=2, memory_limit="8GB")
    with cluster, Client(cluster), connect(None, None, Progress()) as client:
        plugins = set(cluster.scheduler.plugins)
        with connect(None, None, Progress()):
            check_workers(client, [tmp_path / "scan"] * 5000, tmp_path / "work")
            assert worker_memory(client) == 4 * 10**9
            assert worker_threads(client, 9) == 4
        assert not list((tmp_path / "work").iterdir())
        assert set(cluster.scheduler.plugins) == plugins
        assert not doormen(cluster)


def test_an_adaptive_cluster_gets_its_first_worker_and_no_limit_means_the_hosts():
    with threads_cluster(n_workers=0, threads_per_worker=2, memory_limit=0) as cluster:
        cluster.adapt(maximum=1, interval="50ms", wait_count=1000)
        with connect(cluster.scheduler_address, None, notes := Notes()) as client:
            assert "Waiting for a worker" in notes.said[0]
            assert 0 < worker_memory(client) <= psutil.virtual_memory().total // 2


@pytest.mark.parametrize(
    ("source", "message"),
    [("__version__ = '0.0.1'", "runs smapdask 0.0.1"), ("raise ImportError", "has no smapdask")],
)
def test_a_worker_with_other_code_is_refused(source, message, tmp_path):
    with (
        threads_cluster(n_workers=0) as cluster,
        worker_process(cluster.scheduler_address, shadow_package(tmp_path, source)),
        connect(cluster.scheduler_address, None, Progress()) as client,
        pytest.raises(InputError, match=message),
    ):
        check_workers(client, [], tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_a_worker_without_the_storage_is_refused_or_sent_away(tmp_path, monkeypatch):
    for folder in ("driver/work", "node/work"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "driver")
    here = Path("/proc/self/cwd")  # one path, and another folder for each process
    (here / "scan").write_text("voxels")
    with threads_cluster(n_workers=1, threads_per_worker=1) as cluster:
        address = cluster.scheduler_address
        with connect(address, None, notes := Notes()) as client:
            check_workers(client, [], here / "work")
            with worker_process(address, tmp_path / "node") as late:
                while late.poll() is None:
                    tasks = client.map(
                        lambda _: time.sleep(0.02) or os.getpid(), range(20), pure=False
                    )
                    assert set(client.gather(tasks)) == {os.getpid()}
            assert "does not share the folder" in notes.said[0]

        with worker_process(address, tmp_path / "node"), connect(address, None, notes) as client:
            client.wait_for_workers(2)
            with pytest.raises(InputError, match="cannot see /proc/self/cwd/scan"):
                check_workers(client, [here / "scan"], tmp_path)
            (tmp_path / "node/scan").write_text("other voxels")
            with pytest.raises(InputError, match="has another file at"):
                check_workers(client, [here / "scan"], tmp_path)
            with pytest.raises(InputError, match="does not share the folder"):
                check_workers(client, [], here / "work")


def test_a_run_that_vanishes_leaves_no_plugin(tmp_path):
    with threads_cluster(n_workers=1) as cluster:
        with connect(cluster.scheduler_address, None, Progress()) as client:
            check_workers(client, [], tmp_path)
            assert doormen(cluster)
            client.close()
        until(lambda: not doormen(cluster))


def test_a_scheduler_and_a_cluster_exclude_each_other():
    with pytest.raises(InputError, match="not both"), connect("a", "b", Progress()):
        pass
