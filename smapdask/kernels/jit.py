"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from numpy.typing import DTypeLike
from platformdirs import user_cache_path

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def cache_folder() -> Path | None:
    """A folder named after the source of all kernels, or None if it cannot be written.

    Numba alone would keep a stale caller when a callee in another file changes.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    base = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("smapdask"))
    folder = base / f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first use, GIL-free and cached on disk.

    No fastmath: it rounds vector and scalar lanes differently, so labels would depend on chunks.
    """
    folder = cache_folder()
    config: Any = numba.config
    # Numba reads the folder while decorating; other users of numba keep their own.
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        compile_lazily = numba.njit(nogil=True, cache=folder is not None, **OPTIONS, **options)
        return cast(Function, compile_lazily(function))
    finally:
        config.CACHE_DIR = theirs


def bare_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """One that allocates nothing, so that its many views of rows need no reference counts."""
    return kernel(function, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that allocates nothing, and whose constant arguments fold away.

    A `helper` would be compiled anew for each constant that it is given.
    """
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **OPTIONS)(function))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A piece of a kernel: compiled into its callers, and not callable from Python."""
    options: Any = OPTIONS | {"no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


@helper
def larger(first: np.float32, second: np.float32) -> np.float32:
    """One vector instruction, which `max` is not: it has to pass NaN on."""
    return first if first > second else second


@helper
def clamped(value: np.float32, least: np.float32, most: np.float32) -> np.float32:
    value = larger(value, least)
    return value if value < most else most


def plain(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """The array as kernels take it. Strided or read-only ones would each compile anew."""
    return np.require(array, dtype, ["C", "W", "A", "E"])


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self.pending = [announce]

    def on_start(self, started: event.Event) -> None:
        with suppress(IndexError):
            self.pending.pop()()

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def on_first_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if a kernel has to be compiled rather than loaded."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield
