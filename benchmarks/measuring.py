"""Prints the errors of areas, and what the measurements and the documents cost in CPU time."""

import pickle
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import smapdask
from smapdask.geometry import Box, Level
from smapdask.job.documents import write_documents
from smapdask.kernels.lattice import Lattice
from smapdask.measure.interfaces import interface_areas
from smapdask.measure.label_counts import count_labels

import phantoms

EDGE = 256


def seconds(function, *arguments):
    return min(timeit.repeat(lambda: function(*arguments), timer=time.thread_time, number=1))


def area(inside, spacing):
    shape = inside.shape
    crossings, _ = count_labels(Lattice.of(inside + 1), (0, 0, 0), Box.whole(shape), shape, 2)
    return interface_areas(crossings, Level(shape, spacing))[0, 1]


def area_errors(spacing):
    """Of three spheres, then of planes across z and x."""
    z, y, x = np.meshgrid(*(np.arange(-30, 30, step) + 0.3 for step in spacing), indexing="ij")
    for radius in (5, 10, 24):
        yield area(z**2 + y**2 + x**2 < radius**2, spacing) / (4 * np.pi * radius**2) - 1
    for across in (z, x):
        yield area(across < 0, spacing) / 60**2 - 1


def main():
    for spacing in ((1, 1, 1), (2, 1, 1), (5, 1, 1)):
        print(f"| {str(spacing)[1:-1]} |", *(f"{error:+.1%} |" for error in area_errors(spacing)))

    random, shape = np.random.default_rng(0), (EDGE,) * 3
    for classes in (2, 3, 4, 8):
        labels = Lattice.of(np.tile(phantoms.regions(random, (64,) * 3, classes, 4) + 1, (4,) * 3))
        took = seconds(count_labels, labels, (0, 0, 0), Box.whole(shape), shape, classes)
        print(f"Interfaces and profiles, {classes} classes: {1e9 * took / EDGE**3:.2f} ns a voxel")

    # No size has larger pictures than this.
    image = np.tile(phantoms.make("blobs", (88,) * 3)[0], (4,) * 3)
    result = smapdask.segment(image, 4, preset="paper")
    with tempfile.TemporaryDirectory() as folder:
        started = time.thread_time()
        write_documents(result, Path(folder))
        print(f"Documents: {time.thread_time() - started:.2f} s")
        print(f"Report: {Path(folder, 'report.html').stat().st_size / 1e6:.1f} MB")
    print(f"Pictures: {len(pickle.dumps(result.exhibits.pictures)) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
