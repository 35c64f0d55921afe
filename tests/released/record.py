"""Stores a result and a stopped run in today's formats, for `test_released.py`.

Run it when a format gets a new version, and keep the older archives:

PYTHONPATH=tests:benchmarks python -m released.record tests/released/v2.zip
"""

import contextlib
import itertools
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from smapdask.cli.main import main
from smapdask.io.label_arrays import TwoLevels
from smapdask.job import execution

from helpers import easy_scan

JOB = ["--names", "pore,grain", "--chunks", "32", "--spacing", "2", "--unit", "um"]


def segment(output, *options):
    """An archive does not keep the times by which a run knows its input."""
    with patch.object(execution, "stamp", lambda _: ""):
        return main(["segment", "scan.npy", output, *JOB, *options])


def record():
    np.save("scan.npy", easy_scan((12, 32, 128), (80, 150), 20)[0])
    assert segment("result.zarr") == 0
    write, blocks = TwoLevels.__setitem__, itertools.count()

    def failing(*arguments):
        if next(blocks) >= 2:
            raise OSError("stopped halfway")
        write(*arguments)

    with patch.object(TwoLevels, "__setitem__", failing):
        assert segment("stopped.zarr", "--workers", "1") == 1


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute().with_suffix("")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record()
        shutil.make_archive(str(archive), "zip")
