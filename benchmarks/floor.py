"""Reads a scan once and writes as many labels, with no work between: the least that a job costs.

python benchmarks/floor.py SCAN.zarr EARLIER_RESULT OUTPUT.zarr
"""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT

from smapdask.cli.process import tune_process
from smapdask.io.formats import open_volume
from smapdask.io.label_arrays import create_level
from smapdask.runtime.grid import Grid

tune_process()
scan, earlier, output = open_volume(sys.argv[1]), open_volume(sys.argv[2]), Path(sys.argv[3])
shutil.rmtree(output, ignore_errors=True)
grid = Grid(scan.shape, (256, 256, 256))
# Real labels, since the time to compress them depends on what they are.
labels = earlier.read(grid.core((0, 0, 0)))
target = create_level(output, scan.shape, "zyx", grid.block)


def copy(index):
    scan.read(grid.core(index))
    target.write(grid.core(index), labels)


with ThreadPoolExecutor(CPU_COUNT) as pool:
    list(pool.map(copy, np.ndindex(grid.counts)))
