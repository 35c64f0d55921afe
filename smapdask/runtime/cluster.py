"""Finds the workers for a run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from smapdask.errors import InputError
from smapdask.runtime.progress import Progress

CONNECT_SECONDS = 10


@contextmanager
def connect(scheduler: str | None, cluster: str | None, progress: Progress) -> Iterator[Any]:
    """A client of `scheduler`, else the active client, else None for local threads."""
    if scheduler is None:
        yield _active_client()
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler at {scheduler}: {error}") from error
    with client:
        yield client


def worker_threads(client: Any, requested: int | None) -> int:
    if client:
        return max(sum(client.nthreads().values()), 1)
    from dask.system import CPU_COUNT

    return requested or CPU_COUNT


def _active_client() -> Any:
    # Nobody has a client without having imported `distributed`, which takes 0.6 s.
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.default_client()
    return None
