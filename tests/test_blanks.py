"""Blank slices, data bars, and the blur of the surroundings into a tight mask."""

import imagecodecs
import numpy as np
import pytest
from scipy import ndimage

import smapdask
from smapdask.fit.sample import draw_sample
from smapdask.runtime.runner import Runner
from smapdask.scanner.blank_slices import find_blanks
from smapdask.scanner.scan import Scan
from smapdask.scanner.spill import find_spill
from smapdask.volume import Volume

import phantoms

SHAPE = (32, 64, 64)


def pores(shape=SHAPE):
    return 1 + (phantoms.field(np.random.default_rng(0), shape, 3) > -0.7)


def scanned(truth, greys=(30, 70, 170), blank=(), noise=10):
    image = ndimage.gaussian_filter(np.float32(greys)[truth], 0.7)
    for z, grey in blank:
        image[z] = grey
    return image + noise * phantoms.noise(np.random.default_rng(1), truth.shape)


def with_bar(image, rows, ground=0):
    image = phantoms.as_uint8(image)
    image[..., -rows:, :] = ground
    lettering = (
        np.random.default_rng(2).random((rows // 2 - 2, 24)).repeat(2, 0).repeat(2, 1) < 0.35
    )
    image[..., 2 - rows : -2, 4:52] = np.where(lettering, 255 - ground, ground)
    return image


def blanks_of(image):
    scan = Scan(Volume(image, "zyx"[-image.ndim :]))
    return find_blanks(Runner(), scan, draw_sample(Runner(), scan, 0))[0].findings


def test_blank_slices_and_a_bar_get_label_0_also_under_a_mask(tmp_path):
    truth = pores()
    image = with_bar(scanned(truth, blank=[(0, 20), (11, 20), (12, 20)]), 10)
    mask = np.broadcast_to(np.arange(64) < 60, SHAPE)
    result = smapdask.segment(image, 2, mask=mask, chunks=24)
    truth[[0, 11, 12]] = truth[:, -10:] = truth[~mask] = 0
    labels = np.asarray(result.labels)
    assert ((labels == 0) == (truth == 0)).all()
    assert (labels != truth).mean() < 0.02
    assert (result.findings["blank_slices"], result.findings["data_bar"]) == ([0, 11, 12], 10)


@pytest.mark.parametrize(
    ("slices", "grey"), [([7], 70), ([7, 8], 250), ([*range(20, 32)], 20), ([31], 140)]
)
def test_blank_slices_of_any_grey(slices, grey):
    image = scanned(pores(), blank=[(z, grey) for z in slices])
    assert blanks_of(image) == {"blank_slices": slices}


def test_a_blank_slice_that_the_sample_misses():
    image = np.tile(scanned(pores((64, 64, 64))), (64, 1, 1))
    image[3001] = 20 + 10 * phantoms.noise(np.random.default_rng(0), (64, 64))
    assert blanks_of(image) == {"blank_slices": [3001]}


@pytest.mark.parametrize("grey", [10, 70, 240])
@pytest.mark.parametrize("thickness", [1, 2, 10])
def test_a_real_layer_is_not_blank(thickness, grey):
    truth = pores()
    truth[12 : 12 + thickness] = 0
    assert not blanks_of(scanned(truth, (grey, 70, 170)))


def test_a_laminate_is_not_blank():
    truth = np.broadcast_to(1 + (np.arange(32) % 5 < 3)[:, None, None], SHAPE)
    assert not blanks_of(np.float32([0, 70, 170])[truth] + scanned(truth, (0, 0, 0)))


@pytest.mark.parametrize("ground", [0, 255])
def test_a_bar_is_found_in_a_jpeg_and_at_the_top(ground):
    image = with_bar(scanned(pores((1, 128, 96)), noise=20)[0], 20, ground)
    assert blanks_of(image[::-1]) == {"data_bar": 20}
    lossy = imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(image, level=90))
    assert blanks_of(lossy)["data_bar"] == pytest.approx(20, abs=1)


def test_a_plain_strip_is_no_bar():
    image = phantoms.as_uint8(scanned(pores()))
    image[:, -10:] = 0
    assert not blanks_of(image)


BALL = np.sqrt(((np.indices((48, 48, 48)) - 23.5) ** 2).sum(axis=0)) < 20


def test_the_rim_of_a_tight_mask_is_not_pore_for_any_blocks():
    truth = pores(BALL.shape) * BALL
    image = scanned(truth, (30, 110, 170), noise=8)
    whole, blocks = (smapdask.segment(image, 2, mask=BALL, chunks=edge) for edge in (64, 24))
    labels, rim = np.asarray(whole.labels), BALL & ~ndimage.binary_erosion(BALL)
    assert whole.findings["spill"] == pytest.approx(0.7, abs=0.15)
    assert (labels[BALL] > 0).all()
    assert (labels[rim] == 1).mean() == pytest.approx((truth[rim] == 1).mean(), abs=0.03)
    assert (labels == np.asarray(blocks.labels)).all()


@pytest.mark.parametrize("redrawn", [ndimage.binary_erosion, ndimage.binary_dilation])
def test_a_mask_off_the_outline_is_left_alone(redrawn):
    image = scanned(pores(BALL.shape) * BALL, (30, 110, 170))
    assert not find_spill([(image[None], redrawn(BALL))], Volume(image, "zyx").level)
