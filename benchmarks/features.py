"""The seconds that each feature takes through the command, the API and a running cluster.

python benchmarks/features.py [--edges N ...] [--seed N] [FEATURE ...]

Each scan is a simulated cube of two phases in Zarr. What the run found shows that the feature ran.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr
from scipy import ndimage

import phantoms
from timing import local_cluster, save_zarr, time_process

API = """
import json, sys, smapdask
smapdask.segment(sys.argv[1], output=sys.argv[2], **json.loads(sys.argv[3]))
"""
PERIOD, PORE, CONTRAST, NOISE = 128, 70, 80, 14


class Scans:
    """Each method gives the solid's share of each voxel as the scanner sees it, and the options."""

    def __init__(self, folder, edge, seed):
        self.folder, self.edge, self.random = folder, edge, np.random.default_rng(seed)
        solid = np.float32(phantoms.field(self.random, (PERIOD,) * 3, 4) > -0.6)
        clean = ndimage.gaussian_filter(solid, 0.8, mode="wrap")
        self.clean = np.tile(clean, (-(-edge // PERIOD),) * 3)[:edge, :edge, :edge]
        self.radius = np.hypot(*np.ogrid[-1 : 1 : 1j * edge, -1 : 1 : 1j * edge], dtype="f4")

    def stored(self, shares, name="scan"):
        image = np.empty(shares.shape, np.uint8)
        for plane in np.ndindex(shares.shape[:-2]):
            noise = NOISE * phantoms.noise(self.random, shares.shape[-2:])
            image[plane] = phantoms.as_uint8(PORE + CONTRAST * shares[plane] + noise)
        if image.ndim == 3:
            return save_zarr(image, self.folder / f"{name}.zarr")
        path, form = self.folder / f"{name}.zarr", {"dimension_names": "tzyx", "overwrite": True}
        zarr.create_array(path, data=image, chunks=(1, 256, 256, 256), **form)
        return path

    def plain(self):
        return self.clean, {}

    def in_air(self):
        return self.clean * (self.radius < 0.85), {}

    def shading(self):
        return (self.clean + 1) * (1 + 0.15 * self.radius**2) - 1, {}

    def step(self):
        return self.clean + np.float32(0.4 * (np.arange(self.edge) > self.edge // 3))[
            :, None, None
        ], {}

    def rings(self):
        profile = ndimage.gaussian_filter1d(self.random.standard_t(3, 2 * self.edge), 1.2)
        offsets = np.float32(0.2 * profile / profile.std())[np.int32(self.radius * self.edge)]
        return self.clean + offsets, {}

    def curtains(self):
        stripes = phantoms.field(self.random, (self.edge, 1, self.edge), (2, 0, 1))
        return self.clean + 0.25 * stripes, {}

    def shine_through(self):
        seen = self.clean.copy()
        for z in range(len(seen) - 2, -1, -1):
            seen[z] += (1 - seen[z]) * 0.7 * seen[z + 1]
        return seen, {}

    def rare_phase(self):
        seen = self.clean.copy()
        for corner in self.random.integers(0, self.edge - 10, (3, 3)):
            seen[*map(slice, corner, corner + 10)] = 2.2
        return seen, {}

    def scribbles(self):
        rows = ["axis-0,axis-1,axis-2,class"]
        for label, places in enumerate((self.clean[9] < 0.02, self.clean[9] > 0.98), start=1):
            rows += [f"9,{y},{x},{label}" for y, x in self.random.choice(np.argwhere(places), 20)]
        (points := self.folder / "points.csv").write_text("\n".join(rows))
        return self.clean, {"scribbles": str(points)}

    def saved_model(self):
        first, model = self.stored(self.clean[:PERIOD], "first"), self.folder / "first"
        time_process(sys.executable, "-m", "smapdask", "preview", first, model, "--overwrite")
        return 1.1 * self.clean + 0.1, {"model": str(model / "model.json")}

    def two_times(self):
        return np.array([self.clean, 1.05 * self.clean]), {"time": "all"}

    def preview(self):
        return self.clean, {}


FEATURES = [name for name in vars(Scans) if name[0] != "_" and name != "stored"]


def timed(scans, feature, address):
    shares, options = getattr(scans, feature)()
    source, output = scans.stored(shares), scans.folder / f"{feature}.ome.zarr"
    verb, flags = "segment", [f"--{key}={value}" for key, value in options.items()]
    if feature == "preview":  # it has no other way in
        verb, output = feature, output.with_name(feature)
    command = [sys.executable, "-m", "smapdask", verb, source, output, "--overwrite", *flags]
    api = [sys.executable, "-c", API, source, output]
    jobs = [command, [*api, json.dumps(options | {"overwrite": True})]]
    jobs.append([*command, "--scheduler", address])
    seconds = [time_process(*job).seconds for job in jobs[: 3 if verb == "segment" else 1]]
    summary = json.loads((output / "summary.json").read_text())
    found = summary["findings"]
    return seconds, summary["classes"], found[-1] if isinstance(found, list) else found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=FEATURES)
    parser.add_argument("--edges", nargs="+", type=int, default=[128, 768])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, local_cluster(2) as cluster:
        timed(Scans(Path(folder), 128, 99), "plain", address := cluster.scheduler_address)
        for edge in arguments.edges:
            print(f"\n| {edge}³ | Command | API | Cluster | Classes | Found |\n" + "|---" * 6 + "|")
            scans = Scans(Path(folder), edge, arguments.seed)
            for feature in arguments.features:
                seconds, classes, found = timed(scans, feature, address)
                cells = [f"{each:.1f}" for each in seconds] + [""] * (3 - len(seconds))
                row = feature, *cells, str(classes), ", ".join(key for key in found if found[key])
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
