"""What runs on a cluster to check it. It is sent by value, as smapdask may be missing there."""

import asyncio
import hashlib
import logging
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle  # type: ignore[import-untyped]
from distributed import SchedulerPlugin, Status, WorkerPlugin

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def installed() -> str:
    """Installs from git share a version number, so the source counts too."""
    package = import_module("smapdask")
    digest = hashlib.sha256()
    for path in sorted(Path(package.__path__[0]).rglob("[!.]*.py"), key=Path.as_posix):
        digest.update(path.read_text("utf-8").encode())
    return f"{package.__version__} (source {digest.hexdigest()[:8]})"


def version_problem(wanted: str) -> str | None:
    try:
        found = installed()
    except (ImportError, AttributeError):
        return f"has no smapdask in {sys.executable}: install {wanted} there"
    return None if found == wanted else f"runs smapdask {found}, and this is {wanted}"


def _place(name: str) -> Any:
    return import_module("smapdask.io.places").place(name)


def remove(name: str) -> None:
    """On S3, `unlink` would take brackets in the path for a wildcard."""
    import_module("smapdask.io.places").remove(_place(name))


class Needs(NamedTuple):
    """Attributes:
    inputs: The size of each, or None for a folder.
    probe: A file that this run wrote, in the folder that workers write to.
    """

    version: str
    inputs: dict[str, int | None]
    probe: str

    def problem(self) -> str | None:
        if problem := version_problem(self.version):
            return problem
        try:
            for name, size in self.inputs.items():
                need = f"read {name}"
                found = _place(name)
                if not found.exists():
                    return f"cannot see {name}: workers need the input under the same path"
                if size is not None:
                    found.open("rb").close()
                    if found.stat().st_size != size:
                        return f"has another file at {name}"
            probe = _place(self.probe)
            need = f"write to {probe.parent}"
            if not probe.exists():
                return f"does not share the folder {probe.parent}: use storage that all nodes mount"
            answer = probe.with_name(f"{probe.name}-{uuid4().hex}")
            answer.write_bytes(b"")
            remove(str(answer))
        except Exception as error:  # storage libraries raise every kind
            return f"cannot {need}: {error}"
        return None


async def examine(needs: tuple[Any, ...], dask_worker: Any) -> tuple[str, str | None]:
    """Dask sends arguments by reference, so `needs` comes as a plain tuple."""
    return dask_worker.id, await asyncio.to_thread(Needs(*needs).problem)


def allowance(dask_worker: Any) -> tuple[str, int, int, int]:
    """Its host, its threads, its memory limit or 0, and what the host allows."""
    allowed = import_module("distributed.system").MEMORY_LIMIT
    limit = dask_worker.memory_manager.memory_limit or 0
    return dask_worker.ip, dask_worker.state.nthreads, limit, allowed


class Doorman(WorkerPlugin):
    """Sends away an unfit worker as it joins. It would read missing chunks as zeros."""

    def __init__(self, needs: Needs, examined: set[str], topic: str) -> None:
        self.needs, self.examined, self.topic = needs, examined, topic

    async def setup(self, worker: Any) -> None:
        if worker.id in self.examined:
            return
        if problem := await asyncio.to_thread(self.needs.problem):
            message = f"The worker {worker.address} was sent away. It {problem}"
            logging.getLogger("distributed.worker").error(message)
            worker.log_event(self.topic, message)
            worker.status = Status.closing_gracefully  # it starts no task from here on
            worker.loop.call_later(0.1, worker.close, reason="smapdask-unfit")


class Expiry(SchedulerPlugin):
    """A killed run cannot remove its doorman, which would then turn away every new worker."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.worker_plugins.pop(self.name, None)
            scheduler.remove_plugin(self.name)
