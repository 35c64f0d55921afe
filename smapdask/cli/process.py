"""Settings for a whole process, which the command may make and the library may not."""

import gc
import os

from smapdask.runtime.allocator import reuse_memory_from_now_on


def tune_process() -> None:
    # Its idle threads spin from the moment that it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and graphs make many objects, and hardly any garbage.
    gc.set_threshold(100_000)
    reuse_memory_from_now_on()
