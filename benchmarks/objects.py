"""The speed of `measure` beside its peers at 512³, and its memory at 4 Gvoxel.

python benchmarks/objects.py [objects] [thickness] [large]
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import zarr
from scipy import ndimage

import smapdask

import phantoms
from timing import fastest, time_call, time_process

EDGE = 512
PROPERTIES = ("label", "area", "equivalent_diameter_area", "centroid", "bbox")


def scattered_balls(edge, cells, count, seed=0):
    """Label 1 in 2: `count` balls of random sizes, each in its own cell of a lattice."""
    random, labels = np.random.default_rng(seed), np.full((edge,) * 3, 2, np.uint8)
    cell = edge // cells
    places = np.indices((cell,) * 3)
    stamps = []
    for radius in random.uniform(1.2, cell / 2 - 0.5, 200):
        centre = random.uniform(radius - 1, cell - 1 - radius, (3, 1, 1, 1))
        stamps.append(2 - (((places - centre) ** 2).sum(axis=0) < radius**2))
    corners = np.argwhere(np.ones((cells,) * 3)) * edge // cells
    for z, y, x in random.permutation(corners)[:count]:
        labels[z : z + cell, y : y + cell, x : x + cell] = stamps[random.integers(len(stamps))]
    return labels


def network():
    """Connected pores, 11 voxels thick on average, in 31% of the volume."""
    inside = phantoms.field(np.random.default_rng(0), (EDGE // 2,) * 3, 4) > 0.5
    return np.tile(2 - inside.astype(np.uint8), (2, 2, 2))


def ours(labels, part):
    return smapdask.measure(labels, 1, only=part)


def scipy_and_skimage(labels):
    from skimage.measure import regionprops_table

    return regionprops_table(ndimage.label(labels == 1)[0], properties=PROPERTIES)


def dask_image(labels):
    import dask.array as da
    from dask_image.ndmeasure import label

    return da.compute(*label(da.from_array(labels, chunks=256) == 1))


def porespy(labels):
    import porespy

    return porespy.filters.local_thickness(labels == 1)


def compare(title, labels, part, peers):
    for function in (partial(ours, part=part), *peers):  # imports and compilers
        function(labels[:64, :64, :64])
    (own,) = fastest([partial(time_call, partial(ours, labels, part))])
    print(f"| {title} | smapdask | {own.seconds:.2f} | {own.cpu_seconds:.2f} | | |", flush=True)
    for peer in peers:
        seconds, cpu, _ = time_call(partial(peer, labels))
        ratios = f"{seconds / own.seconds:.1f} | {cpu / own.cpu_seconds:.1f}"
        print(f"| | {peer.__name__} | {seconds:.2f} | {cpu:.2f} | {ratios} |", flush=True)


def large():
    """256 equal chunks, hard links of one another. Their balls are cut by the chunks' faces."""
    tile = np.roll(scattered_balls(256, 35, 39_500), (3, 3, 3), (0, 1, 2))
    with tempfile.TemporaryDirectory() as folder:
        source, output, counts = Path(folder, "labels.zarr"), Path(folder, "out"), (4, 8, 8)
        shape = tuple(256 * count for count in counts)
        stored = zarr.create_array(source, shape=shape, chunks=tile.shape, dtype=np.uint8)
        stored[:256, :256, :256] = tile
        for index in list(np.ndindex(counts))[1:]:
            (file := Path(source, "c", *map(str, index))).parent.mkdir(parents=True, exist_ok=True)
            file.hardlink_to(source / "c/0/0/0")
        command = [sys.executable, "-m", "smapdask", "measure", source, output, "--phase", "1"]
        seconds, cpu, peak_mb = time_process(*command, "--memory", "2GB")
        found = json.loads((output / "measured.json").read_text())["objects"]
        table_mb = (output / "objects.csv").stat().st_size / 1e6
    # Each further tile along an axis adds the same number, so the corners of 2 x 2 x 2 tell.
    expected = sum(
        ndimage.label(np.tile(tile == 1, np.add(corner, 1)))[1]
        * np.prod(np.where(corner, np.subtract(counts, 1), np.subtract(2, counts)))
        for corner in np.ndindex(2, 2, 2)
    )
    print(f"{stored.size / 1e9:.1f} Gvoxel: {found:,} objects, and {expected:,} by SciPy")
    print(f"{seconds:.0f} s, {cpu:.0f} CPU s, peak {peak_mb:.0f} MB, table {table_mb:.0f} MB")


def main(parts):
    balls = scattered_balls(EDGE, 47, 100_000)
    print("| Job | By | Seconds | CPU seconds | Times ours | By CPU |\n" + "|---" * 6 + "|")
    if "objects" in parts:
        count = ours(balls, "objects").objects
        compare(f"{count:,} objects", balls, "objects", [scipy_and_skimage, dask_image])
    if "thickness" in parts:
        compare("Their thickness", balls, "thickness", [porespy])
        compare("Thickness of a network", network(), "thickness", [porespy])
    if "large" in parts:
        large()


if __name__ == "__main__":
    main(sys.argv[1:] or ["objects", "thickness", "large"])
