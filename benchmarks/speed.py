"""Whole processes from start to exit, beside their references. It prints docs/speed.md's tables.

python benchmarks/speed.py [--rounds N] [large] [streamed] [core] [small] [variants] [api] [sampler]
"""

import argparse
import compileall
import os
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import tifffile

import smapdask

import phantoms
from cores import make_core
from timing import fastest, large_scan, local_cluster, save_zarr, time_process

HERE = Path(__file__).parent
MEDIAN = (
    "import sys, tifffile, scipy.ndimage as n; n.median_filter(tifffile.imread(sys.argv[1]), 3)"
)
# Drops a folder's files from the page cache, then becomes a command.
FORGETTING = """
import os, sys
for file in os.scandir(sys.argv[1]):
    with open(file) as opened:
        os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
os.execv(sys.argv[2], sys.argv[2:])
"""
API = """
import sys, numpy, smapdask
kind, source, output = sys.argv[1:]
if kind == "dask":
    import dask.array
    image = dask.array.from_zarr(source)
else:
    image = numpy.load(source)
smapdask.segment(image, 2, output=output, overwrite=True)
"""


class Bench:
    def __init__(self, folder, rounds):
        self.folder, self.rounds = folder, rounds

    def segment(self, source, *options):
        output = self.folder / "out.ome.zarr"
        return [
            sys.executable,
            "-m",
            "smapdask",
            "segment",
            source,
            output,
            "--overwrite",
            *options,
        ]

    def baseline(self, source):
        return [sys.executable, HERE / "baseline.py", source, self.folder / "baseline.zarr", "2"]

    def stored(self, image, name):
        return save_zarr(image, self.folder / f"{name}.zarr")

    def table(self, title, jobs):
        """The first job is the reference."""
        timings = fastest(
            [lambda job=job: time_process(*job) for job in jobs.values()], self.rounds
        )
        print(f"\n| {title} | Seconds | Relative | CPU-seconds | Peak MB |\n|---|---|---|---|---|")
        for name, (seconds, cpu_seconds, peak_mb) in zip(jobs, timings, strict=True):
            relative = seconds / timings[0].seconds
            print(
                f"| {name} | {seconds:.2f} | {relative:.2f} | {cpu_seconds:.1f} | {peak_mb:.0f} |"
            )
        sys.stdout.flush()
        return timings

    def large(self):
        source = self.stored(large_scan("alloy", (1024,) * 3), "large")
        job = self.segment(source, "--classes", "2")
        time_process(*job)
        floor = [sys.executable, HERE / "floor.py", source, *(self.folder / n for n in FLOOR_FILES)]
        (self.folder / "out.ome.zarr").rename(self.folder / "labels.ome.zarr")
        jobs = {
            "`baseline.py`": self.baseline(source),
            "`smapdask segment --classes 2`": job,
            "The same with `--memory 1GB`": [*job, "--memory", "1GB"],
            "The floor: read the scan, write the labels": floor,
        }
        self.table("1024³ uint8", jobs)

    def streamed(self):
        image = large_scan("alloy", (3072, 1024, 1024))
        source, slices = self.stored(image, "streamed"), self.folder / "slices"
        slices.mkdir()
        fine = np.random.default_rng(0).integers(0, 200, (7, *image.shape[1:]), np.uint16)
        for z, plane in enumerate(image):
            tifffile.imwrite(slices / f"{z:04}.tif", plane * np.uint16(200) + fine[z % 7])
        del image
        os.sync()
        jobs = {
            "`baseline.py`": self.baseline(source),
            "`smapdask segment`": self.segment(source),
            "From uint16 TIFF slices, not cached": [
                *(sys.executable, "-c", FORGETTING, slices),
                *self.segment(slices),
            ],
        }
        self.table("3072 x 1024 x 1024 uint8", jobs)

    def core(self):
        make_core(source := self.folder / "core.zarr", 3072, 12, flawed=False)
        jobs = {"`baseline.py`": self.baseline(source), "`smapdask segment`": self.segment(source)}
        self.table("3072 x 1024 x 1024, coarse grains in air", jobs)

    def small(self):
        source = self.stored(large_scan("alloy", (257, 513, 513)), "report")
        job = self.segment(source, "--classes", "2")
        jobs = {"`baseline.py`": self.baseline(source), "`smapdask segment --classes 2`": job}
        self.table("257 x 513 x 513 uint8", jobs)
        tifffile.imwrite(source := self.folder / "small.tif", phantoms.make("blobs", seed=7)[0])
        jobs = {
            "SciPy's 3 x 3 x 3 median filter": [sys.executable, "-c", MEDIAN, source],
            "`smapdask segment --classes 4`": self.segment(source, "--classes", "4"),
            "`smapdask segment`": self.segment(source),
            "`smapdask --help`": [sys.executable, "-m", "smapdask", "--help"],
        }
        self.table("128³ TIFF", jobs)

    def variants(self):
        shape, two = (512,) * 3, ("--classes", "2")
        image, random = large_scan("alloy", shape), np.random.default_rng(0)
        plain = self.stored(image, "plain")
        fine = image + random.random(shape, np.float32)
        y, x = np.ogrid[-1:1:512j, -1:1:512j]
        mask = self.stored(np.broadcast_to(y * y + x * x < 0.9, shape).astype(np.uint8), "mask")
        shaded = phantoms.as_uint8(image * np.float32(0.85 + 0.15 * (y * y + x * x)))
        colours = np.stack([image, 255 - image[::-1, ::-1] // 4 - image // 2, image // 2 + 20])
        colours[2] += random.integers(0, 40, shape, np.uint8)
        (slices := self.folder / "slices").mkdir()
        for z, plane in enumerate(image):
            tifffile.imwrite(slices / f"{z:04}.tif", plane)
        with h5py.File(self.folder / "scan.h5", "w") as file:
            file.create_dataset("scan", data=image, chunks=(64, 64, 64), compression="gzip")
        eight = phantoms.regions(random, (128,) * 3, 8, 5) * 26.0 + 36
        eight = phantoms.as_uint8(eight + 13 * phantoms.noise(random, eight.shape))
        jobs = {
            "uint8 Zarr, K = 2": self.segment(plain, *two),
            "uint16": self.segment(self.stored((fine * 200).astype(np.uint16), "u2"), *two),
            "float32": self.segment(self.stored(fine, "f4"), *two),
            "K = 4": self.segment(self.stored(large_scan("blobs", shape), "k4"), "--classes", "4"),
            "With a mask": self.segment(plain, *two, "--mask", mask),
            "With shading": self.segment(self.stored(shaded, "shaded"), *two),
            "From TIFF slices": self.segment(slices, *two),
            "From gzip HDF5": self.segment(self.folder / "scan.h5", *two),
            "K = 8": self.segment(
                self.stored(np.pad(eight, (0, 384), "symmetric"), "k8"), "--classes", "8"
            ),
            "Three channels": self.segment(
                self.stored(colours, "rgb"), *two, "--channel-axis", "0"
            ),
            "`--probabilities`": self.segment(plain, *two, "--probabilities"),
        }
        self.table("512³", jobs)

    def api(self):
        image = large_scan("alloy", (512,) * 3)
        source, output = self.stored(image, "plain"), self.folder / "api.ome.zarr"
        np.save(self.folder / "scan.npy", image)
        job, api = self.segment(source, "--classes", "2"), [sys.executable, "-c", API]
        with local_cluster(2) as two:
            on_cluster = [*job, "--scheduler", two.scheduler_address]
            time_process(*on_cluster)  # a worker's imports are part of its start
            jobs = {
                "The command": job,
                "The API on a NumPy array": [*api, "numpy", self.folder / "scan.npy", output],
                "The API on a Dask array": [*api, "dask", source, output],
                "On a running two-worker LocalCluster": on_cluster,
            }
            self.table("512³, K = 2", jobs)

    def sampler(self):
        job = self.segment(self.stored(large_scan("alloy", (512,) * 3), "plain"), "--classes", "2")
        jobs = {"`--method smap`": job, "`--method rjmcmc`": [*job, "--method", "rjmcmc"]}
        seconds = self.table("512³, K = 2", jobs)[1].seconds
        print(f"\nThe sampler labels {512**3 / seconds / 1e6:.1f} Mvoxel a second.")


FLOOR_FILES = "labels.ome.zarr", "floor.zarr"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables",
        nargs="*",
        default=["large", "streamed", "core", "small", "variants", "api", "sampler"],
    )
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    compileall.compile_dir(Path(smapdask.__file__).parent, quiet=1)  # as an install does
    for dtype in (np.uint8, np.uint16, np.float32):  # fills the kernel cache
        smapdask.segment(phantoms.make("blobs", (48,) * 3)[0].astype(dtype))
    for table in arguments.tables:
        with tempfile.TemporaryDirectory() as folder:
            getattr(Bench(Path(folder), arguments.rounds), table)()


if __name__ == "__main__":
    main()
