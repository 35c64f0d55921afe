"""Look first, paint, then run."""

import json
import shlex
from html import unescape
from pathlib import Path

import numpy as np
import pytest
import tifffile

import smapdask
from smapdask.cli.main import main
from smapdask.volume import Volume

from helpers import easy_scan, files_in, labels_of


def test_a_preview_reads_a_part_and_gives_the_model_of_a_direct_run(tmp_path, monkeypatch, capsys):
    image, truth = (np.tile(part, (10, 2, 4)) for part in easy_scan((50, 80, 80), noise=25))
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", image)
    voxels, read = [], Volume.read
    with monkeypatch.context() as patch:
        patch.setattr(
            Volume, "read", lambda own, box: voxels.append(np.prod(box.shape)) or read(own, box)
        )
        assert main(["preview", "scan.npy", "look", "--classes", "2", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert sum(voxels) < image.size / 2
    assert (found["classes"], "only a sample" in Path(found["report"]).read_text("utf-8")) == (
        2,
        True,
    )
    assert found["intervals"][0][0] < (truth == 1).mean() < found["intervals"][0][1]
    assert Path(found["model"]).read_text() == smapdask.fit(image, 2).to_json()


def test_paint_on_its_planes_steers_the_next_run(tmp_path, monkeypatch, capsys):
    image, truth = easy_scan((30, 60, 64), greys=(50, 120, 190))
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("scan.tif", image)
    line = ["preview", "scan.tif", "look", "--crop", "4:,10:,:", "--classes", "3"]
    assert main(line) == 0
    assert "This is a preview" in capsys.readouterr().out
    phases, page = 1 + (truth == 2), Path("look/report.html").read_text("utf-8")
    for file in Path("look/planes").iterdir():
        plane, z = tifffile.imread(file), int(file.stem[1:])
        assert (plane == image[z, 10:]).all()
        assert f"at z = {z}<" in page
        plane[::8] = phases[z, 10::8]
        tifffile.imwrite(file, plane)
    labels = labels_of(
        "scan.tif", crop="4:,10:,:", scribbles="look/planes", model="look/model.json"
    )
    assert (labels != phases[4:, 10:]).mean() < 0.01
    before = files_in("look")
    assert main([*line, "--overwrite"]) == 2
    assert "painted on" in capsys.readouterr().err
    assert files_in("look") == before
    monkeypatch.chdir("look")
    assert main(shlex.split(unescape(page.split('id="command">')[1].split("<")[0]))[1:]) == 0
    assert main(["preview", "../scan.tif", "phases.ome.zarr", "--overwrite"]) == 2


@pytest.mark.parametrize("shape", [(70, 60), (2, 40, 50), (40, 1, 50)])
def test_flat_images_have_a_preview(shape, tmp_path):
    image, truth = easy_scan(shape)
    found = smapdask.api.preview(image, tmp_path / "look", classes=2)
    assert found.summary["fractions"][0] == pytest.approx((truth == 1).mean(), abs=0.02)
    assert list((tmp_path / "look/planes").iterdir())
