"""One model through time: greys that move, phases that vanish, and `--time all`."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import series
import tifffile
import zarr
from ome_zarr_models.v05 import Image, ImageLabel

import smapdask
from smapdask.cli.main import main

from helpers import easy_scan, labels_of


@pytest.fixture(scope="module")
def moving():
    images, fractions = series.make((50, 120, 190), 10, 0.7, (40, 56, 56), seed=7)
    return images, fractions, smapdask.fit(images[0], 3)


def test_every_time_point_gets_its_fractions_in_one_ome_zarr(moving, tmp_path, capsys):
    (images, fractions, model), output = moving, tmp_path / "out.ome.zarr"
    tifffile.imwrite(tmp_path / "scan.tif", images, imagej=True, metadata={"axes": "TZYX"})
    line = ["segment", f"{tmp_path}/scan.tif", str(output), "--time", "all", "--names", "a,<b>,c"]
    assert main([*line, "--probabilities", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert np.abs(found["fractions"] - fractions).max() < 0.005
    labels, group = zarr.open_array(found["labels"])[:], zarr.open_group(output, mode="r")
    assert ImageLabel.from_zarr(group).ome_attributes.multiscales[0].axes[0].type == "time"
    assert Image.from_zarr(group["probabilities"]).ome_attributes.multiscales[0].ndim == 5
    assert (labels[0] == labels_of(images[0], model=model)).all()
    assert (group["1"][:] == labels[:, ::2, ::2, ::2]).all()
    assert (group["probabilities/0"][:].argmax(axis=1) + 1 != labels).mean() < 1e-3
    with open(found["table"], newline="") as file:
        shares = [float(row["fraction"]) for row in csv.DictReader(file) if row["name"] == "a"]
    assert shares == (labels == 1).mean(axis=(1, 2, 3)).tolist()
    page = Path(found["report"]).read_text("utf-8")
    assert (page.count("<svg"), "&lt;b&gt;" in page, "gain 1.0" in page) == (3, True, True)
    assert main(["verify", str(output)]) == 0


@pytest.mark.parametrize(
    ("is_version_1", "changes"), [(False, [(3, 1), (4, 1), (1, 200)]), (True, [(2, 1), (3, 1)])]
)
def test_a_saved_model_follows_only_greys_that_have_moved(moving, is_version_1, changes):
    images, fractions, model = moving
    model = replace(model, landmarks=None) if is_version_1 else model
    assert "greys_followed" not in smapdask.segment(images[0], model=model).findings
    for time, scale in changes:
        found = smapdask.segment(scale * images[time], model=model)
        assert any("mistaken" in warning for warning in found.warnings) >= is_version_1
        assert found.fractions == pytest.approx(fractions[time], abs=0.006)
        assert found.findings["greys_followed"]["gain"] == [
            pytest.approx(scale * series.POINTS[time][2], rel=0.03)
        ]
        assert found.model.to_json() == model.to_json()


def test_each_channel_moves_by_itself():
    first, second = (easy_scan(greys=(60, 110, 180), seed=seed) for seed in (0, 1))
    noise = np.random.default_rng(0).normal(0, 15, first[1].shape)
    images = [np.stack([image, 40.0 * (truth == 2) + noise]) for image, truth in (first, second)]
    model = smapdask.fit(images[0], 3, channel_axis=0)
    moved = images[1] * [[[[1.1]]], [[[0.9]]]] + [[[[20]]], [[[-15]]]]
    assert (labels_of(moved, model=model, channel_axis=0) != second[1]).mean() < 0.01


def test_the_report_has_the_noise_of_this_scan():
    model = smapdask.fit(easy_scan((90, 90), noise=16)[0], 2)
    report = smapdask.segment(easy_scan((90, 90), noise=3, seed=1)[0], model=model).report()
    assert float(report.split("grey values</td><td>")[1].split("<")[0]) == pytest.approx(3, abs=0.3)


def test_a_phase_that_appears_later_gets_its_class():
    solid, (porous, truth) = easy_scan(greys=(170,))[0], easy_scan()
    found = smapdask.segment(np.stack([solid, porous]), time="all")
    assert (found.fitted_at, found.labels.shape) == (1, (2, *truth.shape))
    assert np.array(found.fractions)[:, 0] == pytest.approx([0, (truth == 1).mean()], abs=0.005)
