"""Which classes are chosen, what the sampler and the whole volume add, and when there is doubt."""

import numpy as np
import pytest
from scipy import ndimage

import smapdask
from smapdask.fit import calibrate, chains
from smapdask.fit.engines import estimate_thetas
from smapdask.fit.grey_scale import fit_grey_scale
from smapdask.geometry import Level
from smapdask.model import Mixture, Model, Theta

import flaws
import phantoms
from helpers import easy_scan, labels_of


def test_theta_is_that_of_the_field():
    """Labels that copy their parents but for a known share, and independent ones."""
    random, level = np.random.default_rng(0), Level((32, 48, 48), (1, 1, 1))
    parents = np.kron(random.integers(0, 2, (16, 24, 24)), np.ones((2, 2, 2), int))

    def estimated(truth):
        image = phantoms.as_uint8(random.normal(60 + 120 * truth, 15))
        classes = (
            Mixture(np.ones(1), np.full((1, 1), m), np.full((1, 1, 1), 225)) for m in (60, 180)
        )
        model = Model((fit_grey_scale(image.ravel()),), tuple(classes), (Theta(1, 0.5, 0.5),), 1)
        return estimate_thetas(level, model, image[None] + np.uint16(1), 30)[1].thetas[0]

    for flipped in (0.02, 0.1):
        theta = estimated(parents ^ (random.random(level.shape) < flipped))
        assert theta.theta0 == pytest.approx(np.log(1 / flipped - 1), rel=0.05)
    assert estimated(random.integers(0, 2, level.shape)).theta2 < 0.1
    assert estimated(phantoms.regions(random, level.shape, 2, 3)).theta2 > 1


def test_the_sampler_finds_a_class_that_no_threshold_does(monkeypatch):
    image, _ = phantoms.make("texture", (56, 56, 56), seed=701)
    result = smapdask.segment(image)
    assert (result.classes, result.class_count["source"]) == (3, "the sampler")
    monkeypatch.setattr(chains, "proposals", lambda *_: ())
    assert smapdask.fit(image).classes == 2


def test_a_second_pass_follows_class_means_that_the_sample_got_wrong(monkeypatch):
    image, expecting = easy_scan((40, 64, 64), noise=20)[0], calibrate._expecting
    first = smapdask.segment(image, 2)
    assert len(first.changes) == 1

    def too_dark(*arguments):
        found = expecting(*arguments)
        return found._replace(expectation=found.expectation._replace(means=first.means - 3))

    monkeypatch.setattr(calibrate, "_expecting", too_dark)
    second = smapdask.segment(image, 2)
    assert second.changes[0] > 1 >= second.changes[-1]
    moves = [
        b.mean - a.mean for a, b in zip(first.model.mixtures, second.model.mixtures, strict=True)
    ]
    assert np.ravel(moves) == pytest.approx([3, 3], abs=0.3)


def test_a_count_that_the_scan_lacks_is_not_spent_on_noise():
    image = phantoms.as_uint8(170 + 12 * phantoms.pure_noise(702, (48, 48, 48), 0.7))
    result = smapdask.segment(image, names=["pore", "metal"])
    assert result.fractions == [0, 1]
    assert "shows only 1 class" in result.warnings[0]


def test_greys_without_a_valley_get_a_warning_and_a_wide_interval():
    random = np.random.default_rng(703)
    truth = flaws.pores(random, (1, 300, 300), 8, 0.5)
    image = flaws.blurred(truth) + 0.42 * phantoms.field(random, truth.shape, 10)
    result = smapdask.segment(flaws.noisy(random, image, 0.05), 2)
    assert "run into each other" in " ".join(result.warnings)
    assert result.intervals[0, 0] < 0.49 < 0.51 < result.intervals[0, 1]


def test_a_bright_rim_is_no_class():
    random = np.random.default_rng(704)
    truth = 1 - flaws.pores(random, (40, 80, 80), 5, 0.2)
    image = flaws.blurred(truth)
    image = flaws.noisy(random, image - 4 * ndimage.gaussian_laplace(image, 1.5), 0.05)
    assert (labels_of(image) != truth + 1).mean() < 0.01


def test_coarse_scales_are_built_only_for_heavy_noise():
    truth = flaws.pores(np.random.default_rng(705), (96, 96, 96), 12, 0.4)
    for noise, is_deep in ((0.3, False), (8, True)):
        image = flaws.noisy(np.random.default_rng(0), flaws.blurred(truth), noise)
        assert (len(smapdask.fit(image, 2).thetas) > 1) == is_deep


@pytest.mark.parametrize("shape", [(48, 64, 64), (1, 200, 200)])
def test_seeds_agree(shape):
    image = flaws.noisy(np.random.default_rng(0), easy_scan(shape, (60, 110, 200), 0, 706)[0], 15)
    first, *others = (smapdask.segment(image, seed=seed) for seed in range(3))
    low, high = first.intervals.T
    assert all(((low <= each.fractions) & (each.fractions <= high)).all() for each in others)


@pytest.mark.parametrize("seed", range(710, 714))
def test_the_tail_of_smooth_noise_is_no_class(seed):
    assert smapdask.fit(phantoms.pure_noise(seed, (64, 96, 96), 0.7)).classes == 1


def test_a_class_along_the_outline_is_kept_with_a_warning():
    random, shape = np.random.default_rng(707), (32, 120, 120)
    radius, angle = flaws.polar(random, shape, 2)
    depth = 46 + 6 * np.cos(3 * angle) - radius
    truth = np.where(depth < 8, 2, flaws.pores(random, shape)) * (depth > 0)
    result = smapdask.segment(flaws.noisy(random, flaws.blurred(truth, (0, 1, 2))))
    assert result.fractions[2] > 0.1
    assert "only along the specimen's outline" in result.warnings[0]
