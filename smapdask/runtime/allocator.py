"""Has glibc reuse freed memory, where each block would otherwise fault its pages in anew."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_THRESHOLD, TOP_PAD, MMAP_MAX, ARENA_MAX = -1, -2, -4, -8
# A thread's own arena is made of heaps of 64 MiB, and keeps an empty one only with that much pad.
REUSING = {TRIM_THRESHOLD: 1 << 30, TOP_PAD: 64 << 20, MMAP_MAX: 0}
DEFAULTS = {TOP_PAD: 128 << 10, MMAP_MAX: 65536}

_lock, _tasks = threading.Lock(), set[int]()


def reuse_memory_from_now_on() -> None:
    """For a process of our own, before it starts any thread."""
    if _has_glibc():
        _set(REUSING | {TOP_PAD: 32 << 20, ARENA_MAX: 1})


@contextmanager
def worker_reusing_memory() -> Iterator[None]:
    """Dask has its workers return every freed page at once. Here that waits for a task's end."""
    threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not (threshold.isdecimal() and _has_glibc()):
        yield
        return
    with _lock:
        _tasks.add(threading.get_ident())
        _set(REUSING)
    try:
        yield
    finally:
        with _lock:
            _tasks.remove(threading.get_ident())
            if not _tasks:
                _set(DEFAULTS | {TRIM_THRESHOLD: int(threshold)})
        ctypes.CDLL(None).malloc_trim(0)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def _set(settings: dict[int, int]) -> None:
    for setting in settings.items():
        ctypes.CDLL(None).mallopt(*setting)
