"""The time of a preview at two sizes: `python benchmarks/preview.py FOLDER`.

The scans repeat one simulated block, mostly through hard links, so they take little disk, and
their files are read from the system's cache.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tifffile
import zarr

import phantoms

EDGE = 128


def shifted(block, count):
    """Copies that do not line up, or their rows would be taken for a scanner's stripes."""
    shifts = np.random.default_rng(0).integers(0, EDGE, (count, 3))
    return [np.roll(block, shift, (0, 1, 2)) for shift in shifts]


def as_zarr(path, block, count):
    array = zarr.create_array(
        path, shape=(EDGE * count,) * 3, chunks=block.shape, dtype=block.dtype
    )
    places, copies = list(np.ndindex((count,) * 3)), shifted(block, 61)
    for index, (z, y, x) in enumerate(places):
        if index < len(copies):
            array.blocks[z, y, x] = copies[index]
        else:
            (path / f"c/{z}/{y}").mkdir(parents=True, exist_ok=True)
            os.link(
                path / "c/{}/{}/{}".format(*places[index % len(copies)]), path / f"c/{z}/{y}/{x}"
            )


def as_slices(path, block, count, **how):
    path.mkdir()
    copies = shifted(block, count * count)
    for z in range(EDGE * count):
        if z < EDGE:
            rows = [[copy[z] for copy in copies[row::count]] for row in range(count)]
            tifffile.imwrite(path / f"{z}.tif", np.block(rows), **how)
        else:
            os.link(path / f"{z % EDGE}.tif", path / f"{z}.tif")


def as_lzw_slices(path, block, count):
    as_slices(path, block, count, compression="lzw")


if __name__ == "__main__":
    folder, block = Path(sys.argv[1]), (phantoms.make("rock", (EDGE,) * 3)[0] >> 8).astype(np.uint8)
    folder.mkdir()
    for write in (as_zarr, as_slices, as_lzw_slices):
        for count in (5, 16):
            write(folder / "scan", block, count)
            line = [sys.executable, "-m", "smapdask", "preview", folder / "scan", folder / "look"]
            started = time.perf_counter()
            subprocess.run([*line, "--overwrite"], check=True, capture_output=True)
            seconds = time.perf_counter() - started
            print(f"{write.__name__[3:]}, {(EDGE * count) ** 3 / 1e9:.2f} Gvoxel: {seconds:.1f} s")
            shutil.rmtree(folder / "scan")
    shutil.rmtree(folder)
