"""cluster-configs/tls.yaml, and the commands of the Kubernetes pods, on loopback."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from real import BIN, ROOT, free_port, has_local_labels, is_listening, running, until, write_scan

from helpers import command

LOOPBACK = "--host", "127.0.0.1"


@pytest.fixture
def folder(tmp_path):
    shutil.copy(ROOT / "cluster-configs/tls.yaml", tmp_path)
    subprocess.run([ROOT / "cluster-configs/make-certificates.sh"], cwd=tmp_path, check=True)
    write_scan(tmp_path / "scans/a.tif")
    return tmp_path


def test_as_a_cluster_file(folder):
    scan, output = folder / "scans/a.tif", folder / "a.zarr"
    done = command("segment", scan, output, "--classes", 2, "--cluster", folder / "tls.yaml")
    assert done.returncode == 0, done.stderr
    assert has_local_labels(output, scan)


def test_for_a_scheduler_of_ones_own(folder):
    here = {"cwd": folder, "env": os.environ | {"DASK_CONFIG": "tls.yaml"}}
    port, quiet = free_port(), (*LOOPBACK, "--dashboard-address", "127.0.0.1:0")
    address = f"tls://127.0.0.1:{port}"
    line = "segment", "scans/a.tif", "a.zarr", "--classes", 2, "--scheduler", address
    with (
        running(BIN / "dask", "scheduler", "--protocol", "tls", "--port", port, *quiet, **here),
        running(BIN / "dask", "worker", address, *quiet, **here),
    ):
        until(lambda: is_listening(port))
        refused = command(*line, cwd=folder)
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
        done = command(*line, **here)
        assert done.returncode == 0, done.stderr
    assert has_local_labels(folder / "a.zarr", folder / "scans/a.tif")


def test_the_commands_and_variables_of_the_pods(folder):
    port, http = free_port(), free_port()

    def documents(name):
        text = (ROOT / "cluster-configs/kubernetes" / name).read_text()
        text = text.replace("smapdask-scheduler:8786", f"127.0.0.1:{port}")
        text = text.replace(": /tls/", f": {folder}/tls/").replace(": /data/", f": {folder}/")
        return list(yaml.safe_load_all(text.replace("/pipeline/", f"{folder}/")))

    def pod(spec, *more):
        (container,) = spec["containers"]
        variables = {each["name"]: each["value"] for each in container.get("env", ())}
        environment = os.environ | documents("shared.yaml")[1]["data"] | variables
        del environment["NUMBA_CACHE_DIR"]
        program, *words = container["args"]
        return running(BIN / program, *words, *more, env=environment, cwd=folder)

    (cluster,), (pipeline, job) = documents("dask-cluster.yaml"), documents("cronjob.yaml")
    (folder / "pipeline.yaml").write_text(pipeline["data"]["pipeline.yaml"])
    ports = "--port", port, "--dashboard-address", f"127.0.0.1:{http}"
    with ExitStack() as pods:
        pods.enter_context(pod(cluster["spec"]["scheduler"]["spec"], *LOOPBACK, *ports))
        pods.enter_context(pod(cluster["spec"]["worker"]["spec"], *LOOPBACK))
        until(lambda: is_listening(port))
        run = pods.enter_context(pod(job["spec"]["jobTemplate"]["spec"]["template"]["spec"]))
        assert run.wait() == 0
        get = build_opener(ProxyHandler({})).open
        assert get(f"http://127.0.0.1:{http}/health").status == 200
        with pytest.raises(HTTPError):
            get(f"http://127.0.0.1:{http}/json/identity.json")
    assert has_local_labels(folder / "results/a.ome.zarr", folder / "scans/a.tif")
