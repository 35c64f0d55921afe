"""Starts the cluster of a file: a scheduler in this process, behind TLS, and its workers."""

import asyncio
import logging
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import dask.config
import yaml
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.deploy.utils import nprocesses_nthreads

from smapdask.cluster.certificate import write_certificate
from smapdask.cluster.file import LOOPBACK, TLS_FILES, ClusterFile
from smapdask.cluster.jobs import Jobs, job_cluster, replaced
from smapdask.cluster.tls_errors import keep_tls_errors_apart
from smapdask.errors import InputError
from smapdask.runtime.machine import most_memory
from smapdask.runtime.progress import Progress


@contextmanager
def started(name: str, progress: Progress) -> Iterator[Client]:
    """A client that has a worker."""
    file = ClusterFile.load(name)
    keep_tls_errors_apart()
    with ExitStack() as stack:
        try:
            shared = file.folder("shared-temp-directory") or Path.home()
            parent = None if file.kind == "local" else shared
            private = tempfile.TemporaryDirectory("", ".smapdask-cluster-", parent, True)
            folder = Path(stack.enter_context(private))
            config = dask.config.merge(file.dask, _encryption(file, folder))
            (folder / "dask.yaml").write_text(yaml.safe_dump(config))
            stack.enter_context(dask.config.set(dask.config.merge(dask.config.config, config)))
            if file.kind == "local":
                # Python would run a user's script again in each worker, and it may have no guard.
                script = sys.modules["__main__"]
                stack.enter_context(replaced(script, "__spec__", ModuleSpec("__main__", None)))
                stack.callback((cluster := _local_cluster(file)).close)
                cluster.sync(lambda: asyncio.shield(cluster))  # or Ctrl-C would cut a start short
            else:
                cluster = stack.enter_context(job_cluster(file, _scheduler(file), folder))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            while isinstance(error, RuntimeError) and error.__cause__:
                error = error.__cause__  # type: ignore[assignment]
            raise InputError(f"cannot start the cluster of {file.path}: {error}") from error
        if file.kind != "local":
            stack.enter_context(Jobs(file, client, progress).kept_running())
        yield client


def _encryption(file: ClusterFile, folder: Path) -> dict[str, Any]:
    """Whoever can reach a Dask port without TLS can run code, even another user on loopback."""
    settings: dict[str, Any] = {"require-encryption": True, "default-scheme": "tls"}
    if not dask.config.get("distributed.comm.tls.ca-file", None, file.dask):
        write_certificate(folder / "cert.pem", folder / "key.pem")
        for name in TLS_FILES:
            settings[f"tls.{name}"] = str(folder / ("key.pem" if ".key" in name else "cert.pem"))
    config: dict[str, Any] = {}
    dask.config.set({f"distributed.comm.{k}": v for k, v in settings.items()}, config=config)
    return config


def _scheduler(file: ClusterFile) -> dict[str, Any]:
    given = file.values.get("scheduler-options", {})
    options = {"protocol": "tls", "port": 0, "dashboard_address": f"{LOOPBACK}:0", **given}
    if "host" not in given:
        options.setdefault("interface", file.values.get("interface"))
    return options | {"dashboard": "dashboard_address" in given, "security": Security()}


def _local_cluster(file: ClusterFile) -> Any:
    cores, spill = file.values.get("cores", CPU_COUNT), file.values.get("local-directory")
    processes = file.values.get("processes", nprocesses_nthreads(cores)[0])
    cluster = LocalCluster(
        n_workers=0,  # Ctrl-C within this call would leave them running
        threads_per_worker=max(cores // processes, 1),
        memory_limit=min(file.values.get("memory", math.inf), most_memory()) // processes,
        local_directory=spill and os.path.expanduser(os.path.expandvars(spill)),
        host=LOOPBACK,
        security=Security(),
        scheduler_kwargs=_scheduler(file),
        silence_logs=logging.CRITICAL,
    )
    cluster.worker_spec |= dict.fromkeys(range(processes), cluster.new_spec)
    return cluster
