"""One SMAP pass beside SciPy, and the whole command beside `baseline.py`, in one run.

python benchmarks/speed.py [Z Y X]
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

import smapdask
from smapdask.runtime.runner import Runner
from smapdask.stages.scan import Scan
from smapdask.stages.smap import smap_pass
from smapdask.volume import Volume

from timing import fastest, large_scan, save_zarr, time_call, time_process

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


def whole_command(image, folder):
    source = save_zarr(image, folder / "scan.zarr")
    segment = [sys.executable, "-m", "smapdask", "segment", source, folder / "ours.ome.zarr"]
    segment += ["--classes", "2", "--overwrite"]
    baseline = [sys.executable, Path(__file__).with_name("baseline.py"), source]
    baseline += [folder / "baseline.zarr", "2"]
    jobs = {
        "smapdask segment": segment,
        "smapdask segment --preset paper": [*segment, "--preset", "paper"],
        "baseline.py": baseline,
    }
    timings = fastest([lambda job=job: time_process(*job) for job in jobs.values()])
    print("\n| Zarr to Zarr, start to exit | Seconds | CPU-seconds | Peak MB |\n|---|---|---|---|")
    for name, (seconds, cpu_seconds, peak_mb) in zip(jobs, timings, strict=True):
        print(f"| `{name}` | {seconds:.1f} | {cpu_seconds:.1f} | {peak_mb:.0f} |")


def main():
    shape = tuple(map(int, sys.argv[1:])) or (257, 513, 513)
    image = large_scan("alloy", shape)
    print(f"{' x '.join(map(str, shape))} uint8, two classes, {CORES} cores\n")
    one_pass(image)
    with tempfile.TemporaryDirectory() as folder:
        whole_command(image, Path(folder))


if __name__ == "__main__":
    main()
