"""What runs on a cluster to check it. It is sent by value, as smapdask may be missing there."""

import asyncio
import hashlib
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle  # type: ignore[import-untyped]

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def installed() -> str:
    """Names the build. Installs from git share a version number, so the source counts too."""
    package = import_module("smapdask")
    digest = hashlib.sha256()
    for path in sorted(Path(package.__path__[0]).rglob("[!.]*.py"), key=Path.as_posix):
        digest.update(path.read_text("utf-8").encode())
    return f"{package.__version__} (source {digest.hexdigest()[:8]})"


def version_problem(wanted: str) -> str | None:
    try:
        found = installed()
    except ImportError, AttributeError:
        return f"has no smapdask in {sys.executable}: install {wanted} there"
    return None if found == wanted else f"runs smapdask {found}, and this is {wanted}"


class Needs(NamedTuple):
    """What a worker must have. One without the storage would read missing chunks as zeros.

    Attributes:
        inputs: The size of each, or None for a folder.
        probes: A file that this run wrote, in each folder that workers write to.
    """

    version: str
    inputs: dict[str, int | None]
    probes: list[str]

    def problem(self) -> str | None:
        if problem := version_problem(self.version):
            return problem
        places = import_module("smapdask.io.places")
        try:
            for name, size in self.inputs.items():
                need, found = f"read {name}", places.place(name)
                if not found.exists():
                    return f"cannot see {name}: workers need the input under the same path"
                if size is not None:
                    found.open("rb").close()
                    if found.stat().st_size != size:
                        return f"has another file at {name}"
            for probe in map(places.place, self.probes):
                need = f"write to {probe.parent}"
                if not probe.exists():
                    return f"does not share the folder {probe.parent}: all nodes must mount it"
                (answer := probe.with_name(f"{probe.name}-{uuid4().hex}")).write_bytes(b"")
                places.remove(answer)
        except Exception as error:  # storage libraries raise every kind
            return f"cannot {need}: {error}"
        return None


async def examine(resource: str, needs: tuple[Any, ...], dask_worker: Any) -> Any:
    """The worker's problem. If it has none it gets the `resource`, and tells of its memory."""
    if problem := await asyncio.to_thread(Needs(*needs).problem):
        return problem
    if dask_worker.address.startswith("tls://"):
        import_module("smapdask.cluster.tls_errors").keep_tls_errors_apart()
    threads, limit = dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit
    await dask_worker.set_resources(**{resource: threads})
    allowed = import_module("smapdask.runtime.machine").most_memory()
    return dask_worker.ip, threads, limit or 0, allowed


def offer_waiting_tasks(addresses: list[str], dask_scheduler: Any) -> None:
    """Dask does this when a worker joins, but not when it gains a resource."""
    for worker in dask_scheduler.running & set(map(dask_scheduler.workers.get, addresses)):
        tasks = dask_scheduler.bulk_schedule_unrunnable_after_adding_worker(worker)
        dask_scheduler.transitions(tasks, f"smapdask-{uuid4().hex}")
