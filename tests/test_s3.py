"""Input, output and scratch on a real S3 server on loopback."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
import s3fs
import zarr

import smapdask
from smapdask.cli.main import main
from smapdask.io import locks
from smapdask.io.places import place, remove

from helpers import command, easy_scan, files_in

JOB = ["--classes", "2", "--chunks", "64", "--preset", "paper"]


@pytest.fixture(scope="module")
def bucket(s3, tmp_path_factory):
    """The files of the local result of s3://scans/scan.zarr."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(locks, "BEAT_SECONDS", 0.3)
        image, folder = easy_scan((30, 70, 140))[0], tmp_path_factory.mktemp("local")
        for path in ("s3://scans/scan.zarr", folder / "scan.zarr"):
            zarr.create_array(path, data=image, chunks=(32, 64, 64))
        assert main(["segment", str(folder / "scan.zarr"), str(folder / "out"), *JOB]) == 0
        yield labels_in(folder / "out")


def labels_in(folder):
    if isinstance(folder, str):
        stored = s3fs.S3FileSystem(use_listings_cache=False)
        files = {name: stored.cat_file(name) for name in stored.find(folder)}
        files = {name.removeprefix(f"{folder}/"): content for name, content in files.items()}
    else:
        files = {str(name): content for name, content in files_in(folder).items()}
    return {name: content for name, content in files.items() if name[0].isdigit()}


def test_in_and_out(bucket, capsys):
    job = ["segment", "s3://scans/scan.zarr", "s3://scans/a/é [1].ome.zarr", *JOB, "--json"]
    assert main(job) == 0
    files = json.loads(capsys.readouterr().out)
    assert files["labels"] == "s3://scans/a/é [1].ome.zarr/0"
    assert smapdask.Model.load(place(files["model"])).classes == 2
    assert labels_in("scans/a/é [1].ome.zarr") == bucket
    assert [entry.name for entry in place("s3://scans/a").iterdir()] == ["é [1].ome.zarr"]
    assert main(job) == 2
    assert main([*job, "--overwrite"]) == main(["verify", job[2]]) == 0
    remove(place(f"{job[2]}/0/c/0/0/1"))
    assert main(["verify", job[2]]) == 1


def test_scratch_alone_and_a_file_of_labels(bucket, tmp_path):
    scan = ["segment", "s3://scans/scan.zarr"]
    assert main([*scan, str(tmp_path / "out"), *JOB, "--scratch", "s3://scans/scratch"]) == 0
    assert labels_in(tmp_path / "out") == bucket
    assert not place("s3://scans/scratch").exists()
    assert main([*scan, "s3://scans/b.tif", *JOB]) == main(["verify", "s3://scans/b.tif"]) == 0


def test_a_live_run_keeps_its_output_and_a_killed_one_is_resumed(bucket, capsys):
    job = ["segment", "s3://scans/scan.zarr", "s3://scans/c.zarr", *JOB]
    with locks.locked(place("s3://scans/c.zarr.partial")):
        assert main(job) == 2
    assert "another run" in capsys.readouterr().err
    stored = s3fs.S3FileSystem(use_listings_cache=False)
    with subprocess.Popen([sys.executable, "-m", "smapdask", *job]) as run:
        while run.poll() is None and "/c/" not in "".join(stored.find("scans/c.zarr.partial")):
            time.sleep(0.05)
        os.kill(run.pid, signal.SIGKILL)
    assert main(job) == 0
    assert "Resuming" in capsys.readouterr().err
    assert labels_in("scans/c.zarr") == bucket


def test_a_missing_bucket_is_named(bucket, capsys):
    assert main(["segment", "s3://scans/scan.zarr", "s3://absent/out.zarr", *JOB]) == 2
    assert "s3://absent/out.zarr" in capsys.readouterr().err


def test_the_command_ends_without_complaints(bucket):
    done = command("segment", "s3://scans/scan.zarr", "s3://scans/quiet.zarr", *JOB)
    assert (done.returncode, "Unclosed" in done.stderr) == (0, False), done.stderr
