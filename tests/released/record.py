"""Stores a result in today's formats, for `test_released.py`.

Run it when a format gets a new version, and keep the older archives:

PYTHONPATH=tests:benchmarks python -m released.record tests/released/v2.zip
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from smapdask.cli.main import main

from helpers import easy_scan

JOB = ["--names", "pore,grain", "--chunks", "32", "--spacing", "2", "--unit", "um"]


def segment(output, *options):
    return main(["segment", "scan.npy", output, *JOB, *options])


def record():
    np.save("scan.npy", easy_scan((12, 32, 128), (80, 150), 20)[0])
    assert segment("result.zarr") == 0


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute().with_suffix("")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record()
        shutil.make_archive(str(archive), "zip")
