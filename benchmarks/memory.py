"""Peak memory, time and error under `--memory`, as the volume grows past the machine's RAM.

python benchmarks/memory.py
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import zarr
from scipy import ndimage

import phantoms
from timing import time_process

EDGE = 256
DISTINCT = 32
RANDOM = np.random.default_rng(0)
TRUTH = (phantoms.field(RANDOM, (EDGE,) * 3, 3) > -0.6).astype(np.uint8)  # it tiles seamlessly
CLEAN = ndimage.gaussian_filter(np.float32([100, 150])[TRUTH], 0.8, mode="wrap")


def blocks_of(counts):
    for index in np.ndindex(counts):
        yield tuple(slice(i * EDGE, (i + 1) * EDGE) for i in index)


def make_scan(path, counts, dtype):
    """Every block has the same phases. Chunks beyond the first `DISTINCT` are hard links."""
    shape, gain = tuple(EDGE * n for n in counts), np.iinfo(dtype).max // 255
    scan = zarr.create_array(path, shape=shape, chunks=(EDGE,) * 3, dtype=dtype)
    files = [Path(path, "c", *map(str, index)) for index in np.ndindex(counts)]
    for number, (block, file) in enumerate(zip(blocks_of(counts), files, strict=True)):
        if number < DISTINCT:
            noisy = CLEAN + 25 * phantoms.noise(RANDOM, CLEAN.shape)
            scan[block] = (gain * noisy.clip(0, 255)).astype(dtype)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.hardlink_to(files[RANDOM.integers(DISTINCT)])
    return scan


def run(counts, dtype, memory):
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "scan.zarr"), Path(folder, "out.ome.zarr")
        scan = make_scan(source, counts, dtype)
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
    print(f"RAM: {psutil.virtual_memory().total / 1e9:.1f} GB\n")
    print("| Scan | GB | `--memory` | Peak MB | Seconds | ns a voxel | Wrong |")
    print("|---" * 7 + "|")
    run((2, 4, 4), np.uint8, "1GB")
    run((6, 7, 7), np.uint8, "1GB")
    run((10, 9, 9), np.uint16, "2GB")


if __name__ == "__main__":
    main()
