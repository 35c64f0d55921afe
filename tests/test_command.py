import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import zarr
from filelock import FileLock
from ome_zarr_models.v05.image_label import ImageLabel

import smapdask
from smapdask.cli.main import main

from helpers import SHARED, command, easy_scan, files_in, needs_shared


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, truth = easy_scan((20, 150, 300))
    metadata = {"axes": "ZYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("scan.tif", image, imagej=True, resolution=(2, 2), metadata=metadata)
    return truth


def test_segment_writes_valid_ome_zarr(scan, tmp_path):
    done = command("segment", "scan.tif", "[b]é out.ome.zarr", "--classes", 2, "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    labels = zarr.open_array(summary["labels"])[:]
    assert (labels != scan).mean() < 0.01
    assert summary["fractions"][0] == pytest.approx((labels == 1).mean())
    assert smapdask.Model.load(summary["model"]).classes == summary["classes"] == 2
    assert os.path.exists(summary["report"])
    group = zarr.open_group("[b]é out.ome.zarr", mode="r")
    assert len(ImageLabel.from_zarr(group).attributes.ome.multiscales[0].datasets) == 3
    assert (group["1"][:] == labels[:, ::2, ::2]).all()
    reopened = smapdask.open_volume("[b]é out.ome.zarr")
    assert (reopened.spacing, reopened.unit) == ((2, 0.5, 0.5), "micrometer")
    assert sorted(os.listdir()) == ["[b]é out.ome.zarr", "scan.tif"]


def test_segment_closes_with_a_table(scan, capsys):
    assert main(["segment", "scan.tif", "out.ome.zarr", "--classes", "2"]) == 0
    shares = re.findall(r"^ +\d +([\d.]+)%", capsys.readouterr().out, re.MULTILINE)
    assert float(shares[0]) == pytest.approx(100 * (scan == 1).mean(), abs=0.5)


def test_inspect(scan):
    facts = json.loads(command("inspect", "scan.tif", "--json").stdout)
    expected = {"shape": [20, 150, 300], "channels": 1, "dtype": "uint8", "spacing": [2, 0.5, 0.5]}
    assert facts.items() >= expected.items()
    assert "2 x 0.5 x 0.5 micrometer" in command("inspect", "scan.tif").stdout


def test_the_demo_beats_thresholds(tmp_path):
    done = command("demo", tmp_path / "demo")
    ours, thresholds = map(float, re.findall(r"([\d.]+)%", done.stdout.splitlines()[-1]))
    assert ours < 2 < 20 < thresholds


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    np.save(tmp_path / "labels.npy", np.eye(9, dtype=np.uint8) + 1)
    job = "measure", tmp_path / "labels.npy", tmp_path / "out", "--phase", 2, "--overwrite"
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    assert ["Compiling" in command(*job, env=env).stderr for _ in range(2)] == [True, False]


def test_kernels_run_without_a_cache_folder(tmp_path):
    (tmp_path / "file").touch()
    script = (
        "import numpy as np; from smapdask.kernels.grey import encode;"
        "codes = np.empty(1, 'u2'); encode(np.ones(1, 'u1'), 0, 1, 9, codes); print(codes)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file")}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"[2]\n"


def test_help_imports_nothing_heavy():
    imports = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "argparse" in imports
    assert not re.search(r"\| +(numpy|dask|numba|zarr)$", imports, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("segment absent.tif out.zarr --classes 2", "absent.tif does not exist"),
        ("segment notes/a.txt out.zarr --classes 2", "a.txt is in no format"),
        ("segment notes out.zarr --classes 2", "no TIFF slices"),
        ("segment scan.tif out.zarr --classes 0", "classes must be"),
        ("segment scan.tif out.zarr --classes two", "--classes"),
        ("segment scan.tif out.zarr --classes 2 --spacing 1,2", "spacing needs"),
        ("segment scan.tif out.zarr --classes 2 --unit furlong", "unknown unit"),
        ("segment scan.tif out.zarr --model notes/a.txt", "a.txt as a model"),
        ("segment scan.tif scan.tif --classes 2 --overwrite", "is the input"),
        ("segment scan.tif . --classes 2 --overwrite", "contains the input"),
        ("segment scan.tif notes --classes 2 --overwrite", "not a smapdask result"),
        ("segment scan.tif notes/a.txt/out.zarr --classes 2", "cannot write"),
        ("segment scan.tif mine --classes 2", "in the way"),
        ("segment scan.tif", "OUTPUT"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_destroys_nothing(scan, tmp_path, capsys, arguments, cause):
    for folder in ("notes", "mine.partial"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.txt").write_text("keep me")
    before = files_in(tmp_path)
    assert main(arguments.split()) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.count("\n") == 1
    assert cause in printed.err
    assert files_in(tmp_path) == before


def test_an_earlier_result_is_replaced_only_on_request_and_by_a_complete_one(scan):
    smapdask.segment("scan.tif", 2, output="out.zarr")
    before = files_in("out.zarr")
    with pytest.raises(smapdask.InputError, match="--overwrite"):
        smapdask.segment("scan.tif", 3, output="out.zarr")
    with pytest.raises(smapdask.InputError, match="constant"):
        smapdask.segment(np.ones((9, 9)), 2, output="out.zarr", overwrite=True)
    assert files_in("out.zarr") == before
    assert smapdask.segment("scan.tif", 3, output="out.zarr", overwrite=True).classes == 3
    tifffile.imwrite("out.zarr/figure.tif", scan)
    with pytest.raises(smapdask.InputError, match=r"figure\.tif was added"):
        smapdask.segment("scan.tif", 2, output="out.zarr", overwrite=True)


def test_two_runs_cannot_share_an_output(scan, tmp_path):
    (tmp_path / "out.zarr.partial").mkdir()
    (tmp_path / "out.zarr.partial" / "INCOMPLETE").touch()
    with FileLock(tmp_path / "out.zarr.partial" / "lock"):
        done = command("segment", "scan.tif", "out.zarr", "--classes", 2)
    assert (done.returncode, done.stderr) == (2, "smapdask: another run is writing out.zarr\n")


@needs_shared
def test_the_bone_scan(tmp_path):
    slices = SHARED / "data/formats/slices/bone_ct"
    done = command("segment", slices, tmp_path / "bone.ome.zarr", "--classes", 2, "--json")
    labels = zarr.open_array(json.loads(done.stdout)["labels"])[:]
    image = smapdask.open_volume(slices).data.compute()
    assert (labels[image < 30] == 1).mean() > 0.99
    assert (labels[image > 130] == 2).mean() > 0.99


def test_warnings_stand_above_the_table(scan, capsys):
    assert (
        main(["segment", "scan.tif", "out.ome.zarr", "--crop", ":,:50,:50", "--classes", "3"]) == 0
    )
    assert capsys.readouterr().out.startswith("Warning: The scan shows only 2 classes")
