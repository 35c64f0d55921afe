"""For runs on real services. `make test-NAME` starts them; plain `pytest` does not."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import tifffile
import zarr

from helpers import easy_scan, labels_of

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


@contextmanager
def running(*line, **keywords):
    with subprocess.Popen(list(map(str, line)), **keywords) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_scan(path, seed=0, shape=(80, 120, 110)):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, easy_scan(shape, noise=40, seed=seed)[0])
    return path


def has_local_labels(output, scan):
    return (zarr.open_array(output / "0")[:] == labels_of(scan, 2)).all()


def lay_out_home(home):
    """As the schedules in pipelines/ expect it. Returns the scan and where its result goes."""
    (home / "venv").symlink_to(BIN.parent)
    scan = write_scan(home / "ct/scans/a.tif")
    (home / "ct/basic.yaml").write_text((ROOT / "pipelines/basic.yaml").read_text())
    return scan, home / "ct/results/a.ome.zarr"
