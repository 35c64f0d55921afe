"""Finds the Dask client for a run."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from smapdask.errors import InputError
from smapdask.runtime.progress import Progress

CONNECT_SECONDS = 10


@contextmanager
def connect(scheduler: str | None, cluster: str | None, progress: Progress) -> Iterator[Any]:
    """A client of `scheduler`, of a new `cluster`, or the active one. Else None."""
    if scheduler is not None and cluster is not None:
        raise InputError("give a scheduler or a cluster file, not both")
    with ExitStack() as stack:
        if cluster is not None:
            from smapdask.cluster.start import started

            client = stack.enter_context(started(cluster, progress))
        elif scheduler is not None:
            client = stack.enter_context(_client_of(scheduler))
        elif (client := _active_client()) is None:
            yield None
            return
        from distributed import KilledWorker

        try:
            yield client
        except KilledWorker as error:
            raise OSError(
                f"{error.allowed_failures + 1} workers died on one block, the last at "
                f"{error.last_worker.address}: give them more memory, or lower --chunks"
            ) from error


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
