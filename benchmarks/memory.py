"""Peak memory, time and error under `--memory`, as the volume grows past the machine's RAM.

python benchmarks/memory.py [--beyond-ram] [FOLDER]      the 27 GB run needs 40 GB of disk
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import zarr
from scipy import ndimage

import phantoms
from timing import time_process

EDGE = 256
RANDOM = np.random.default_rng(0)
TRUTH = (phantoms.field(RANDOM, (EDGE,) * 3, 3) > -0.6).astype(np.uint8)  # it tiles seamlessly
CLEAN = ndimage.gaussian_filter(np.float32([100, 150])[TRUTH], 0.8, mode="wrap")
NOISE = 25 * phantoms.noise(RANDOM, 2 * EDGE**3)


def blocks_of(counts):
    for index in np.ndindex(counts):
        yield tuple(slice(i * EDGE, (i + 1) * EDGE) for i in index)


def make_scan(path, counts, dtype, compressors):
    """Every block has the same phases, under its own stretch of the noise."""
    shape, gain = tuple(EDGE * n for n in counts), np.iinfo(dtype).max // 255
    scan = zarr.create_array(
        path, shape=shape, chunks=(EDGE,) * 3, dtype=dtype, compressors=compressors
    )

    def fill(block, start):
        noisy = CLEAN + NOISE[start : start + CLEAN.size].reshape(CLEAN.shape)
        scan[block] = (gain * noisy.clip(0, 255, out=noisy)).astype(dtype)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, blocks_of(counts), RANDOM.integers(CLEAN.size, size=np.prod(counts))))
    return scan


def run(parent, counts, dtype, memory, compressors="auto"):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        source, output = Path(folder, "scan.zarr"), Path(folder, "out.ome.zarr")
        scan = make_scan(source, counts, dtype, compressors)
        command = [sys.executable, "-m", "smapdask", "segment", source, output]
        seconds, _, peak_mb = time_process(*command, "--classes", "2", "--memory", memory)
        labels = zarr.open_array(output / "0")
        wrong = sum(np.count_nonzero(labels[block] != TRUTH + 1) for block in blocks_of(counts))
    row = (
        f"{' x '.join(map(str, scan.shape))} {scan.dtype}",
        f"{scan.nbytes / 1e9:.1f}",
        memory,
        f"{peak_mb:.0f}",
        f"{seconds:.0f}",
        f"{1e9 * seconds / scan.size:.1f}",
        f"{wrong / scan.size:.2%}",
    )
    print("|", " | ".join(row), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--beyond-ram", action="store_true")
    arguments = parser.parse_args()
    print(f"RAM: {psutil.virtual_memory().total / 1e9:.1f} GB\n")
    print(
        "| Scan | GB | `--memory` | Peak MB | Seconds | ns a voxel | Wrong |\n" + "|---" * 7 + "|"
    )
    if arguments.beyond_ram:
        run(arguments.folder, (10, 9, 9), np.uint16, "2GB", compressors=None)
    else:
        for counts in ((2, 4, 4), (6, 7, 7)):
            run(arguments.folder, counts, np.uint8, "1GB")


if __name__ == "__main__":
    main()
