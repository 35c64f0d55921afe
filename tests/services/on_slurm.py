"""Debian's SLURM with one node. It needs root, and a network of its own."""

import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import yaml
from real import ROOT, has_local_labels, lay_out_home, running, until, write_scan

import smapdask
from smapdask.cluster.connection import connect
from smapdask.runtime.progress import Progress

from helpers import command

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=2
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes={host} Default=YES State=UP
"""


def said(*line):
    return subprocess.run(line, capture_output=True, text=True).stdout.split()


def jobs(states="pending,running"):
    return said("squeue", "-h", "-o", "%i", "-t", states)


@pytest.fixture(scope="module", autouse=True)
def slurm():
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        (folder := Path(name)).chmod(0o755)  # munge insists that all can reach its socket
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        subprocess.run(["/usr/sbin/mungekey", "-c", "-k", folder / "munge.key"], check=True)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        with running("/usr/sbin/munged", "-F", f"--socket={folder}/munge.socket", *files):
            until((folder / "munge.socket").exists, 30)
            with running("/usr/sbin/slurmctld", "-D"), running("/usr/sbin/slurmd", "-D"):
                until(lambda: said("sinfo", "-h", "-o", "%T") == ["idle"], 60)
                yield
                subprocess.run(["scancel", "--partition=main"], check=True)
                until(lambda: not jobs("pending,running,completing"), 60)


def cluster_file(folder, **changes):
    """The example, cut down to one small machine."""
    config = yaml.safe_load((ROOT / "cluster-configs/slurm.yaml").read_text())
    (keys := folder / "keys & 100% 'logs'").mkdir(exist_ok=True)
    small = {"jobs": 2, "cores": 1, "processes": 1, "memory": "2GB"}
    here = {"shared-temp-directory": str(keys), "scheduler-options": {"host": "127.0.0.1"}}
    config["jobqueue"]["slurm"] |= small | here | changes
    (folder / "cluster-configs").mkdir(exist_ok=True)
    (file := folder / "cluster-configs/slurm.yaml").write_text(yaml.safe_dump(config))
    return file


def test_a_series_is_labelled_by_one_set_of_jobs(tmp_path):
    cluster_file(tmp_path, cores=2, processes=2, memory="4GB", **{"log-directory": "../logs é"})
    scans = [write_scan(tmp_path / f"pipelines/scans/{n} $(a).tif", n) for n in range(2)]
    pipeline = shutil.copy(ROOT / "pipelines/slurm.yaml", tmp_path / "pipelines")
    for _ in range(2):
        done = command("run", pipeline)
        assert done.returncode == 0, done.stderr
    for scan in scans:
        assert has_local_labels(tmp_path / f"pipelines/results/{scan.stem}.ome.zarr", scan)
    assert len(list((tmp_path / "logs é").iterdir())) == 2
    assert not jobs()
    assert not list(tmp_path.rglob("*.pem"))


def test_a_job_that_ends_in_mid_run_is_replaced(tmp_path):
    class Cancelling(Progress):
        cancelled = False

        def step(self, description, total=None):
            if description == "Labelling level 0" and not self.cancelled:
                self.cancelled = subprocess.run(["scancel", *jobs()], check=True)
            return super().step(description, total)

    scan, output = write_scan(tmp_path / "a.tif"), tmp_path / "a.zarr"
    options = {"chunks": 24, "cluster": cluster_file(tmp_path), "progress": Cancelling()}
    smapdask.segment(scan, 2, output=output, **options)
    assert options["progress"].cancelled
    assert has_local_labels(output, scan)


def test_dasks_adapt_would_wait_for_ever_on_a_job_that_cannot_start(tmp_path):
    """Once this fails, `cluster.jobs.Jobs` can leave that to Dask."""
    from dask_jobqueue import SLURMCluster

    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"cores": 1, "memory": "2GB", "log_directory": str(tmp_path), "python": "/no/python"}
    with SLURMCluster(scheduler_options=here, **options) as cluster:
        cluster.adapt(minimum_jobs=1, maximum_jobs=1, interval="100ms")
        until(lambda: list(tmp_path.iterdir()) and not jobs())
        time.sleep(3)
        assert (len(cluster.requested), len(list(tmp_path.glob("*.err"))), jobs()) == (1, 1, [])


def test_a_run_fails_once_no_job_can_start(tmp_path):
    prologue = {"job-script-prologue": [f"mkdir {tmp_path}/once || exit"]}

    def lose_the_workers():
        with connect(None, cluster_file(tmp_path, jobs=1, **prologue), Progress()) as client:
            task = client.submit(time.sleep, 60)
            subprocess.run(["scancel", *jobs()], check=True)
            task.result()

    with pytest.raises(OSError, match=r"no worker is left.*File exists"):
        lose_the_workers()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"queue": "none"}, "invalid partition"), ({"python": "/no/python"}, "/no/python: No such")],
)
def test_a_job_that_cannot_start_says_why(change, message, tmp_path):
    file = cluster_file(tmp_path, **change)
    done = command(
        "segment", write_scan(tmp_path / "a.tif"), tmp_path / "a.zarr", "--cluster", file
    )
    assert done.returncode == 2
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_jobs_that_are_in_the_queue(stop, tmp_path):
    file = cluster_file(tmp_path, **{"job-extra-directives": ["--begin=now+1hour"]})
    line = "segment", write_scan(tmp_path / "a.tif"), tmp_path / "a.zarr", "--cluster", file
    with running(sys.executable, "-m", "smapdask", *line, stderr=subprocess.PIPE) as run:
        until(lambda: len(jobs("pending")) == 2, 60)
        run.send_signal(stop)
        assert b"can take hours" in run.communicate()[1]
    assert run.returncode == 130
    assert not jobs()


def test_the_entry_of_the_scrontab_runs_as_a_job(tmp_path):
    """Debian 12 has no `scrontab`, so `sbatch` takes its options and its command."""
    scan, output = lay_out_home(tmp_path)
    *options, entry = (ROOT / "pipelines/scrontab").read_text().splitlines()
    script = "\n".join(["#!/bin/sh", *options, entry.split(maxsplit=5)[5]])
    script = script.replace("#SCRON", "#SBATCH").replace("$HOME", str(tmp_path))
    subprocess.run(["sbatch", "--wait"], input=script, text=True, cwd=tmp_path, check=True)
    assert "1 segmented" in (tmp_path / "ct/run.log").read_text()
    assert has_local_labels(output, scan)
