"""Times the copy of large slices into scratch storage, against decoding and writing them once.

    python benchmarks/ingest.py [SLICES]

The references decode each slice with tifffile on as many threads. One writes it as a bare file,
which nothing could read in cubes; the other as one chunk of an uncompressed Zarr array.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile

EDGE, WORKERS, TASK_BYTES = 4000, 2, 150_000_000
REPEATS, PLAIN_REPEATS = 3, 10  # a plain copy is mostly the system's time, which varies widely
FORMS = {
    "plain": {},
    "deflate, strips": {"compression": "zlib"},
    "deflate, one strip": {"compression": "zlib", "rowsperstrip": EDGE},
    "LZW, a strip a row": {"compression": "lzw", "rowsperstrip": 1},
    "LZW, one strip": {"compression": "lzw", "rowsperstrip": EDGE},
}


def write_slices(folder, count, options):
    random = np.random.default_rng(0)
    phases = np.kron(random.integers(1, 4, (EDGE // 40,) * 2), np.full((40, 40), 9000))
    folder.mkdir()
    plane = (phases + random.normal(0, 600, phases.shape)).astype(np.uint16)
    tifffile.imwrite(folder / "0000.tif", plane, **options)
    for number in range(1, count):
        shutil.copyfile(folder / "0000.tif", folder / f"{number:04}.tif")


def each_slice(folder, write):
    def copy(path):
        write(int(path.stem), tifffile.imread(path, maxworkers=1))

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(copy, sorted(folder.iterdir())))


def to_files(folder, scratch):
    return lambda: each_slice(folder, lambda z, plane: plane.tofile(scratch / str(z)))


def to_zarr(folder, scratch):
    import zarr

    shape = len(list(folder.iterdir())), EDGE, EDGE
    array = zarr.create_array(
        scratch,
        shape=shape,
        chunks=(1, EDGE, EDGE),
        dtype="u2",
        compressors=None,
        config={"write_empty_chunks": True},
    )
    return lambda: each_slice(folder, array.__setitem__)


def by_ingest(folder, scratch):
    import dask.array  # noqa: F401  (imports are no part of the time)
    import zarr  # noqa: F401

    from smapdask import open_volume
    from smapdask.job.ingest import ingest
    from smapdask.runtime.runner import Runner
    from smapdask.runtime.scratch import Scratch

    runner = Runner(WORKERS, scratch=Scratch(scratch), task_bytes=TASK_BYTES)
    return lambda: ingest(runner, open_volume(folder))


def measure(way, folder):
    """In a process of its own: seconds, CPU seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        run = globals()[way](folder, Path(scratch))
        wall, cpu = time.perf_counter(), time.process_time()
        run()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    status = Path("/proc/self/status").read_text()
    print(json.dumps([wall, cpu, int(status.split("VmHWM:")[1].split()[0]) / 1000]))


def best(way, folder, repeats):
    line = [sys.executable, __file__, way, str(folder)]
    runs = np.array([json.loads(subprocess.check_output(line)) for _ in range(repeats)])
    return runs[:, 0].min(), runs[:, 1].min(), runs[:, 2].max()


def main(count):
    print(f"{count} slices of {EDGE} x {EDGE} uint16; seconds (CPU seconds)\n")
    print("| Slices | To bare files | To Zarr planes | Ingest | Peak MB |")
    print("|---|---|---|---|---|")
    for name, options in FORMS.items():
        with tempfile.TemporaryDirectory() as top:
            write_slices(folder := Path(top) / "slices", count, options)
            files, planes, ours = (
                best(way, folder, REPEATS if options else PLAIN_REPEATS)
                for way in ("to_files", "to_zarr", "by_ingest")
            )
        cells = " | ".join(f"{each[0]:.2f} ({each[1]:.2f})" for each in (files, planes, ours))
        print(f"| {name} | {cells} | {ours[2]:.0f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        measure(sys.argv[1], Path(sys.argv[2]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 32)
