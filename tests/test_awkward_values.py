"""Values that users of other segmenters report trouble with, under default settings."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import ndtri

import smapdask
from smapdask.job import steps
from smapdask.smap import refine

import phantoms
from helpers import easy_scan, labels_of

SHAPE = (56, 64, 64)


def wrong(result, truth):
    return (result.labels.compute() != truth).mean()


def porous(shape, share, sigma=3, seed=0):
    """Labels 1 for `share` of the voxels, which may vary along z, and 2 for the rest."""
    cut = ndtri(np.broadcast_to(share, shape[:1]))[:, None, None]
    return 1 + (phantoms.field(np.random.default_rng(seed), shape, sigma) > cut)


def scanned(truth, greys=(0, 80, 150), blur=0.7, noise=15, grain=0):
    clean = ndimage.gaussian_filter(np.float32(greys)[truth], blur)
    return clean + noise * phantoms.field(np.random.default_rng(1), truth.shape, grain)


@pytest.mark.parametrize("size", [(90, 100, 100), (150, 200, 200)], ids=["whole", "sampled"])
@pytest.mark.parametrize(("greys", "noise"), [((0.4, 0.7), 0.06), ((0.8, 0.85, 0.9), 0.015)])
def test_padding_is_left_out_and_reported(size, greys, noise):
    image, truth, inside = (
        np.zeros(size, np.float32),
        np.zeros(size, int),
        np.s_[20:56, 30:66, 31:67],
    )
    truth[inside] = easy_scan((36, 36, 36), greys)[1]
    image[inside] = np.take(greys, truth[inside] - 1) + noise * phantoms.noise(
        np.random.default_rng(0), (36,) * 3
    )
    result = smapdask.segment(image)
    assert result.classes == len(greys)
    assert wrong(result, truth) < 0.01 * (truth > 0).mean()
    assert result.findings["padding_voxels"] == (truth == 0).sum()


def test_padding_of_a_grey_that_the_subject_has_too():
    image, truth = easy_scan(SHAPE, noise=20)
    outside = np.broadcast_to(np.hypot(*np.ogrid[-32:32, -32:32]) > 28, SHAPE)
    image[outside], truth[outside] = 70, 0
    assert wrong(smapdask.segment(image, 2), truth) < 0.005


def test_padding_beside_air_that_is_sometimes_clipped():
    image, truth = easy_scan(SHAPE, (15, 120), noise=12)
    outside = np.broadcast_to(np.hypot(*np.ogrid[-32:32, -32:32]) > 28, SHAPE)
    image[outside], truth[outside] = 0, 0
    assert wrong(smapdask.segment(image, 2), truth) < 0.005


def test_a_few_clipped_voxels_inside_are_no_padding():
    image, _ = easy_scan(SHAPE, (47, 120), noise=12)
    outside = np.broadcast_to(np.hypot(*np.ogrid[-32:32, -32:32]) > 28, SHAPE)
    image[outside] = 0
    inner = ndimage.binary_erosion(~outside, iterations=2)
    assert 0 < (image[inner] == 0).mean() < 1e-4
    assert labels_of(image, 2)[inner].all()


def test_zeros_are_a_phase_when_the_count_needs_them():
    image, truth = easy_scan(SHAPE)
    image[truth == 1] = 0
    assert wrong(smapdask.segment(image, 2), truth) < 0.002


@pytest.mark.parametrize(("dark", "blur"), [(0, 0), (-20, 0), (-20, 0.8), (-60, 0.8)])
def test_a_phase_clipped_at_zero_is_no_padding(dark, blur):
    truth = easy_scan(SHAPE, (0, 1, 2))[1]
    image = phantoms.as_uint8(scanned(truth, (0, dark, 100, 190), blur, 12))
    result = smapdask.segment(image)
    assert (result.classes, result.counts[0]) == (3, 0)
    assert wrong(result, truth) < 0.06


@pytest.mark.parametrize("classes", [None, 3])
def test_a_label_image_comes_back_as_it_is(classes):
    truth = easy_scan(SHAPE, (0, 1, 2))[1]
    truth[::9, ::7, ::5] = 3
    assert (labels_of((truth - 1) * 85, classes) == truth).all()


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_an_image_of_zeros_and_ones_comes_back_as_it_is(dtype):
    solid = easy_scan(SHAPE)[1] == 2
    solid[::9, ::7, ::5] = True
    assert (labels_of(solid.astype(dtype), 2) == solid + 1).all()


def test_values_that_are_not_finite_are_as_if_masked():
    image, truth = easy_scan(SHAPE, noise=30)
    bad = np.random.default_rng(0).random(SHAPE) < 0.01
    image = image.astype(np.float32)
    holed = np.where(bad, np.resize(np.float32([np.nan, np.inf, -np.inf]), SHAPE), image)
    result = smapdask.segment(holed, 2)
    assert result.findings["non_finite_voxels"] == result.counts[0] == bad.sum()
    assert (result.labels.compute() == labels_of(image, 2, mask=~bad)).all()
    assert wrong(result, truth * ~bad) < 0.01


@pytest.mark.parametrize("kind", ["hot", "saturated"])
def test_no_class_is_spent_on_outliers(kind):
    image, truth = easy_scan(SHAPE, noise=25)
    image, random = image.astype(np.uint16) * 8, np.random.default_rng(0)
    marked = phantoms.field(random, SHAPE, 2 * (kind == "saturated")) > 2.57
    image[marked] = 65535
    result = smapdask.segment(image)
    assert result.classes == 2
    assert result.findings[f"{kind}_voxels"] == pytest.approx(marked.sum(), rel=0.02)
    assert wrong(result, np.where(marked, 2, truth) if kind == "saturated" else truth) < 0.005


@pytest.mark.parametrize(
    "recode",
    [
        lambda v: v * np.float32(1e-6),
        lambda v: v * 1e-6 + 1e4,
        lambda v: (v - 128).astype(np.int8),
        lambda v: (v * 100 - 9000).astype(">i2"),
        lambda v: (v * 257).astype(np.uint16),
        lambda v: (v * 16).astype(">u2"),
        lambda v: v * 10**12,
    ],
    ids=["tiny", "offset", "signed", "big-endian", "full-range", "12-bit", "int64"],
)
def test_the_grey_scale_does_not_matter(recode):
    image, _ = easy_scan(SHAPE, (70, 120, 170), noise=18)
    result = smapdask.segment(recode(image.astype(np.int64)))
    assert wrong(result, labels_of(image, 3)) < 0.003


def test_16_bits_are_not_reduced_to_8():
    truth = easy_scan(SHAPE, (0, 1, 2))[1]
    image = scanned(truth, (0, 3000, 3100, 60000), 0, 30).astype(np.uint16)
    assert wrong(smapdask.segment(image, 3), truth) < 0.01


def test_a_histogram_with_gaps_gets_no_class_for_each_tooth():
    image, truth = easy_scan(SHAPE)
    result = smapdask.segment(image // 16 * np.uint16(1000))
    assert result.classes == 2
    assert wrong(result, truth) < 0.005


def test_ten_noise_draws_give_the_same_class_order():
    truth = phantoms.regions(np.random.default_rng(0), (40, 48, 48), 3, 6)
    for seed in range(10):
        noise = phantoms.noise(np.random.default_rng(seed), truth.shape)
        image = np.take([110, 110, 150], truth) + np.take([10, 28, 18], truth) * noise
        assert (labels_of(image, 3) != truth + 1).mean() < 0.05


def test_slice_gains_are_corrected_and_a_porosity_gradient_is_kept():
    truth = porous((80, 96, 96), np.linspace(0.1, 0.5, 80))
    image = scanned(truth) * np.random.default_rng(2).uniform(0.8, 1.2, (80, 1, 1))
    result = smapdask.segment(image)
    assert "drift" in result.findings
    assert result.fractions[0] == pytest.approx((truth == 1).mean(), abs=0.005)
    profile = (result.labels.compute() == 1).mean(axis=(1, 2))
    assert profile == pytest.approx((truth == 1).mean(axis=(1, 2)), abs=0.015)


@pytest.mark.parametrize("kind", ["gradient", "halves", "laminate"])
def test_real_structure_is_not_corrected_away(kind):
    z = np.arange(64)
    share = {"gradient": np.linspace(0.02, 0.9, 64), "halves": z < 30, "laminate": z % 6 < 3}[kind]
    truth = porous((64, 64, 64), share * 1.0)
    result = smapdask.segment(scanned(truth, blur=0.5, noise=30), 2)
    assert not result.findings.keys() & {"drift", "shading"}
    assert wrong(result, truth) < 0.03


@pytest.mark.parametrize(("tilt", "padded"), [(0, False), (0.1, False), (0, True)])
def test_a_porous_cylinder_in_air(tilt, padded):
    truth = porous((64, 120, 130), 0.2)
    z, y, x = np.ogrid[:64, :120, :130]
    inside = np.hypot(y - 57, x - 68 - tilt * (z - 32)) < 47
    image = scanned(np.where(inside, truth, 1))
    if padded:
        image *= np.hypot(y - 60, x - 65) < 59
    result = smapdask.segment(image, 2, mask="cylinder")
    labels = result.labels.compute()
    assert result.fractions[0] == pytest.approx((truth[inside] == 1).mean(), abs=0.007)
    assert not labels[~inside].any()
    assert (labels[inside] > 0).mean() > 0.88


@pytest.mark.parametrize(
    ("wall", "gap", "shift"),
    [(115, 0, 0), (260, 0, 0), (150, 8, 0), (120, 8, 6)],
    ids=["sleeve", "metal", "loose", "off centre"],
)
def test_a_holder_is_no_part_of_the_sample(wall, gap, shift):
    truth, (y, x) = porous((48, 160, 160), 0.2), np.ogrid[:160, :160]
    tube, inside = np.hypot(y - 79, x - 81), np.hypot(y - 79 - shift, x - 81) < 62 - gap
    phases = np.where(inside, truth, np.where((tube >= 62) & (tube < 72), 3, 1))
    result = smapdask.segment(scanned(phases, (0, 80, 150, wall)), mask="cylinder")
    labelled = result.labels.compute() > 0
    assert (result.classes, labelled[:, ~inside].any()) == (2, False)
    assert labelled[:, inside].mean() > 0.85
    assert result.fractions[0] == pytest.approx((truth[labelled] == 1).mean(), abs=0.007)
    assert result.findings["holder"] == pytest.approx(10 + gap, abs=3)


@pytest.mark.parametrize("greys", [(0, 80, 150), (0, 150, 80)], ids=["bright", "dark"])
def test_a_solid_skin_is_no_holder(greys):
    radius = np.hypot(*np.ogrid[-80:80, -80:80])
    truth = np.where(radius < 58, porous((48, 160, 160), 0.4), np.where(radius < 72, 2, 1))
    result = smapdask.segment(scanned(truth, greys), 2, mask="cylinder")
    assert result.findings["cylinder"]["radius"] == pytest.approx(70.5, abs=1)
    assert "holder" not in result.findings


def test_no_cylinder_is_invented():
    with pytest.raises(smapdask.InputError, match="no round outline"):
        smapdask.segment(easy_scan(SHAPE)[0], 2, mask="cylinder")


@pytest.mark.parametrize("edge", [64, 256])
def test_two_blurred_cupped_phases_with_correlated_noise(edge):
    truth = porous((edge,) * 3, 0.3)
    y, x = np.ogrid[-1 : 1 : edge * 1j, -1 : 1 : edge * 1j]
    image = scanned(truth, (0, 60, 150), 1.1, 13, 0.8) * np.float32(0.85 + 0.15 * (x * x + y * y))
    result = smapdask.segment(image)
    assert result.classes == 2
    assert result.fractions[0] == pytest.approx((truth == 1).mean(), abs=0.005)


def test_shaded_has_three_classes():
    assert smapdask.segment(phantoms.make("shaded", (80, 80, 80))[0]).classes == 3


def test_no_convergence_is_said(monkeypatch):
    monkeypatch.setattr(refine, "GREY_LEVELS", 1e12)
    monkeypatch.setattr(steps, "MOST_PASSES", 1)
    summary = smapdask.segment(easy_scan((130, 140, 140), noise=50)[0], 2, preset="paper").summary()
    assert summary["converged"] is False
    assert "not converged" in summary["warnings"][0]


@pytest.mark.parametrize("method", ["smap", "rjmcmc"])
def test_corrections_do_not_depend_on_chunks(method):
    truth = porous((40, 110, 110), 0.3)
    random, (y, x) = np.random.default_rng(0), np.ogrid[-1:1:110j, -1:1:110j]
    image = scanned(truth, noise=10) * (1 + 0.2 * x) * random.uniform(0.9, 1.1, (40, 1, 1))
    image = np.where(random.random(truth.shape) < 0.002, 4000, image).astype(np.uint16)
    image[:, np.hypot(y, x) > 1] = 100
    options = {"method": method, "probabilities": True}
    whole, blocks = (smapdask.segment(image, 2, chunks=edge, **options) for edge in (1000, 34))
    assert all(whole.findings[key] for key in ("drift", "shading", "hot_voxels", "padding_voxels"))
    assert (whole.probabilities == blocks.probabilities).all().compute()
    assert whole.summary() == blocks.summary()


@pytest.mark.parametrize(("shape", "noise"), [((24, 40, 44), 6), ((128, 128), 0)])
def test_a_small_clean_scan_gets_no_corrections(shape, noise):
    truth = easy_scan(shape, (0, 1, 2))[1]
    result = smapdask.segment(scanned(truth, (0, 60, 120, 180), 0.7, noise), 3)
    assert not result.findings.keys() & {"drift", "shading"}
    assert wrong(result, truth) < 0.015
