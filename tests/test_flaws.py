"""The scanner's flaws cost no class and no point of a fraction, and real structure stays."""

import numpy as np
import pytest
from scipy import ndimage

import smapdask
from smapdask.scanner.flaws import FLAWS

import flaws
from helpers import labels_of

SEED = 700  # no tuning used it
FINDINGS = {
    "rings": {"rings"},
    "curtains": {"curtains"},
    "joins": {"joins"},
    "cupping": {"shading"},
    "rim": {"outline"},
    "step": {"drift"},
    "wander": {"drift"},
    "fading": {"drift"},
}


def checked(image, truth, points=1.0, **options):
    result = smapdask.segment(image, **options)
    labels = result.labels.compute()
    true = np.bincount(truth[labels > 0]) / np.count_nonzero(labels)
    assert result.fractions == pytest.approx(true, abs=points / 100)
    assert ((result.intervals[:, 0] <= true) & (true <= result.intervals[:, 1])).all()
    return result, (labels != truth + 1)[labels > 0].mean()


@pytest.mark.parametrize("name", [kind.__name__ for kind in flaws.FLAWS])
def test_a_flaw_is_taken_out(name):
    result, wrong = checked(*flaws.make(name, SEED))
    assert wrong < 0.025
    assert result.findings.keys() >= FINDINGS.get(name, set())
    assert not result.warnings


@pytest.mark.parametrize("name", [kind.__name__ for kind in flaws.LOOKALIKES])
def test_structure_that_looks_like_a_flaw_stays(name):
    result, wrong = checked(*flaws.make(name, SEED))
    assert wrong < 0.02
    assert not result.findings.keys() & {*FLAWS, "shine_through"}


def test_pores_that_show_what_is_behind_them():
    image, truth = flaws.make("shine_through", SEED)
    result, wrong = checked(image, truth)
    assert wrong < 0.05
    assert "show the material behind" in result.warnings[0]
    assert (labels_of(image, model=result.model, chunks=32) == result.labels.compute()).all()


@pytest.mark.parametrize("name", ["heavy_blur", "heavy_noise"])
def test_no_worse_than_a_blur_and_a_threshold(name):
    image, truth = flaws.make(name, SEED)
    by_threshold = ((ndimage.gaussian_filter(image, 1) > 0.5) != truth).mean()
    assert checked(image, truth, points=3)[1] < max(by_threshold, 0.04)


def test_rings_and_drift_of_a_scan_that_is_larger_than_its_sample():
    random, shape = np.random.default_rng(SEED), (64, 200, 200)
    truth, radius = flaws.pores(random, shape), flaws.polar(random, shape)[0]
    profile = ndimage.gaussian_filter1d(random.normal(size=320), 1.2)
    image = flaws.blurred(truth) + 0.5 * np.interp(2 * radius, np.arange(320), profile)
    image[37:] += 0.5
    result, wrong = checked(image := np.float32(flaws.noisy(random, image)), truth)
    assert result.findings.keys() >= {"rings", "drift"}
    assert wrong < 0.02
    assert (labels_of(image, chunks=70, workers=3) == result.labels.compute()).all()
    assert "Rings" in result.report()


@pytest.mark.parametrize("jitters", [True, False], ids=["jitter", "slant"])
def test_slices_that_jitter_get_a_warning_and_a_slant_does_not(jitters):
    random = np.random.default_rng(SEED)
    shifts = random.integers(-2, 3, (24, 2)) if jitters else np.arange(24)[:, None] * (1, 2)
    planes = zip(flaws.blurred(flaws.pores(random, (24, 64, 64))), shifts, strict=True)
    image = flaws.noisy(random, np.array([np.roll(plane, by, (0, 1)) for plane, by in planes]))
    assert ["jitter" in each for each in smapdask.segment(image).warnings] == [True] * jitters
