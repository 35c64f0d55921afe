import json

import numpy as np
import pytest

import smapdask
from smapdask import InputError, Model

import phantoms
from helpers import easy_scan, labels_of


@pytest.mark.parametrize(("name", "most"), [("alloy", 0.065), ("blobs", 0.055), ("grains", 0.01)])
def test_smap_as_published_without_labels(name, most):
    image, truth = phantoms.make(name)
    assert (labels_of(image, int(truth.max()) + 1, preset="paper") != truth + 1).mean() <= most


def test_result_describes_its_labels():
    image, truth = easy_scan(greys=(50, 120, 190))
    result = smapdask.segment(image, 3)
    labels = result.labels.compute()
    assert labels.dtype == np.uint8
    assert (labels != truth).mean() < 0.01
    assert result.classes == 3
    assert result.fractions == pytest.approx(np.bincount(labels.ravel())[1:] / labels.size)
    assert result.means[:, 0] == pytest.approx([image[labels == k].mean() for k in (1, 2, 3)])


@pytest.mark.parametrize("shape", [(90, 70), (1, 90, 70), (3, 50, 41), (60, 1, 50), (1, 1, 900)])
def test_flat_and_thin_images(shape):
    image, truth = easy_scan(shape)
    labels = labels_of(image, 2)
    assert labels.shape == shape
    assert (labels != truth).mean() < 0.01


def test_a_tiny_image():
    assert labels_of(np.array([[1, 9], [2, 8]]), 2).tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_channels_that_tell_phases_apart_only_together(preset):
    _, truth = easy_scan((40, 48, 48))
    random = np.random.default_rng(0)
    shared, own = random.normal(0, 30, truth.shape), random.normal(0, 2, (2, *truth.shape))
    image = np.stack([shared + 10 * truth, shared - 2 * truth]) + own
    assert (labels_of(image, 2, channel_axis=0, preset=preset) != truth).mean() < 0.01


def test_a_small_subject_in_a_large_volume_is_found():
    image, mask = np.zeros((200, 300, 300), np.uint8), np.zeros((200, 300, 300), bool)
    place = np.s_[101:125, 7:47, 250:294]
    image[place], truth = easy_scan()
    mask[place] = True
    assert (labels_of(image, 2, mask=mask)[place] != truth).mean() < 0.01


def test_a_saved_model_gives_the_same_labels(tmp_path):
    image, _ = easy_scan(noise=40)
    first = smapdask.segment(image, 2, output=tmp_path / "out.ome.zarr")
    again = labels_of(image, model=tmp_path / "out.ome.zarr" / "model.json")
    assert (again == first.labels.compute()).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 99}, "newer smapdask"),
        ({"format": "other"}, "its format"),
        ({"mixtures": [{"weights": [1], "means": [[1, 2]], "covariances": [[[1]]]}]}, "sizes"),
    ],
)
def test_an_unusable_model_is_refused(tmp_path, change, cause):
    path = tmp_path / "model.json"
    smapdask.segment(easy_scan()[0], 2).model.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        Model.load(path)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.full((9, 9, 9), 7), {}, "constant"),
        (np.full((9, 9, 9), np.nan), {}, "NaN"),
        (np.eye(9), {"mask": np.zeros((9, 9))}, "mask is empty"),
        (np.eye(9), {"mask": np.ones((9, 8))}, "mask's shape"),
        (np.eye(9), {"classes": 3}, "2 distinct values"),
        (np.eye(9), {"classes": 2.5}, "whole number"),
        (np.eye(9), {"spacing": (1, -1)}, "positive"),
        (np.eye(9), {"method": "magic"}, "method"),
        (np.eye(9) * 1j, {}, "complex"),
        (np.ones(9), {}, "2D or 3D"),
        (np.ones((2, 9, 9, 9)), {}, "channel_axis"),
        (np.ones((0, 9, 9)), {}, "empty"),
        (None, {}, "path or an array"),
    ],
)
def test_bad_input_names_the_cause(image, options, cause):
    with pytest.raises(InputError, match=cause):
        smapdask.segment(image, **({"classes": 2} | options))
