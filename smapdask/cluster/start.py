"""Starts the cluster of a file: a scheduler in this process, behind TLS, and its jobs."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.config
import yaml
from distributed import Client, Scheduler, Security, SpecCluster

from smapdask.cluster.file import LOOPBACK, TLS_FILES, ClusterFile
from smapdask.cluster.jobs import Job, Launch, ProcessJob, QueueJob
from smapdask.cluster.keeper import Keeper
from smapdask.errors import InputError
from smapdask.runtime.progress import Progress

REMINDER_MINUTES = 10


@contextmanager
def started(name: str, progress: Progress) -> Iterator[tuple[Client, int]]:
    """A client that has a worker, and the threads that there will be once every job runs."""
    file = ClusterFile.load(name)
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(_private_folder(file)))
            config = dask.config.merge(file.dask, _encryption(file, folder))
            (folder / "dask.yaml").write_text(yaml.safe_dump(config))
            stack.enter_context(dask.config.set(_flat(config)))
            logs = file.folder("log-directory") or folder
            logs.mkdir(parents=True, exist_ok=True)
            cluster = stack.enter_context(_scheduler(file))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            raise InputError(f"cannot start the cluster of {file.path}: {error}") from error
        scheduler = cluster.scheduler
        address = scheduler.contact_address or scheduler.address
        makers = _makers(Launch(file, address, folder / "dask.yaml", logs))
        keeper = Keeper(
            makers,
            lambda: [str(worker.name) for worker in list(scheduler.workers.values())],
            client.close,
            progress,
        )
        keeper.start()
        stack.callback(keeper.stop)
        # Workers that the scheduler dismisses exit, even where their SSH session is lost.
        stack.callback(_dismiss_workers, cluster, keeper)
        _await(keeper, file, progress)
        try:
            yield client, len(makers) * file.values.get("cores", 1)
        except BaseException as error:
            if keeper.failure and not isinstance(error, KeyboardInterrupt):
                raise OSError(f"no worker is left: {keeper.failure}") from error
            raise


def _private_folder(file: ClusterFile) -> tempfile.TemporaryDirectory[str]:
    shared = file.folder("shared-temp-directory") or Path.home()
    return tempfile.TemporaryDirectory(
        prefix=".smapdask-cluster-",
        dir=None if file.kind == "local" else shared,
        ignore_cleanup_errors=True,
    )


def _encryption(file: ClusterFile, folder: Path) -> dict[str, Any]:
    """Whoever can reach a Dask port without TLS can run code, even another user on loopback."""
    settings: dict[str, Any] = {"require-encryption": True, "default-scheme": "tls"}
    if not dask.config.get("distributed.comm.tls.ca-file", None, file.dask):
        made = Security.temporary()
        (folder / "cert.pem").write_text(made.tls_ca_file)
        (folder / "key.pem").touch(0o600)
        (folder / "key.pem").write_text(made.tls_worker_key)
        for name in TLS_FILES:
            settings[f"tls.{name}"] = str(folder / ("key.pem" if ".key" in name else "cert.pem"))
    config: dict[str, Any] = {}
    dask.config.set({f"distributed.comm.{k}": v for k, v in settings.items()}, config=config)
    return config


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Setting a whole section would drop Dask's defaults in it."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        is_section = isinstance(value, dict) and key != "logging"
        flat |= _flat(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def _scheduler(file: ClusterFile) -> SpecCluster:
    given = file.values.get("scheduler-options", {})
    options = {"protocol": "tls", "port": 0, "dashboard_address": f"{LOOPBACK}:0", **given}
    options |= {"dashboard": "dashboard_address" in given, "security": Security()}
    if file.kind == "local":
        options["host"] = LOOPBACK
    elif "host" not in given:
        options.setdefault("interface", file.values.get("interface"))
    return SpecCluster(
        scheduler={"cls": Scheduler, "options": options},
        security=options["security"],
        silence_logs=logging.CRITICAL,
    )


def _makers(launch: Launch) -> list[Callable[[str], Job]]:
    values = launch.file.values
    if launch.file.kind in ("local", "ssh"):
        return [partial(ProcessJob, launch, host=host) for host in values.get("hosts", [None])]
    return [partial(QueueJob, launch)] * values.get("jobs", 1)


def _await(keeper: Keeper, file: ClusterFile, progress: Progress) -> None:
    if file.kind in ("slurm", "pbs"):
        progress.note(
            f"Waiting for the first of {len(keeper.makers)} {file.kind.upper()} jobs to start. "
            "A busy queue can take hours; Ctrl-C cancels the jobs."
        )
    minutes = 0
    while not keeper.ready.wait(60 * REMINDER_MINUTES):
        minutes += REMINDER_MINUTES
        progress.note(f"Still waiting for workers after {minutes} minutes.")
    if keeper.failure:
        raise InputError(f"cannot start the cluster of {file.path}: {keeper.failure}")


def _dismiss_workers(cluster: SpecCluster, keeper: Keeper) -> None:
    keeper.stopping.set()

    async def dismiss() -> None:
        for address in list(cluster.scheduler.workers):
            cluster.scheduler.close_worker(address)

    cluster.sync(dismiss)
