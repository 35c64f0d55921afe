"""One SMAP pass beside SciPy, in memory.

python benchmarks/smap_pass.py [Z Y X]
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

import smapdask
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan
from smapdask.smap.passes import smap_pass
from smapdask.volume import Volume

from timing import fastest, large_scan, time_call

CORES = len(os.sched_getaffinity(0))


def blur_and_otsu(image, cores):
    """Slabs on threads, as SciPy's filters release the GIL. Their seams are not mended."""

    def blur(slab):
        smooth = ndimage.gaussian_filter(slab, 1.0, output=np.float32)
        return smooth, np.histogram(smooth, 256, (0, 256))[0]

    with ThreadPoolExecutor(cores) as pool:
        slabs, counts = zip(*pool.map(blur, np.array_split(image, cores)), strict=True)
        cut = threshold_otsu(hist=(sum(counts), np.arange(256) + 0.5))
        return list(pool.map(lambda slab: slab > cut, slabs))


def one_pass(image):
    model = smapdask.segment(image, classes=2, preset="paper").model
    scan, labels = Scan(Volume(image, "zyx")), Volume(np.empty_like(image), "zyx")
    print("| In memory | Cores | Seconds | Mvoxel per CPU-second |\n|---|---|---|---|")
    for cores in sorted({1, CORES}):
        runner = Runner(cores)
        timings = fastest(
            [
                lambda r=runner: time_call(lambda: smap_pass(r, scan, model, [labels])),
                lambda n=cores: time_call(lambda: blur_and_otsu(image, n)),
            ]
        )
        for name, timing in zip(("One SMAP pass", "SciPy Gaussian + Otsu"), timings, strict=True):
            rate = image.size / timing.cpu_seconds / 1e6
            print(f"| {name} | {cores} | {timing.seconds:.2f} | {rate:.0f} |")


def main():
    shape = tuple(map(int, sys.argv[1:])) or (257, 513, 513)
    image = large_scan("alloy", shape)
    print(f"{' x '.join(map(str, shape))} uint8, two classes, {CORES} cores\n")
    one_pass(image)


if __name__ == "__main__":
    main()
