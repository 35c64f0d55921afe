"""Settings for a whole process, which the command may make and the library may not."""

import ctypes
import gc
import os
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX, M_ARENA_MAX = -1, -2, -4, -8
SETTINGS = {M_TRIM_THRESHOLD: 1 << 30, M_TOP_PAD: 32 << 20, M_MMAP_MAX: 0, M_ARENA_MAX: 1}


def tune_process() -> None:
    # Its idle threads spin from the moment that it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and graphs make many objects, and hardly any garbage.
    gc.set_threshold(100_000)
    if platform.libc_ver()[0] == "glibc":
        # Freed memory is reused, where each block would otherwise fault its pages in anew.
        for setting in SETTINGS.items():
            ctypes.CDLL(None).mallopt(*setting)
