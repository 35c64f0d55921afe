"""A run that is stopped, or whose writes fail, ends in the bytes of an undisturbed one."""

import itertools
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

import smapdask
from smapdask import InputError
from smapdask.cli.main import main
from smapdask.geometry import Box
from smapdask.io.checksums import checksum_of
from smapdask.io.places import remove
from smapdask.job import execution, plan
from smapdask.runtime.grid import Grid, windows
from smapdask.volume import Volume

from helpers import easy_scan, files_in

SHAPE = (40, 100, 300)
JOB = ["--classes", "2", "--chunks", "40"]
FOREIGN_PICKLE = f"{checksum_of([pickle.dumps(os.getcwd)])}\n".encode() + pickle.dumps(os.getcwd)

# The command, which sends itself a signal just after the nth rename onto a matching path.
STOPPED = """
import os, re, sys
from smapdask.job import plan
from smapdask.cli.main import main
from smapdask.runtime import checkpoint

plan.HELD_BYTES = 0
checkpoint.SAVE_SECONDS, checkpoint.MOST_SAVING_SHARE = 0, 1e9
sent, pattern, count, *arguments = sys.argv[1:]
left, replace = [int(count)], os.replace

def watched(old, new):
    replace(old, new)
    if re.search(pattern, str(new)):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), int(sent))

os.replace = os.rename = watched
sys.exit(main(arguments))
"""


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """A TIFF, and the files of its undisturbed result."""
    folder = tmp_path_factory.mktemp("undisturbed")
    tifffile.imwrite(folder / "scan.tif", easy_scan(SHAPE, noise=30)[0], compression="zlib")
    assert main(["segment", str(folder / "scan.tif"), str(folder / "out.zarr"), *JOB]) == 0
    return folder / "scan.tif", files_in(folder / "out.zarr")


