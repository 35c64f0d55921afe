"""Four hosts that share only an S3 store. Each is a network namespace, which needs root."""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import dask.config
import pytest
import s3fs
import zarr
from distributed import Client, LocalCluster
from moto.server import DomainDispatcherApplication, create_backend_app
from real import running, until
from werkzeug.serving import make_server

import smapdask
from smapdask.cli.main import main
from smapdask.io import label_arrays

from helpers import easy_scan, labels_of

HEAD = "192.0.2.1"
HOSTS = range(2, 6)
DELAY_SECONDS = 0.005  # for each request, as not every kernel has netem
PATIENCE = {"distributed.comm.timeouts.tcp": "12s", "distributed.comm.timeouts.connect": "10s"}


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.fixture
def store(monkeypatch):
    """Yields who sent each shard of labels. The host that sends the tenth is cut off."""
    for words in (
        "link add name lan type bridge",
        f"addr add {HEAD}/24 dev lan",
        "link set lan up",
    ):
        ip(words)
    s3, senders, lock = DomainDispatcherApplication(create_backend_app), [], threading.Lock()

    def serve(request, respond):
        time.sleep(DELAY_SECONDS)
        if request["REQUEST_METHOD"] == "PUT" and "/result/out.zarr/0/c/" in request["PATH_INFO"]:
            with lock:
                senders.append(request["REMOTE_ADDR"])
                if len(senders) == 10:
                    ip(f"link set host{senders[-1].rpartition('.')[2]} down")
        return s3(request, respond)

    server = make_server(HEAD, 0, serve, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HEAD}:{server.port}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", "testing")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    s3fs.S3FileSystem().mkdir("scans")
    yield senders
    server.shutdown()


def start_host(number, scheduler, stack):
    """A worker with a network of its own, which waits for its cable."""
    own = f"192.0.2.{number}"
    line = (
        f"read _; ip link set lo up; ip addr add {own}/24 dev eth0; ip link set eth0 up; exec "
        f"{sys.executable} -m distributed.cli.dask_worker {scheduler} --host {own} --nthreads 1 "
        "--memory-limit 3GB --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
    )
    host = stack.enter_context(running("unshare", "--net", "sh", "-c", line, stdin=subprocess.PIPE))
    stack.callback(host.kill)
    until(lambda: os.readlink(f"/proc/{host.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
    ip(f"link add name host{number} type veth peer name eth0 netns {host.pid}")
    ip(f"link set host{number} master lan up")
    host.stdin.close()


def test_a_host_is_cut_off_halfway_through_the_labels(store, monkeypatch):
    image = easy_scan((64, 160, 160), noise=40)[0]
    zarr.create_array("s3://scans/scan.zarr", data=image, chunks=(64, 80, 80))
    monkeypatch.setattr(label_arrays, "FEW_SHARDS", 30)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(PATIENCE))
        cluster = stack.enter_context(
            LocalCluster(n_workers=0, host=HEAD, dashboard_address="127.0.0.1:0")
        )
        for number in HOSTS:
            start_host(number, cluster.scheduler_address, stack)
        stack.enter_context(Client(cluster)).wait_for_workers(len(HOSTS))
        output = "s3://scans/out.zarr"
        smapdask.segment("s3://scans/scan.zarr", 2, chunks=32, output=output)
        assert len(store) > 15
        assert len(set(store)) == len(HOSTS)
        assert store[9] not in {worker.host for worker in cluster.scheduler.workers.values()}
    assert main(["verify", output]) == 0
    stored = zarr.open_array(f"{output}/0", mode="r")
    assert stored.shards
    assert (stored[:] == labels_of(image, 2)).all()
