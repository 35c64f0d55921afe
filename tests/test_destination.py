"""A run removes only what a result's own list names, and refuses a bad output before any work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from smapdask.cli.main import main
from smapdask.io import destination
from smapdask.io.places import holds

from helpers import easy_scan, files_in


@pytest.fixture
def segment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save(scan := tmp_path / "scan.npy", easy_scan((8, 24, 24))[0])
    return lambda *words: main(["segment", str(scan), *words, "--classes=2", "--preset=paper"])


def stop_publishing(segment, monkeypatch, renames, *words):
    left, rename = iter(range(renames)), Path.rename

    def failing(old, new):
        if next(left, None) is None:
            raise OSError(5, "Input/output error")
        return rename(old, new)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", failing)
        assert segment(*words) == 1
    assert Path(f"{words[0]}.partial", destination.PUBLISHING).exists()


@pytest.mark.parametrize("mine", ["out/notes.txt", "out/summary.json", "out/0/a", "out.tif"])
def test_files_put_in_the_output_after_a_failed_publishing_stay(segment, monkeypatch, mine):
    output = Path(mine).parts[0]
    stop_publishing(segment, monkeypatch, int(output == "out.tif"), output)
    Path(mine).parent.mkdir(parents=True, exist_ok=True)
    Path(mine).write_text("keep me")
    assert segment(output) == 2
    assert Path(mine).read_text() == "keep me"


@pytest.mark.parametrize(("output", "renames"), [("out", 0), *(("a.tif", n) for n in range(4))])
def test_a_replacement_that_was_stopped_is_finished(segment, monkeypatch, output, renames):
    assert segment(output) == 0
    stop_publishing(segment, monkeypatch, renames, output, "--overwrite")
    assert segment(output) == main(["verify", output]) == 0
    assert not Path(f"{output}.partial").exists()


@pytest.mark.parametrize("mine", ["2024/notes.txt", "0/c/0/0/7", "traces.json", "empty/"])
def test_what_was_added_to_a_result_is_never_overwritten(segment, capsys, mine):
    assert segment("out") == 0
    os.makedirs(os.path.dirname(f"out/{mine}"), exist_ok=True)
    mine.endswith("/") or Path("out", mine).write_text("keep me")
    before = files_in("out")
    assert segment("out", "--overwrite") == 2
    assert f"{mine.partition('/')[0]}" in capsys.readouterr().err.partition("was added")[0]
    assert files_in("out") == before
    assert Path("out", mine).exists()


def test_files_beside_a_stopped_run_stay(segment, monkeypatch):
    stop_publishing(segment, monkeypatch, 0, "out")
    Path("out.partial/job-notes.txt").write_text("keep me")
    assert segment("out") == 0
    assert os.listdir("out.partial") == ["job-notes.txt"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (".", "the current folder"),
        ("../loop", "loop of symbolic links"),
        ("../loop/out", "loop of symbolic links"),
        ("out --scratch ../loop", "loop of symbolic links"),
        ("out --scratch out/fast", "--scratch"),
        ("out --scratch out.partial", "--scratch"),
        ("a.tif --scratch a.tif.smapdask/fast", "--scratch"),
    ],
)
def test_an_output_that_could_not_be_put_in_place_is_refused(segment, capsys, words, cause):
    os.symlink("loop", "loop")
    os.mkdir("here")
    os.chdir("here")
    assert segment(*words.split()) == 2
    assert cause in capsys.readouterr().err
    assert not os.listdir()


def test_the_guard_reads_windows_paths():
    scans = PureWindowsPath(r"D:\ct\scans")
    assert holds(scans, scans / "a" / "out.zarr")
    assert holds(scans, scans)
    assert not holds(scans, PureWindowsPath(r"D:\ct\scans 2"))


def test_a_mount_point_is_refused_and_a_folder_in_it_works(segment):
    os.mkdir("disk")
    os.mkdir("out")
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount --bind disk out"
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("it needs a mount of its own")
    job = f"{sys.executable} -m smapdask segment scan.npy --classes 2 --preset paper"
    line = f"{mount} && ! {job} out && {job} out/a.zarr"
    done = subprocess.run([*private, line], capture_output=True, text=True)
    assert (done.returncode, "is a mount point" in done.stderr) == (0, True), done.stderr
    assert sorted(os.listdir()) == ["disk", "out", "scan.npy"]
    assert main(["verify", "disk/a.zarr"]) == 0
