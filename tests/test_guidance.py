"""Scribbles, names and saved models."""

import json

import numpy as np
import pytest
import tifffile
import zarr

import smapdask
from smapdask.cli.main import main

from helpers import easy_scan, labels_of


def scribbles_of(truth):
    marks = np.zeros_like(truth)
    marks[12, ::4] = truth[12, ::4]
    return marks


@pytest.mark.parametrize("options", [{}, {"preset": "paper"}, {"method": "rjmcmc"}], ids=str)
def test_scribbles_number_the_classes(options):
    image, truth = easy_scan(greys=(170, 50, 110))
    marks = scribbles_of(truth)
    labels = labels_of(image, scribbles=marks, **options)
    assert (labels != truth).mean() < 0.01
    assert (labels[marks > 0] == marks[marks > 0]).all()


def test_scribbles_can_join_a_dark_and_a_bright_phase():
    image, truth = easy_scan(greys=(50, 120, 190), noise=12)
    joined = 1 + (truth == 2).astype(np.uint8)
    assert (labels_of(image, scribbles=scribbles_of(joined)) != joined).mean() < 0.01


def test_scribbles_reach_a_phase_that_the_sample_would_miss():
    image, truth = easy_scan((130, 200, 200))
    spot = np.s_[100:112, 20:32, 170:182]
    image[spot], truth[spot] = image[spot] // 8 + 235, 3
    marks = scribbles_of(truth)
    marks[105, 23:29, 173:179] = 3
    labels = labels_of(image, scribbles=marks)
    assert (labels[spot] == 3).mean() > 0.95
    assert (labels != truth).mean() < 0.005


@pytest.mark.parametrize(
    ("values", "cause"),
    [((0, 0), "empty"), ((1, 1.5), "hold 1.5"), ((-1, 1), "hold -1")],
)
def test_unusable_scribbles(values, cause):
    image, truth = easy_scan()
    with pytest.raises(smapdask.InputError, match=cause):
        smapdask.segment(image, scribbles=np.take((0, *values), scribbles_of(truth)))


def test_names_stay_text(tmp_path, capsys):
    tifffile.imwrite(tmp_path / "a.tif", easy_scan()[0])
    assert main(["segment", f"{tmp_path}/a.tif", f"{tmp_path}/out", "--names", "[b]pore, é"]) == 0
    assert "1 [b]pore" in capsys.readouterr().out
    assert json.loads((tmp_path / "out/summary.json").read_text())["names"] == ["[b]pore", "é"]
    properties = zarr.open_group(tmp_path / "out").attrs["ome"]["image-label"]["properties"]
    assert properties[1] == {"label-value": 2, "name": "é"}
    assert smapdask.Model.load(tmp_path / "out/model.json").names == ("[b]pore", "é")


@pytest.mark.parametrize("method", ["smap", "rjmcmc"])
def test_a_model_keeps_its_class_numbers_when_a_phase_is_absent(method):
    model = smapdask.segment(easy_scan(greys=(50, 120, 190))[0], 3, method=method).model
    image, truth = easy_scan((30, 50, 36), greys=(50, 190), seed=1)
    result = smapdask.segment(image, model=model, method=method)
    assert (result.labels.compute() != 2 * truth - 1).mean() < 0.005
    assert result.unfit < 0.001


def test_a_model_reports_voxels_that_fit_no_class():
    model = smapdask.segment(easy_scan(greys=(40, 100), noise=10)[0], 2).model
    image, truth = easy_scan(greys=(40, 100, 220), noise=10, seed=1)
    result = smapdask.segment(image, model=model)
    assert result.unfit == pytest.approx((truth == 3).mean(), abs=0.002)
    assert "fit no class" in result.warnings[0]


def test_padding_does_not_stand_in_for_a_models_absent_phase():
    model = smapdask.segment(easy_scan(greys=(50, 120, 190))[0], 3).model
    image = np.pad(easy_scan(greys=(120, 190), seed=1)[0], 6)
    assert ((labels_of(image, model=model) == 0) == (image == 0)).all()