@pytest.fixture
def writes(monkeypatch, tmp_path):
    """Counts the blocks that are written to disk, and fails from the one numbered `fail_at`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plan, "HELD_BYTES", 0)  # as for a large scan
    write = Volume.write

    def counted(volume, box, values):
        if not isinstance(volume.array, np.ndarray):
            if counted.count >= counted.fail_at:
                raise OSError(28, "No space left on device")
            counted.count += 1
        write(volume, box, values)

    counted.count, counted.fail_at = 0, np.inf
    monkeypatch.setattr(Volume, "write", counted)
    return counted


def fail(writes, at, *arguments):
    writes.count, writes.fail_at = 0, at
    assert main(["segment", *map(str, arguments)]) == 1
    writes.count, writes.fail_at = 0, np.inf


@pytest.mark.parametrize(
    ("sent", "pattern", "count", "status"),
    [
        pytest.param(signal.SIGKILL, "scratch/.*/c/", 1, -9, id="reading"),
        pytest.param(signal.SIGTERM, "out.zarr/0/c/", 5, 130, id="interrupted"),
        pytest.param(signal.SIGKILL, "out.zarr/0/c/", 12, -9, id="labelling"),
        pytest.param(signal.SIGKILL, "(?<!result)/out.zarr$", 1, -9, id="publishing"),
    ],
)
def test_a_killed_driver(scan, writes, sent, pattern, count, status):
    job = ["segment", str(scan[0]), "out.zarr", *JOB]
    line = [sys.executable, "-c", STOPPED, str(sent.value), pattern, str(count), *job]
    stopped = subprocess.run(line, capture_output=True, text=True)
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (status, False), stopped.stderr
    assert main(["verify", "out.zarr"]) == (0 if pattern.endswith("$") else 1)
    assert main([*job, "--workers", "3"]) == 0
    assert files_in("out.zarr") == scan[1]
    assert os.listdir() == ["out.zarr"]


@pytest.mark.parametrize("method", ["smap", "rjmcmc"])
def test_after_failed_writes_only_the_rest_is_done(scan, writes, capsys, method):
    job = [*JOB, "--method", method, "--preset", "paper", "--workers", "1"]
    assert main(["segment", str(scan[0]), "whole.zarr", *job]) == 0
    total = writes.count
    fail(writes, int(0.7 * total), scan[0], "out.zarr", *job)
    assert "No space left" in capsys.readouterr().err
    assert not Path("out.zarr").exists()
    assert main(["segment", str(scan[0]), "out.zarr", *job]) == 0
    assert "Resuming" in capsys.readouterr().err
    assert 0.3 * total <= writes.count <= 0.3 * total + 2
    assert files_in("out.zarr") == files_in("whole.zarr")


@pytest.mark.parametrize("change", ["input", "option", "lost chunks", "damaged checkpoint"])
def test_old_blocks_never_mix_with_new(scan, writes, capsys, change):
    shutil.copy(scan[0], "scan.tif")
    job = [*JOB, "--preset", "paper"]
    fail(writes, 40, "scan.tif", "out.zarr", *job)
    if change == "input":
        before = os.stat("scan.tif")
        tifffile.imwrite("scan.tif", 255 - tifffile.imread("scan.tif"))
        os.utime("scan.tif", ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "option":
        job += ["--classes", "3"]
    elif change == "lost chunks":
        for chunk in Path().glob("out.zarr.partial/*/scratch/*/c/0/0/0/0"):
            chunk.unlink()
    else:
        next(Path().glob("out.zarr.partial/*/checkpoint/1")).write_bytes(FOREIGN_PICKLE)
    for output in ("out.zarr", "fresh.zarr"):
        assert main(["segment", "scan.tif", output, *job]) == 0
    assert files_in("out.zarr") == files_in("fresh.zarr")
    assert ("Starting again" in capsys.readouterr().err) == (" " in change)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 16
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("output", "pattern"),
    [
        ("out.zarr", "checkpoint/3"),
        ("out.zarr", "scratch/*/c/0/*/*/*"),
        ("out.zarr", "result/*/0/c/0/0/*"),
        ("out.zarr", "result/*/1/c/0/0/*"),
        ("out.tif", "scratch/labels/c/0/0/*"),
    ],
)
def test_a_flipped_bit_is_found_and_its_part_made_again(scan, writes, capsys, output, pattern):
    job = [str(scan[0]), output, *JOB, "--preset", "paper", "--workers", "1"]
    assert main(["segment", *job]) == 0
    total, expected = writes.count, files_in(".")
    for path in Path().iterdir():
        remove(path)
    fail(writes, total - 3, *job)
    for path in Path().glob(f"*.partial/*/{pattern}"):
        flip_a_bit(path)
    assert main(["segment", *job]) == main(["verify", output]) == 0
    assert "keeping what is intact" in (said := capsys.readouterr().err)
    assert "from the beginning" not in said
    assert files_in(".") == expected
    assert writes.count < total


def test_another_build_starts_again(scan, writes, capsys, monkeypatch):
    job = [scan[0], "out.zarr", *JOB, "--preset", "paper"]
    fail(writes, 30, *job)
    monkeypatch.setattr(execution, "installed", lambda: "9.0 (source 0)")
    assert main(["segment", *map(str, job)]) == 0
    assert "another build" in (said := capsys.readouterr().err)
    assert "Resuming" not in said


def test_an_input_that_changes_during_the_run(scan, writes, monkeypatch):
    shutil.copy(scan[0], "scan.tif")

    def touching(*arguments):
        Path("scan.tif").write_bytes(scan[0].read_bytes())
        monkeypatch.setattr(Volume, "write", writes)
        writes(*arguments)

    monkeypatch.setattr(Volume, "write", touching)
    with pytest.raises(InputError, match="changed while"):
        smapdask.segment("scan.tif", 2, preset="paper", output="out.zarr", workers=1)
    assert os.listdir() == ["scan.tif"]


def test_scratch_elsewhere_is_used_and_removed(scan, writes):
    job = [scan[0], "out.zarr", *JOB, "--scratch", "fast"]
    fail(writes, 10, *job)
    assert files_in("fast")
    assert main(["segment", *map(str, job)]) == 0
    assert (files_in("out.zarr"), os.listdir("fast")) == (scan[1], [])


def test_a_killed_worker(scan, cluster, tmp_path):
    with Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill_when_labelling():
            for _ in range(20_000):
                if any(tmp_path.glob("out.zarr.partial/*/result/out.zarr/0/c/*/*/*")):
                    return os.kill(victim, signal.SIGKILL)
                time.sleep(0.003)

        killer = threading.Thread(target=kill_when_labelling)
        killer.start()
        smapdask.segment(scan[0], 2, chunks=40, output=tmp_path / "out.zarr")
        killer.join()
        assert victim not in client.run(os.getpid).values()
    assert files_in(tmp_path / "out.zarr") == scan[1]


@pytest.mark.parametrize("name", ["0/c/0/1/2", "2/c/0/0/0", "0/zarr.json", "model.json"])
@pytest.mark.parametrize("harm", ["missing", "damaged"])
def test_verify_names_the_file(scan, tmp_path, capsys, name, harm):
    output = shutil.copytree(scan[0].with_name("out.zarr"), tmp_path / "copy.zarr")
    assert main(["verify", str(output)]) == 0
    content = bytearray((output / name).read_bytes())
    content[-9] ^= 4
    (output / name).write_bytes(content) if harm == "damaged" else (output / name).unlink()
    assert main(["verify", str(output)]) == 1
    assert f"{name} is {harm}" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["labels.tif", "labels.nii.gz"])
def test_a_file_of_labels(scan, writes, name):
    expected = smapdask.open_volume(scan[0].with_name("out.zarr")).data.compute()
    fail(writes, 12, scan[0], name, *JOB)
    result = smapdask.segment(scan[0], 2, chunks=40, output=name)
    assert np.array_equal(result.labels.compute(), expected)
    assert sorted(os.listdir()) == [name, f"{name}.smapdask"]
    assert main(["verify", name]) == 0
    assert main(["segment", str(scan[0]), name]) == 2
    Path(name).write_bytes(Path(name).read_bytes()[:-1])
    assert main(["verify", name]) == 1
    assert main(["segment", str(scan[0]), name, *JOB, "--preset", "paper", "--overwrite"]) == 0
    assert main(["verify", name]) == 0


@given(st.tuples(*[st.integers(1, 300)] * 3), st.integers(1, 30), st.integers(1, 70))
def test_windows_cover_each_voxel_once(shape, thinnest, most):
    grid, seen = Grid(shape, (32, 64, 32), thinnest), np.zeros(shape, np.uint8)
    for window in windows(Box.whole(grid.counts), most):
        assert np.prod(window.shape) <= most
        for index in itertools.product(*map(range, *window)):
            seen[grid.core(index).slices()] += 1
    assert (seen == 1).all()
