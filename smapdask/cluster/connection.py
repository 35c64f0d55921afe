"""Finds the workers for a run, and checks that they can do it."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from uuid import uuid4

from smapdask.errors import InputError
from smapdask.runtime.machine import PLANNED_THREADS
from smapdask.runtime.progress import Progress

CONNECT_SECONDS = 10
INPUTS_CHECKED = 4

# What the innermost `connect` undoes as it ends, and where it reports.
_connection: ContextVar[tuple[ExitStack, Progress]] = ContextVar("connection")


@contextmanager
def connect(scheduler: str | None, cluster: str | None, progress: Progress) -> Iterator[Any]:
    """A client with a worker: of `scheduler`, of a new `cluster`, or the active one. Else None."""
    if scheduler is not None and cluster is not None:
        raise InputError("give a scheduler or a cluster file, not both")
    with ExitStack() as stack:
        if cluster is not None:
            from smapdask.cluster.start import started

            client, threads = stack.enter_context(started(cluster, progress))
            client.set_metadata(PLANNED_THREADS, threads)
        elif scheduler is not None:
            client = stack.enter_context(_client_of(scheduler))
        elif (client := _active_client()) is None:
            yield None
            return
        from distributed import KilledWorker

        if not client.nthreads():
            progress.note(f"Waiting for a worker to join {client.scheduler.address}.")
            _await_worker(client)
        stack.callback(_connection.reset, _connection.set((stack, progress)))
        try:
            yield client
        except KilledWorker as error:
            raise OSError(
                f"{error.allowed_failures + 1} workers died on one block, the last at "
                f"{error.last_worker.address}: give them more memory, or lower --chunks"
            ) from error


def worker_memory(client: Any) -> int:
    """The least bytes that a worker's thread has. Those without a limit share their host's."""
    from smapdask.cluster.worker_probe import allowance

    workers = _ask_workers(client, allowance).values()
    on_host: Counter[str] = Counter()
    for host, threads, _, _ in workers:
        on_host[host] += threads
    return min(
        limit // threads if limit else allowed // on_host[host]
        for host, threads, limit, allowed in workers
    )


def check_workers(client: Any, paths: Sequence[Path], writable: Path) -> None:
    """Refuse a cluster that runs other code, cannot read `paths` or does not share `writable`.

    Until the enclosing `connect` ends, unfit workers that join are sent away. They look for a
    hidden file in `writable`, so that folder must last as long as there are tasks.
    """
    from smapdask.cluster import worker_probe as remote

    stack, progress = _connection.get()
    name, version = f"smapdask-{uuid4().hex}", remote.installed()
    if problem := client.run_on_scheduler(remote.version_problem, version):
        raise InputError(f"the scheduler {problem}")
    writable.mkdir(parents=True, exist_ok=True)
    probe = writable.absolute() / f".{name}"
    probe.write_bytes(b"")
    stack.callback(remote.remove, str(probe))
    few = [*paths[: INPUTS_CHECKED // 2], *paths[-INPUTS_CHECKED // 2 :]]
    sizes = {str(path.absolute()): path.stat().st_size if path.is_file() else None for path in few}
    needs = remote.Needs(version, sizes, str(probe))

    answers = _ask_workers(client, remote.examine, tuple(needs))
    for address, (_, problem) in answers.items():
        if problem:
            raise InputError(f"the worker {address} {problem}")
    stack.callback(_dismiss, client, name)
    client.subscribe_topic(name, lambda event: progress.note(event[1]))
    client.register_plugin(remote.Expiry(name, client.id), name)
    with suppress(OSError):  # a worker left meanwhile
        examined = {identity for identity, _ in answers.values()}
        client.register_plugin(remote.Doorman(needs, examined, name), name)


def _dismiss(client: Any, name: str) -> None:
    if client.status != "running":
        return
    for undo in (
        client.unregister_worker_plugin,
        client.unregister_scheduler_plugin,
        client.unsubscribe_topic,
    ):
        with suppress(OSError, ValueError):
            undo(name)


def _ask_workers(client: Any, question: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """The answers by address, from at least one worker. Those that have just left give none."""
    while True:
        answers = client.run(question, *arguments, on_error="return")
        answers = {who: said for who, said in answers.items() if not isinstance(said, OSError)}
        for address, answer in answers.items():
            if isinstance(answer, Exception):
                raise InputError(
                    f"the worker {address} needs the same Python and Dask as here: {answer!r}"
                )
        if answers:
            return answers
        _await_worker(client)


def _await_worker(client: Any) -> None:
    """An adaptive cluster starts a worker only for a task."""
    client.submit(int, pure=False).result()


def _client_of(scheduler: str) -> Any:
    import dask.config
    from distributed import Client

    if scheduler.startswith("tls://") and not dask.config.get("distributed.comm.tls.ca-file"):
        raise InputError(f"{scheduler} needs certificates: set DASK_CONFIG to a file like tls.yaml")
    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot reach the scheduler at {scheduler}: {error}") from error


def _active_client() -> Any:
    # Nobody has a client without having imported `distributed`, which takes 0.6 s.
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.Client.current()
    return None
