"""A large core in air with rings and beam hardening: right, within its memory, and repeatable.

python benchmarks/cores.py
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr
from scipy import ndimage

import phantoms
from timing import time_process

EDGE, WIDTH, RADIUS = 256, 1024, 430


def make_core(path, depth, grain, flawed):
    """Returns the truth of each slab, with 0 for air. Later slabs are links to the first two."""
    random, across = np.random.default_rng(1), (1, WIDTH // EDGE, WIDTH // EDGE)
    radius = np.hypot(*np.ogrid[-500 : WIDTH - 500, -520 : WIDTH - 520], dtype=np.float32)
    solid = phantoms.field(random, (EDGE,) * 3, grain) > -0.7  # it tiles seamlessly
    clean = ndimage.gaussian_filter(np.float32(solid), 0.8, mode="wrap")
    inside, gain, offset = (RADIUS - radius).clip(-1, 1) / 2 + 0.5, 90, 60
    if flawed:
        rings = ndimage.gaussian_filter1d(random.standard_t(3, 4 * WIDTH), 1.5)
        gain *= 0.8 + 0.4 * (radius / RADIUS) ** 2
        offset += np.float32(15 * rings / rings.std())[np.int32(2 * radius)]
    scan = zarr.create_array(path, shape=(depth, WIDTH, WIDTH), chunks=(EDGE,) * 3, dtype="u1")
    for slab in range(2):
        planes = (offset + gain * inside * np.tile(plane, across[1:]) for plane in clean)
        noisy = (plane + 15 * phantoms.noise(random, plane.shape) for plane in planes)
        scan[slab * EDGE : (slab + 1) * EDGE] = np.array(list(map(phantoms.as_uint8, noisy)))
    for slab in range(2, depth // EDGE):
        for y, x in np.ndindex(across[1:]):
            (link := Path(path, f"c/{slab}/{y}/{x}")).parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(Path(path, f"c/{slab % 2}/{y}/{x}"))
    return np.tile(solid + np.uint8(1), across) * (radius < RADIUS)


def main(folder):
    truth, results = make_core(folder / "scan.zarr", WIDTH, 4, True), []
    for options in (["--memory", "1GB"], ["--chunks", "200", "--workers", "3"]):
        output = folder / f"{len(results)}.ome.zarr"
        command = sys.executable, "-m", "smapdask", "segment", folder / "scan.zarr", output
        seconds, _, peak_mb = time_process(*command, *options)
        summary = json.loads((output / "summary.json").read_text())
        print(*options, f"{seconds:.0f} s, {peak_mb:.0f} MB", *summary["findings"])
        print(summary["fractions"], summary["intervals"], summary["warnings"])
        results.append(zarr.open_array(output / "0"))
    table, are_equal = np.zeros(9, int), True
    for z in range(0, WIDTH, EDGE):
        first, second = (each[z : z + EDGE] for each in results)
        are_equal &= np.array_equal(first, second)
        table += sum(np.bincount(plane.ravel(), minlength=9) for plane in 3 * first + truth)
    kept = table.reshape(3, 3)[1:]
    print(f"True porosity {kept[:, 1].sum() / kept.sum():.2%}, the same labels: {are_equal}")
    print(f"Wrong {1 - kept[:, 1:].trace() / kept.sum():.2%}, air inside {kept[:, 0].sum()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
