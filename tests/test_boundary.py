"""The boundary stage's kernels, and what the stage gains."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import softmax

import smapdask
from smapdask.boundary.apply import Planes, refine_block
from smapdask.boundary.regression import fit_softmax
from smapdask.boundary.train import Trainer
from smapdask.geometry import Box
from smapdask.kernels.blur import blurred, gaussian_weights
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.shares import class_shares, mixed
from smapdask.kernels.stencil import SIZES
from smapdask.model import Boundary, GreyScale, Step

import phantoms
from helpers import easy_scan, labels_of

shapes = st.tuples(*[st.integers(1, 12)] * 3)
seeds = st.integers(0, 2**32)


def stencil_sum(field, weights):
    """Each weight applies to all the mirror images of its offset."""
    full = np.pad(weights, (len(weights) - 1, 0), "reflect")
    return ndimage.correlate(field, full, mode="constant")


def fast_softmax(gaps):
    if len(gaps) == 2:
        lead = gaps[1] - gaps[0]
        excess = np.sign(lead) * (1 - np.maximum(1 - np.abs(lead) / 7.11, 0) ** 4)
        return np.array([1 - excess, 1 + excess]) / 2
    odds = (1 + gaps / 9.14) ** 8
    return odds / odds.sum(axis=0)


def plain_stage(boundary, greys, costs, labels):
    valid, certain = labels != 0, False
    gaps = -9.0 * (labels != np.arange(1, len(costs) + 1)[:, None, None, None])
    for step in boundary.steps:
        chances = fast_softmax(gaps) * valid
        means = np.tensordot(boundary.centres.T, chances, 1)
        by_channel = [
            sum(map(stencil_sum, (y * valid, m), step.grey_stencils))
            for y, m in zip(greys, means, strict=True)
        ]
        scores = np.array([stencil_sum(p, step.class_stencil) for p in chances])
        scores += np.tensordot(boundary.loadings, by_channel, 1) + step.carry * gaps
        scores += step.biases[:, None, None, None] - step.trust * costs / NAT
        gaps = np.where(certain, gaps, np.maximum(scores - scores.max(axis=0), -9))
        certain = certain | (step.settles & ((gaps > -9).sum(axis=0) == 1))
    return softmax(gaps, axis=0) * valid


@given(shapes, st.integers(2, 4), st.integers(1, 2), st.integers(1, 3), seeds)
def test_the_stage_is_its_equation(shape, classes, channels, steps, seed):
    check_stage(shape, classes, channels, steps, seed)


def test_the_stage_on_planes_longer_than_a_strip():
    check_stage((16, 20, 140), 3, 1, 2, 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stage_in_several_bands(classes):
    check_stage((3, 200, 600), classes, 1, 3, 1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("width", [20, 300])
@pytest.mark.parametrize("settles", [False, True])
def test_certain_voxels_are_kept_only_if_a_step_settles(classes, width, settles):
    check_stage((9, 30, width), classes, 1, 3, 2, share_in_doubt=0.01, settles=settles)


def test_only_a_step_whose_certain_voxels_are_right_settles(monkeypatch):
    image = easy_scan((40, 64, 64), noise=12)[0]
    assert smapdask.fit(image, 2).boundary.steps[0].settles
    fit_step = Trainer._fit_step

    def cocksure(trainer, wanted, index, *rest):
        step = fit_step(trainer, wanted, index, *rest)
        return step if index else replace(step, biases=step.biases + np.array([0, 30]))

    monkeypatch.setattr(Trainer, "_fit_step", cocksure)
    assert not smapdask.fit(image, 2).boundary.steps[0].settles


def random_stencil(random, spread, reach):
    lengths = (np.indices((reach + 1,) * 3) ** 2).sum(axis=0)
    return random.normal(0, spread, lengths.shape) * (lengths <= SIZES[reach])


def check_stage(shape, classes, channels, steps, seed, share_in_doubt=1, settles=False):
    random = np.random.default_rng(seed)
    labels = random.integers(0, classes + 1, shape, np.uint8)
    codes = random.integers(1, 200, (channels, *shape), np.uint16) * (labels != 0)
    costs = random.integers(1, 3 * NAT, (classes, *shape), np.int16) * (labels != 0)
    weights = [
        Step(
            random_stencil(random, 0.06, reach),
            np.array(
                [random_stencil(random, 0.03, min(reach, 2)) for _ in range(min(classes - 1, 2))]
            ),
            0.2,
            0.7,
            random.normal(size=classes),
        )
        for reach in random.choice([1, 3], steps)
    ]
    if share_in_doubt < 1:  # the first step trusts the costs, and the second would undo that
        losers = np.arange(classes)[:, None, None, None] != random.integers(classes, size=shape)
        is_sure = (random.random(shape) > share_in_doubt) & (labels != 0)
        costs = np.where(is_sure, 1 + 12 * NAT * losers, costs).astype(np.int16)
        weights[:2] = (
            replace(weights[0], trust=1.8, settles=settles),
            replace(weights[1], trust=-0.2),
        )
    centres, loadings = random.normal(size=(2, classes, channels))
    one = np.ones(channels)
    boundary = Boundary(
        100 * one, 50 * one, np.outer([-9, 9], one), centres, loadings, weights, one, one, 0
    )
    expected = plain_stage(boundary, (codes - 100.0) / 50, costs, labels)
    planes = Planes(
        boundary, [GreyScale(1, 1, 200, 200, 1)] * channels, Evidence.from_field(costs), codes
    )
    found = refine_block(boundary, planes, labels, (0, 0, 0), Box.whole(shape), True)
    # Sums are rounded to 16 bits, which leaves about a tenth of a nat under random weights.
    assert np.abs(found - expected).max() < 0.05
    assert np.abs(found - expected).mean() < 0.01
    assert (labels == (found.argmax(axis=0) + 1) * found.any(axis=0)).all()


@given(shapes, seeds)
def test_blur_and_class_shares_are_gaussian_filters(shape, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(1, 4, shape, np.uint8)
    weights = [gaussian_weights(sigma) for sigma in random.uniform(0, 2, 3)]
    one_hot = expected = (labels == np.arange(1, 4)[:, None, None, None]) * 1.0
    for axis, along in enumerate(weights, start=1):
        expected = ndimage.correlate1d(expected, along, axis, mode="constant")
    found = np.array([blurred(each, weights) for each in one_hot])
    expected /= expected.sum(axis=0)
    assert found / found.sum(axis=0) == pytest.approx(expected, abs=1e-5)
    shares = class_shares(labels, 3, weights, np.arange(shape[0]))
    assert mixed(shares, np.eye(3, dtype="f4")) == pytest.approx(expected.reshape(3, -1), abs=0.01)


def test_regression_recovers_known_weights():
    random = np.random.default_rng(0)
    features, w = random.normal(size=(3, 20000, 4)).astype(np.float32), np.array([1, -2, 0.5, 0])
    truth = (features @ w + random.gumbel(size=(3, 20000))).argmax(axis=0)
    found = fit_softmax(features[1:] - features[0], truth, np.ones(20000, np.float32), 0 * w, 0 * w)
    assert found == pytest.approx(w, abs=0.1)


def test_regression_leaves_weights_that_give_a_rare_class_no_chance():
    random = np.random.default_rng(0)
    features = np.ones((1, 30000, 2), np.float32)
    features[..., 0] = random.normal(0, 20, 30000)
    truth = np.uint8(features[0] @ [0.1, -6] + random.logistic(size=30000) > 0)
    found = fit_softmax(features, truth, np.ones(30000, "f"), np.zeros(2), np.array([-0.5, -60]))
    assert found == pytest.approx([0.1, -6], rel=0.1)


def calibration_error(probabilities, truth):
    confidence, right = (
        probabilities.max(axis=0).ravel(),
        (probabilities.argmax(axis=0) == truth).ravel(),
    )
    return np.abs(np.bincount((confidence * 15).astype(int), confidence - right)).sum() / right.size


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("alloy", 3.2),
        ("blobs", 3.4),
        ("texture", 1.3),
        ("rock", 4.0),
        ("shaded", 0.8),
        ("grains", 0.4),
    ],
)
def test_accuracy_fractions_and_calibration(name, most):
    image, truth = phantoms.make(name)
    result = smapdask.segment(image, int(truth.max()) + 1, probabilities=True)
    assert 100 * (result.labels.compute() != truth + 1).mean() <= most
    assert result.fractions == pytest.approx(np.bincount(truth.ravel()) / truth.size, abs=0.005)
    assert calibration_error(result.probabilities.compute(), truth) < 0.02
    assert ("shading" in result.findings) == (name == "shaded")
    assert "drift" not in result.findings


def test_the_sampler_gets_the_boundary_stage_too():
    image, truth = phantoms.make("alloy", (80, 80, 80))
    assert (labels_of(image, 2, method="rjmcmc") != truth + 1).mean() < 0.037


def scanned(truth, greys, blur, noise, seed=0):
    clean = ndimage.gaussian_filter(np.float32(greys)[truth], blur)
    return clean + noise * phantoms.noise(np.random.default_rng(seed), truth.shape)


@pytest.mark.parametrize("kind", ["fibres", "channels"])
def test_structure_two_voxels_wide_survives(kind):
    z, y, x = np.indices((64, 64, 64))
    thin = (y + z // 16) % 13 < 2
    truth = (thin & (x % 11 < 2) if kind == "fibres" else ~thin).astype(int)
    labels = labels_of(scanned(truth, [60, 160], 0.6, 22), 2) - 1
    rare = truth == (kind == "fibres")
    assert (labels[rare] == truth[rare]).mean() > 0.9
    assert (labels != truth).mean() < 0.01


@pytest.mark.parametrize(
    ("grey", "level"), [(190, 2.9), (100, 2.5), (0, 2.5)], ids=["bright", "middle", "dark"]
)
def test_a_rare_phase_is_found_and_takes_no_edges(grey, level):
    random, shape = np.random.default_rng(5), (80, 80, 80)
    truth = (phantoms.field(random, shape, 4) > 0).astype(int)
    truth[phantoms.field(random, shape, 3.5) > level] = 2
    share = (truth == 2).mean()
    assert 0.001 < share < 0.01
    result = smapdask.segment(scanned(truth, [55, 145, grey + 20 * (grey > 150)], 0.7, 12), 3)
    assert min(result.fractions) == pytest.approx(share, rel=0.3)
    assert phantoms.error(result.labels.compute(), truth) < 0.015


def test_anisotropic_voxels():
    random = np.random.default_rng(0)
    truth = (phantoms.field(random, (24, 120, 120), (1, 5, 5)) > 0).astype(int)
    image = scanned(truth, [80, 140], (0, 1, 1), 35)
    best_blur = min(
        ((ndimage.gaussian_filter(image, (s / 5, s, s)) > 110) != truth).mean()
        for s in (1, 1.5, 2, 3)
    )
    # On such smooth shapes a tuned blur is about as good as any method can be.
    assert (labels_of(image, 2, spacing=(50, 10, 10)) != truth + 1).mean() < 1.05 * best_blur
