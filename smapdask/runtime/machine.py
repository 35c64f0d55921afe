"""How many threads and how much memory a run may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
DEFAULT_SHARE = 0.8
PLANNED_THREADS = "smapdask-planned-threads"


def worker_threads(crew: Any, requested: int | None) -> int:
    from dask.system import CPU_COUNT

    return crew.threads() if crew else requested or CPU_COUNT


def most_memory() -> int:
    """What the machine has, and its cgroup and SLURM job allow. Dask does not know of the last."""
    return min([psutil.virtual_memory().total, *_cgroup_limits(), *_slurm_limits()])


def allowed_memory() -> int:
    """Most of that, or of what is free."""
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return int(DEFAULT_SHARE * min(free, most_memory()))


def _cgroup_limits() -> Iterator[int]:
    """A limit on any ancestor holds too. A container sees its own group as the root."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for ancestor in (own, *own.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                yield int((CGROUPS / controllers / ancestor / name).read_text())


def _slurm_limits() -> Iterator[int]:
    """SLURM may enforce these by polling, without a cgroup. 0 stands for the whole node."""
    node, cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    yield from (megabytes << 20 for megabytes in (node, cpu * cpus) if megabytes)
