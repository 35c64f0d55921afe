"""An sshd of the test's own on loopback, with its own keys."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from real import ROOT, free_port, has_local_labels, is_listening, running, until, write_scan

from helpers import command


def workers(folder):
    """The processes of a cluster whose keys are in that folder."""
    found = psutil.process_iter(["environ"])
    return [p for p in found if str(folder) in (p.info["environ"] or {}).get("DASK_CONFIG", "")]


@pytest.fixture
def cluster_file(tmp_path):
    for name in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", tmp_path / name], check=True
        )
    port = free_port()
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {tmp_path}/user.pub\nAuthenticationMethods publickey\n"
        f"SetEnv PYTHONPATH={ROOT}\n"
    )
    (tmp_path / "ssh").write_text(
        f"Host node1 node2\nPort {port}\nHost closed\nPort {free_port()}\nHost *\n"
        f"HostName 127.0.0.1\nIdentityFile {tmp_path}/user\nIdentitiesOnly yes\n"
        f"UserKnownHostsFile {tmp_path}/known\n"
    )
    (keys := tmp_path / "keys & 'logs'").mkdir()

    def written(**changes):
        config = yaml.safe_load((ROOT / "cluster-configs/ssh.yaml").read_text())
        config["ssh"] |= {
            "cores": 1,
            "processes": 1,
            "memory": "2GB",
            "ssh-options": ["-F", str(tmp_path / "ssh")],
            "shared-temp-directory": str(keys),
            "scheduler-options": {"host": "127.0.0.1"},
        } | changes
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))
        return tmp_path / "cluster.yaml"

    Path("/run/sshd").mkdir(exist_ok=True)
    with running("/usr/sbin/sshd", "-De", "-f", tmp_path / "sshd") as server:
        until(lambda: is_listening(port), 30)
        yield written
        until(lambda: not psutil.Process(server.pid).children() and not workers(tmp_path), 30)


def test_two_hosts_give_the_local_labels_though_a_third_is_down(cluster_file, tmp_path):
    scan, output = write_scan(tmp_path / "a.tif"), tmp_path / "a.zarr"
    file = cluster_file(hosts=["node1", "closed", "node2"])
    done = command("segment", scan, output, "--classes", 2, "--chunks", 24, "--cluster", file)
    assert done.returncode == 0, done.stderr
    assert "Warning: the workers on closed" in done.stderr
    assert has_local_labels(output, scan)


def test_the_workers_of_a_killed_run_end(cluster_file, tmp_path):
    line = "segment", write_scan(tmp_path / "a.tif"), tmp_path / "a.zarr", "--cluster"
    with running(sys.executable, "-m", "smapdask", *line, cluster_file(hosts="node1")) as run:
        until(lambda: len(workers(tmp_path)) > 2)
        run.kill()
    until(lambda: not workers(tmp_path), 30)


def test_a_host_whose_clock_is_a_minute_behind_joins(cluster_file, tmp_path):
    (tmp_path / "python").write_text(f'#!/bin/sh\nexec faketime -f -60s {sys.executable} "$@"')
    (tmp_path / "python").chmod(0o755)
    scan, output = write_scan(tmp_path / "a.tif"), tmp_path / "a.zarr"
    file = cluster_file(python=str(tmp_path / "python"), hosts="node1")
    done = command("segment", scan, output, "--classes", 2, "--cluster", file)
    assert done.returncode == 0, done.stderr
    assert has_local_labels(output, scan)


def test_a_host_without_python_says_so(cluster_file, tmp_path):
    file = cluster_file(python="/no/python", hosts="node1")
    done = command(
        "segment", write_scan(tmp_path / "a.tif"), tmp_path / "a.zarr", "--cluster", file
    )
    assert done.returncode == 2
    assert "/no/python" in done.stderr
