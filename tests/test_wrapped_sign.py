"""Signed values that were saved as unsigned, and unsigned ones that must stay so."""

import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy.ndimage import gaussian_filter

from smapdask import segment
from smapdask.io.wrapped_sign import with_true_sign
from smapdask.volume import Volume

import phantoms

RANDOM = np.random.default_rng(0)
TRUTH = phantoms.regions(RANDOM, (32, 48, 48), 2, 3)
NOISE = RANDOM.normal(size=TRUTH.shape)


def scan(greys, noise, blur):
    return gaussian_filter(np.take(greys, TRUTH).astype(float), blur) + noise * NOISE


def is_read_as_signed(image):
    return with_true_sign(Volume(image, "zyx"[-image.ndim :])).dtype.kind == "i"


@pytest.mark.parametrize(
    ("greys", "noise", "blur", "dtype"),
    [
        ((-1000, 800), 200, 1, "i2"),
        ((-1000, 800), 5, 1, "i2"),
        ((-1000, 800), 400, 0, "i2"),
        ((0, 3000), 300, 1, "i2"),
        ((400, 3000), 200, 0, "i2"),
        ((-20000, 15000), 2000, 1, "i2"),
        ((-9000, -300), 500, 2, ">i2"),
        ((-2, 30), 3, 1, "i2"),
        ((-50, 40), 12, 1, "i1"),
        ((-1e6, 1e6), 1e5, 1, "i4"),
    ],
)
def test_signed_values_are_found(greys, noise, blur, dtype):
    image = np.rint(scan(greys, noise, blur)).astype(dtype)
    saved = image.view(dtype.replace("i", "u"))
    for array in (saved, da.from_array(saved), zarr.create_array({}, data=saved)):
        volume = pickle.loads(pickle.dumps(with_true_sign(Volume(array, "zyx"))))
        assert np.array_equal(volume.read(volume.whole)[0], image)
        assert "read as int" in volume.findings[0]


@pytest.mark.parametrize("blur", [0, 1])
@pytest.mark.parametrize("noise", [0, 300, 3000, 30000])
@pytest.mark.parametrize("greys", [(0, 65535), (3000, 62000), (500, 40000), (30000, 36000)])
def test_unsigned_values_that_fill_the_range_stay(greys, noise, blur):
    image = scan(greys, noise, blur)
    for full in (image.clip(0, 65535), (image - image.min()) / np.ptp(image) * 65535):
        assert not is_read_as_signed(full.astype(np.uint16))
        assert not is_read_as_signed(full[0].astype(np.uint16))
        assert not is_read_as_signed((full / 257).astype(np.uint8))


def test_flaws_at_the_ends_of_the_range_are_no_sign():
    dark, rare = scan((300, 2500), 200, 1).clip(0), RANDOM.random(TRUTH.shape) < 0.005
    for image in (
        np.where(rare, 65535, dark),
        np.where(rare, RANDOM.uniform(62000, 65535, TRUTH.shape), dark),
        np.where(TRUTH, 65535, dark),
        np.where(TRUTH, 0, 65535 - dark),
        RANDOM.uniform(0, 65536, TRUTH.shape),
    ):
        assert not is_read_as_signed(image.astype(np.uint16))


def test_a_run_reports_it_as_a_finding():
    image = scan((-1000, 800), 200, 1).astype(np.int16)
    wrapped, signed = (segment(each, 2, preset="paper") for each in (image.view("u2"), image))
    assert np.array_equal(np.asarray(wrapped.labels), np.asarray(signed.labels))
    assert "read as int16" in wrapped.findings["reading"][0]
    assert "read as int16" in wrapped.report()
    assert wrapped.warnings == signed.warnings


def test_a_huge_scan_costs_no_more():
    class Huge:
        shape, dtype, taken = (20_000,) * 3, np.dtype(np.uint16), 0

        def __getitem__(self, box):
            values = np.ones([span.stop - span.start for span in box], self.dtype)
            self.taken += values.size
            return values

    with_true_sign(Volume(huge := Huge(), "zyx"))
    assert 0 < huge.taken < 1_000_000
