import os
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
import tifffile
import zarr
from cryptography import x509
from hypothesis import given
from hypothesis import strategies as st

from smapdask import InputError
from smapdask.cluster.connection import connect
from smapdask.cluster.crew import enlisted
from smapdask.cluster.file import ClusterFile
from smapdask.cluster.jobs import job_cluster, shell_path
from smapdask.runtime.progress import Progress

from helpers import command, easy_scan, labels_of

CONFIGS = Path(__file__).parents[1] / "cluster-configs"
SLURM = "jobqueue:\n  slurm:\n    cores: 2\n    memory: 2 GB\n"
ONE_WORKER = "local: {cores: 1}"


def written(folder, text):
    (folder / "cluster.yaml").write_text(text)
    return folder / "cluster.yaml"


def workers_of(process):
    children = process.children(recursive=True)
    with suppress(psutil.Error):
        return {child for child in children if "spawn_main" in " ".join(child.cmdline())}
    return set()


def test_a_script_without_a_guard_is_not_run_again_by_its_workers(tmp_path):
    (tmp_path / "script.py").write_text(
        "from smapdask.cluster.connection import connect\n"
        "with connect(None, 'cluster.yaml', None) as client:\n"
        "    print(client.submit(int, '7').result())\n"
    )
    written(tmp_path, ONE_WORKER)
    assert (
        subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, timeout=90) == b"7\n"
    )


def test_the_local_example_gives_the_same_labels(tmp_path):
    image, _ = easy_scan((24, 80, 90), noise=40)
    tifffile.imwrite(tmp_path / "scan.tif", image)
    options = "--classes", 2, "--chunks", 24, "--cluster", CONFIGS / "local.yaml"
    done = command("segment", "scan.tif", "out.zarr", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "distributed" not in done.stderr
    assert (zarr.open_array(tmp_path / "out.zarr/0")[:] == labels_of(image, 2)).all()


def test_a_local_cluster_is_private_and_ends_with_the_run(tmp_path):
    me = psutil.Process()
    before = workers_of(me), {each.laddr for each in me.net_connections()}
    file = written(tmp_path, "local: {cores: 2, processes: 1, memory: 3 GB}")
    with connect(None, file, Progress()) as client:
        with enlisted(client, [], [], Progress()) as crew:
            assert (crew.threads(), crew.thread_bytes) == (2, 15 * 10**8)
        started = workers_of(me) - before[0]
        sockets = [each for process in (me, *started) for each in process.net_connections()]
        ports = {each.laddr for each in sockets if each.status == "LISTEN"} - before[1]
        assert {port.ip for port in ports} == {"127.0.0.1"}
        address = client.scheduler.address
        keys = Path(client.security.tls_client_key).parent
        assert address.startswith("tls://")
        assert keys.stat().st_mode & 0o077 == 0
    assert not keys.exists()
    assert not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_a_local_cluster_keeps_to_its_slurm_job_and_admits_a_slow_clock(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "3000")
    with connect(None, written(tmp_path, "local: {cores: 2, processes: 2}"), Progress()) as client:
        limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit)
        assert list(limits.values()) == [1500 << 20] * 2
        made = x509.load_pem_x509_certificate(Path(client.security.tls_ca_file).read_bytes())
        assert made.not_valid_before_utc < datetime.now(UTC) - timedelta(hours=14)


def test_sigterm_stops_the_workers(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", easy_scan()[0])
    line = [sys.executable, "-m", "smapdask", "segment", "scan.tif", "out.zarr"]
    line += ["--cluster", written(tmp_path, ONE_WORKER)]
    with subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        workers = []
        while not workers and run.poll() is None:
            workers = workers_of(psutil.Process(run.pid))
            psutil.cpu_percent(0.05)
        run.send_signal(signal.SIGTERM)
        assert run.communicate()[1].strip() == "smapdask: interrupted"
    assert run.returncode == 130
    assert not [p for p in workers if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def test_workers_that_cannot_start_are_an_error_with_their_last_words(tmp_path):
    file = written(tmp_path, "local: {cores: 1, local-directory: /dev/null/x}")
    with (
        pytest.raises(InputError, match=r"cannot start.*/dev/null"),
        connect(None, file, Progress()),
    ):
        pass


def test_blanks_and_quoted_numbers_are_mended_for_dask(tmp_path):
    file = written(tmp_path, "distributed:\n  comm:\n  worker: {memory: {spill: '0.8'}}")
    assert ClusterFile.load(file).dask == {"distributed": {"worker": {"memory": {"spill": 0.8}}}}


@pytest.mark.parametrize("kind", ["local", "ssh", "slurm", "pbs"])
def test_the_examples_load(kind):
    assert ClusterFile.load(CONFIGS / f"{kind}.yaml").kind == kind


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SLURM + "    waltime: 1", "line 5: jobqueue.slurm.waltime .* did you mean walltime"),
        (SLURM + "    cores: 4", "cores is given twice, first on line 3"),
        (SLURM + "    queue: a; rm x", "queue must be one word"),
        (SLURM + '    account: "a\\nrm x"', "account must be one line"),
        (SLURM + "    processes: 3", "processes must divide the 2 cores"),
        (SLURM + "    jobs: 0", "jobs must be from 1"),
        (SLURM + "local: {cores: 1}", "describes local and slurm"),
        ("jobqueue: {slurm: {cores: 2}}", "jobqueue.slurm needs the key memory"),
        ("jobqueue:\n  slurm:\n", "jobqueue is empty"),
        ("ssh:\n", "describes no cluster"),
        ("local: {memory: 16}", "local.memory must be a size with its unit"),
        ("local: {scheduler-options: {host: 0.0.0.0}}", "host is not a known key"),
        ("local: {scheduler-options: {dashboard_address: '0.0.0.0:1'}}", "no password"),
        ("ssh: {hosts: [-oProxyCommand=x]}", "ssh.hosts must be one word"),
        ("distributed: {comm: {tls: {ca-file: ca.pem}}}", "not distributed.comm.tls.scheduler"),
    ],
)
def test_mistakes_name_the_key(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        ClusterFile.load(written(tmp_path, text))


@pytest.mark.parametrize(
    ("kind", "limit"), [("slurm", "-t 12:00:00"), ("pbs", "walltime=12:00:00")]
)
def test_a_job_script_passes_text_on_as_text(kind, limit, tmp_path):
    folder = tmp_path / "é $(touch run) 'a'; b"
    folder.mkdir()
    (folder / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$DASK_CONFIG" "$@"')
    (folder / "python").chmod(0o755)
    text = SLURM.replace("slurm", kind) + f"    walltime: 12:00:00\n    python: {folder}/python\n"
    file = ClusterFile.load(written(tmp_path, text + "    local-directory: $NODE/a `b`"))
    with job_cluster(
        file, {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}, folder
    ) as jobs:
        script = jobs.job_script()
    assert limit in script
    run = {"cwd": tmp_path, "env": os.environ | {"NODE": "/x y"}, "text": True}
    words = subprocess.check_output(["bash", "-c", script], **run).splitlines()
    assert words[0] == str(folder / "dask.yaml")
    assert words[words.index("--local-directory") + 1] == "/x y/a `b`"
    assert not (tmp_path / "run").exists()


@given(st.text("a '\"`\\;&|<>*?(){}#!é\n", min_size=1))
def test_a_path_is_one_word_for_the_shell(text):
    line = f"printf %s {shell_path(text)}"
    assert subprocess.check_output(["sh", "-c", line], text=True) == text
