"""The specimen's outline. Most tests look at the mask alone, without fitting a model."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from outlines import AIR, SOLID, balls, found_mask, pores, scanned
from scipy import ndimage

import smapdask
from smapdask.geometry import Box
from smapdask.io.lazy import LazyArray
from smapdask.scanner.envelope import distances
from smapdask.scanner.outline import Outline
from smapdask.scanner.survey import Cells

import phantoms
from helpers import SHARED, needs_shared

SHAPE = (32, 88, 88)
Z, Y, X = np.indices(SHAPE) - np.reshape(SHAPE, (3, 1, 1, 1)) / 2 + 0.5
R = np.hypot(Y, X)


def made(inside, share=0.2, size=2, around=AIR, noise=15, greys=(AIR, SOLID)):
    random = np.random.default_rng(0)
    is_pore = pores(random, inside.shape, share, size)
    return scanned(random, np.where(inside, np.where(is_pore, *greys), around), noise), is_pore


def assert_outlined(image, inside, is_pore, most_air=0.01, **options):
    mask, findings, _ = found_mask(image, **options)
    kept, depths = mask[:, :, :], ndimage.distance_transform_edt(inside)
    assert (~inside)[kept].mean() <= most_air
    assert kept[depths > 3.5].mean() > 0.99
    assert is_pore[kept].mean() == pytest.approx(is_pore[inside].mean(), abs=0.015)
    return findings


@pytest.mark.parametrize(
    ("inside", "share"),
    [
        (R < 35, 0.004),
        (R < 35, 0.6),
        ((R < 35) & (abs(Z) < 11), 0.2),
        (R < 47, 0.2),
        (np.hypot(Z, Y) < 13, 0.1),
        ((np.maximum(abs(Y), abs(X)) < 36) & ((Y < 0) | (X < 0)), 0.1),
        ((R < 38) & (R > 18), 0.05),
    ],
    ids=["dense", "porous", "short", "cut by the scan", "lying", "concave", "pipe"],
)
def test_a_specimen_in_air(inside, share):
    image, is_pore = made(inside, share)
    assert_outlined(image, inside, is_pore)


def test_a_few_large_pores_count_up_to_the_mantle_but_a_flat_does_not():
    inside, is_pore = (R < 38) & (X < 32), np.hypot(np.hypot(Y - 30, X), Z) < 13
    image = scanned(np.random.default_rng(0), np.where(inside & ~is_pore, SOLID, AIR), 15)
    kept = found_mask(image)[0][:, :, :]
    assert kept[is_pore & (R < 35)].all()
    assert not kept[~inside].any()


@pytest.mark.parametrize("depth", [1, 3])
def test_one_image_or_a_thin_stack(depth):
    inside = np.broadcast_to(np.hypot(*np.ogrid[-100:100, -120:120]) < 80, (depth, 200, 240))
    image, is_pore = made(inside)
    assert_outlined(image, inside, is_pore)


def test_thick_slices_and_a_channel_that_shows_nothing():
    inside = (np.hypot(R, 3 * Z) < 38)[2:-2]
    image, is_pore = made(inside, size=(0.7, 2, 2))
    channels = np.stack([made(inside, greys=(AIR, AIR))[0], image])
    assert_outlined(channels, inside, is_pore, spacing=(3.0, 1.0, 1.0))


def test_a_bundle_of_fibres():
    is_fibre = np.hypot(Y % 9 - 4, X % 9 - 4) < 2.8
    image = scanned(np.random.default_rng(0), np.where(is_fibre & (R < 36), SOLID, AIR), 15)
    assert_outlined(image, R < 36, ~is_fibre)


@pytest.mark.parametrize("outside", ["noise", "bright corners", "heavy noise", "inverted"])
def test_other_surroundings(outside):
    image, is_pore = made(R < 35, noise=90 if outside == "heavy noise" else 15)
    if outside == "noise":
        image = np.where(R < 35, image, np.random.default_rng(1).uniform(0, 255, SHAPE))
    image = image + 150 * (R > 45) * (outside == "bright corners")
    assert_outlined(-image if outside == "inverted" else image, R < 35, is_pore)


@pytest.mark.parametrize(("wall", "radius"), [(105, 33), (280, 33), (SOLID, 26)])
def test_a_tube_is_left_out(wall, radius):
    image, is_pore = made(radius > R, around=np.where((R >= 33) & (R < 40), wall, AIR))
    findings = assert_outlined(image, radius > R, is_pore, most_air=0)
    assert findings["holder"] == pytest.approx(7, abs=2)


def test_a_skin_and_a_bright_rim_are_kept():
    image, is_pore = made(R < 28, 0.4, around=np.where(R < 38, SOLID, AIR))
    assert found_mask(image)[0][:, :, :][R < 35].all()
    image, is_pore = made(R < 38, 0.05)
    image = AIR + (image - AIR) * (1 + 0.6 * np.exp(-abs(38 - R) / 4))
    assert "holder" not in assert_outlined(image, R < 38, is_pore)


def whole_scans():
    random = np.random.default_rng(0)
    yield "large pores", ~pores(random, SHAPE, 0.6, 9)
    yield "few pores", ~balls(random, SHAPE, 4, 5, 8)
    yield "one large pore", np.hypot(R, Z) > 14
    yield "particles", balls(random, SHAPE, 25, 4, 8)
    yield "a layer", (abs(Y) < 18) & ~pores(random, SHAPE, 0.2, 2)
    yield "a fibre", np.hypot(Y - Z / 3, X) < 4
    yield "a gradient", ndimage.gaussian_filter(random.normal(0, 20, SHAPE), 2) > Y / 20
    yield "vignetting", np.where(pores(random, SHAPE, 0.02, 2), 0.2, 1) * (1.5 - R**2 / 3000)


@pytest.mark.parametrize(
    ("name", "solid"), list(whole_scans()), ids=lambda v: str(v)[:14] * isinstance(v, str)
)
def test_what_has_no_specimen_is_left_whole(name, solid):
    image = scanned(np.random.default_rng(1), AIR + (SOLID - AIR) * solid, 6)
    assert found_mask(image) == (None, {}, None)


def test_what_is_ambiguous_is_left_whole_with_a_warning():
    pair = found_mask(made(np.hypot(Y, abs(X) - 21) < 14, 0.05)[0])
    plain = found_mask(made(R < 35, 0)[0], classes=2)
    assert pair[0] is plain[0] is None
    assert "more than one" in pair[2]
    assert "nothing shows inside" in plain[2]


def test_the_margin_follows_the_blur_or_the_user():
    random, greys = np.random.default_rng(0), made(R < 35, 0.1, noise=0)[0]
    sharp, soft = (found_mask(scanned(random, greys, 4, blur))[0] for blur in (0, 2.5))
    assert sharp.margin == 1.5 < 3 < soft.margin
    mask = found_mask(greys, margin=8)[0]
    assert R[mask[:, :, :]].max() == pytest.approx(27, abs=1)
    assert mask.depth(np.array([[16, 16], [44, 44], [64, 84]])) == pytest.approx(
        [14.5, -5.5], abs=1.5
    )
    with pytest.raises(smapdask.InputError, match="leaves nothing"):
        found_mask(greys, margin=50)


class Large(LazyArray):
    """Copies of a small scan, with one `insert`, that counts the voxels read."""

    shape, dtype, chunks = (512, 512, 512), np.dtype(np.float32), (1, 1, 1)

    def __init__(self, tile, insert=None, start=None):
        self.tile, self.insert, self.start, self.voxels_read = tile, insert, start, 0

    def read(self, box):
        places = [np.arange(span.start, span.stop) for span in box]
        values = self.tile
        for axis, at in enumerate(places):
            values = values.take(at, axis, mode="wrap")
        self.voxels_read += values.size
        if self.insert is not None:
            own = [at - first for at, first in zip(places, self.start, strict=True)]
            hit = [(at >= 0) & (at < n) for at, n in zip(own, self.insert.shape, strict=True)]
            values[np.ix_(*hit)] = self.insert[np.ix_(*map(np.compress, hit, own))]
        return values


def test_a_large_scan_without_a_specimen_is_hardly_read():
    image = Large(made(np.ones((32, 64, 64), bool))[0])
    assert found_mask(image)[0] is None
    assert image.voxels_read < 0.025 * 512**3


def test_a_small_specimen_in_a_large_scan():
    inside = (R < 30) & (abs(Z) < 13)
    image = Large(made(inside, greys=(AIR, AIR))[0], made(inside)[0], (300, 100, 380))
    mask = found_mask(image)[0]
    kept = mask[300:332, 100:188, 380:468]
    assert (~inside)[kept].mean() < 0.001
    assert kept[ndimage.distance_transform_edt(inside) > 3.5].mean() > 0.99
    assert not mask[:256, :64, :64].any()
    assert len(pickle.dumps(mask)) < 2.2e6


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1 << 30), st.tuples(*[st.sampled_from([1, 2, 3, 8])] * 3))
def test_any_box_of_the_mask_is_where_its_depth_passes_the_margin(seed, strides):
    random, shape = np.random.default_rng(seed), (20, 33, 41)
    cells = Cells(Box((2, 0, 4), shape), strides)
    mask = Outline.of(shape, cells, random.normal(1, 3, cells.shape), 1.5)
    whole, depths = mask[:, :, :], mask.depth(np.indices(shape))
    box = tuple(slice(*np.sort(random.integers(0, size + 1, 2))) for size in shape)
    assert (mask[box] == whole[box]).all()
    assert (whole == (depths > 1.5))[abs(depths - 1.5) > 1e-4].all()


@given(st.lists(st.integers(1, 12), min_size=1, max_size=3), st.floats(0, 1), st.integers(0, 99))
def test_distances_are_euclidean(shape, share, seed):
    random = np.random.default_rng(seed)
    region, steps = random.random(shape) < share, random.uniform(1, 4, len(shape))
    region.flat[seed % region.size] = False
    expected = ndimage.distance_transform_edt(region, steps)
    assert distances(region, steps) == pytest.approx(expected, rel=1e-5)


def test_heavy_noise_over_a_fine_structure_needs_no_survey(monkeypatch):
    monkeypatch.setattr("smapdask.scanner.glance._is_mostly_empty", lambda codes: True)
    monkeypatch.setattr("smapdask.scanner.masks.locate", None)
    image = np.pad(phantoms.make("alloy", (80, 80, 80))[0], (0, 80), "symmetric")
    assert smapdask.fit(image, 2).outlined is False


def test_fractions_are_of_the_specimen_for_any_blocks_and_a_model_remembers():
    image, is_pore = made(R < 35)
    result, blocks = (
        smapdask.segment(image, 2, chunks=n, workers=w) for n, w in ((99, 1), (32, 2))
    )
    assert result.fractions[0] == pytest.approx(is_pore[R < 35].mean(), abs=0.015)
    assert (np.asarray(result.labels) == np.asarray(blocks.labels)).all()
    assert smapdask.segment(image, model=result.model).findings["outline"] == {"margin": 1.5}
    whole = smapdask.segment(image, 2, mask="none")
    assert whole.counts[0] == smapdask.segment(image, model=whole.model).counts[0] == 0


@needs_shared
@pytest.mark.parametrize(("name", "radius"), [("concrete_neutron", 45), ("sandstone_versa", 445)])
def test_real_cores_are_outlined_inside_their_sleeves(name, radius):
    scan = np.load(SHARED / "data" / "real" / f"{name}.npz")
    kept = found_mask(scan["image"])[0][:, :, :]
    assert kept[scan["sure"] > 0].all()
    assert kept.sum(axis=(1, 2)).max() < np.pi * radius**2


@needs_shared
@pytest.mark.parametrize("name", ["nuclei", "weave_ct", "sand_ct"])
def test_real_scans_without_a_specimen(name):
    image = np.load(SHARED / "data" / "volumes" / f"{name}.npz")["image"]
    assert found_mask(image)[0] is None
