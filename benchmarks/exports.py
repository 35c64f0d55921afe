"""Times the reading of scanners' exports against each format's own library, on one thread.

    python benchmarks/exports.py

A run reads a small scan into memory, and copies a large one into checksummed scratch chunks. The
library's slices go into one array, or into bare files.
"""

import itertools
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import olefile
import pydicom
from pydicom.pixels import apply_rescale, iter_pixels

from smapdask import open_volume
from smapdask.job.ingest import ingest
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import scanner_files

SHAPE, TASK_BYTES, REPEATS = (96, 1024, 1024), 150_000_000, 5


def pictures(decode, folder):
    return (decode(path.read_bytes()) for path in sorted(folder.glob("*_rec0*")))


def dicom_series(folder):
    for path in folder.iterdir():
        dataset = pydicom.dcmread(path)
        yield apply_rescale(dataset.pixel_array, dataset).astype("i2")


def vgi(path):
    with path.with_suffix(".vol").open("rb") as file:
        for _ in range(SHAPE[0]):
            yield np.fromfile(file, "u2", SHAPE[1] * SHAPE[2])


def txm(path):
    with olefile.OleFileIO(path) as file:
        for z in range(SHAPE[0]):
            stream = file.openstream(f"ImageData{z // 100 + 1}/Image{z + 1}")
            yield np.frombuffer(stream.read(), "u2")


# Each has its file's name, a writer, the type of its voxels, and its library's slices.
FORMS = {
    "BMP slices": ("a", scanner_files.skyscan, "u1", partial(pictures, imagecodecs.bmp_decode)),
    "JPEG slices": (
        "a",
        partial(scanner_files.skyscan, suffix="jpg"),
        "u1",
        partial(pictures, imagecodecs.jpeg8_decode),
    ),
    "DICOM series": (
        "a",
        partial(scanner_files.dicom_series, RescaleSlope=1, RescaleIntercept=-1024, BitsStored=12),
        "u2",
        dicom_series,
    ),
    "DICOM frames": ("a.dcm", scanner_files.enhanced_dicom, "u2", iter_pixels),
    "`.vgi`": ("a.vgi", scanner_files.vgi, "u2", vgi),
    "`.txm`": ("a.txm", partial(scanner_files.txm, size=4096, is_scattered=False), "u2", txm),
}


def library_reads(slices, path, scratch):
    planes = slices(path)
    first = next(planes)
    volume = np.empty((SHAPE[0], *first.shape), first.dtype)
    for z, plane in enumerate(itertools.chain([first], planes)):
        volume[z] = plane


def we_read(slices, path, scratch):
    ingest(Runner(1, task_bytes=TASK_BYTES, holds_scan=True), open_volume(path))


def library_copies(slices, path, scratch):
    for z, plane in enumerate(slices(path)):
        plane.tofile(scratch / str(z))


def we_copy(slices, path, scratch):
    ingest(Runner(1, scratch=Scratch(scratch), task_bytes=TASK_BYTES), open_volume(path))


def seconds(way, slices, path):
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        way(slices, path, Path(scratch))
        return time.process_time() - start


def main():
    random = np.random.default_rng(0)
    phases = np.kron(random.integers(1, 4, (32, 32)), np.full((32, 32), 60))
    image = np.broadcast_to(phases + random.normal(0, 8, phases.shape), SHAPE)
    print(f"{' x '.join(map(str, SHAPE))} voxels; CPU seconds, the best of {REPEATS}\n")
    print("| Export | Library reads | We read | Library copies | We copy |\n|---|---|---|---|---|")
    for form, (name, write, dtype, slices) in FORMS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name), image.astype(dtype, "C"))
            ways = library_reads, we_read, library_copies, we_copy
            times = np.min(
                [[seconds(way, slices, path) for way in ways] for _ in range(REPEATS)], 0
            )
        print(f"| {form} | {' | '.join(f'{each:.3f}' for each in times)} |", flush=True)


if __name__ == "__main__":
    main()
