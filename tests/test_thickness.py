"""Local thickness: on known shapes, against its definition, and for any blocks."""

import numpy as np
import pytest
import thickness
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import smapdask
from smapdask.kernels import walls
from smapdask.kernels.balls import PARTS
from smapdask.kernels.lanes import LANES
from smapdask.kernels.painting import RADIUS_PARTS, paint_balls

import phantoms
from helpers import SHARED, needs_shared


def thickness_of(inside, **options):
    found = smapdask.measure(inside, 1, only="thickness", maps="thickness", **options)
    return found.map("thickness").compute()


def by_definition(inside):
    """With balls that are centred on voxels, and reach to the centre of the nearest other."""
    radii, diameters = ndimage.distance_transform_edt(inside), np.zeros(inside.shape)
    for radius in np.unique(radii[inside]):
        diameters[ndimage.distance_transform_edt(radii < radius) < radius] = 2 * radius
    return diameters


@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 30), st.integers(1, 70)),
    share=st.sampled_from([0.001, 0.05, 0.6]),
    spacing=st.sampled_from([(1, 1, 1), (3, 1, 1), (1, 2, 40)]),
    seed=st.integers(0, 100),
)
def test_the_nearest_walls_are_scipys(shape, share, spacing, seed):
    inside = np.random.default_rng(seed).random(shape) > share
    inside.flat[seed % inside.size] = False
    bounds = np.array([(0, size) for size in shape])
    keys = walls.nearest_walls(inside, bounds, np.array(spacing, float))[1:-1, 1:-1, 1:-1]
    distances = ndimage.distance_transform_edt(inside, spacing)
    is_near = distances <= walls.REACH
    assert (keys[distances > walls.REACH + 2] >> walls.DISTANCE_SHIFT == walls.FAR).all()
    shifts = walls.STEP_BITS * np.array([[2], [1], [0]])
    steps = (keys[is_near] >> shifts) % (2 * walls.NO_STEP) - walls.NO_STEP
    assert not inside[*(np.nonzero(is_near) + steps)].any()
    np.testing.assert_allclose(np.linalg.norm(steps.T * spacing, axis=1), distances[is_near])


def test_each_voxel_gets_the_largest_ball_that_holds_it():
    random, shape, spacing = np.random.default_rng(0), (9, 20, 75), np.array([2, 1, 1.25])
    origin = np.array([5, 0, 1000])
    centres = PARTS * (origin + random.uniform(-3, np.add(shape, 3), (40, 3)))
    radii = RADIUS_PARTS * np.append(30, random.uniform(0.5, 8, 39))
    balls = np.column_stack([centres, radii, np.arange(1, 41)]).astype(np.int32)
    canvas = np.zeros(np.add(shape, (0, 0, LANES)), np.int16)
    paint_balls(balls, origin, spacing, canvas)
    offsets = np.indices(shape).T[..., None, :] + origin - balls[:, :3] / PARTS
    reach = np.linalg.norm(offsets * spacing, axis=-1) * RADIUS_PARTS / balls[:, 3]
    surely, perhaps = (((reach < end) * balls[:, 4]).max(axis=-1).T for end in (0.9998, 1.0002))
    assert (surely <= canvas[..., :-LANES]).all()
    assert (canvas[..., :-LANES] <= perhaps).all()


@pytest.mark.parametrize("kind", thickness.KINDS)
def test_known_shapes_are_within_5_percent(kind):
    """Where the voxels fall changes a small shape itself by more, so those are averaged."""
    random = np.random.default_rng(5)
    for size, placings, spacing in ((4.5, 4, (1, 1, 1)), (12, 1, (1, 1, 1)), (26, 1, (2, 1, 1))):
        size = round(size) if kind == "plate" else size
        errors = [thickness.error(kind, size, random, spacing) for _ in range(placings)]
        assert abs(np.mean(errors)) < 0.05, (size, errors)


def test_plates_are_exact_whether_even_or_odd():
    sizes = np.arange(1, 12)
    inside = np.concatenate([[False, *[True] * size, False] for size in sizes])
    found = thickness_of(np.tile(inside, (5, 6, 1)), spacing=(3, 0.4, 0.5))
    np.testing.assert_allclose(found[2, 3, inside], 0.5 * sizes.repeat(sizes), 1e-3)
    assert not found[..., ~inside].any()


@pytest.mark.parametrize("depth", [5, 30])
def test_a_thin_fibre_does_not_swell_between_thick_slices(depth):
    y, x = np.ogrid[-8:8, -8:8]
    inside = np.tile((y + 0.3) ** 2 + (x + 0.1) ** 2 < 16, (4, 1, 1))
    assert thickness_of(inside, spacing=(depth, 1, 1))[inside].mean() == pytest.approx(8, 0.05)


def test_a_ball_larger_than_a_block():
    assert abs(thickness.error("ball", 90, np.random.default_rng(0), chunks=32)) < 0.02


def test_a_disc_of_any_size_in_a_flat_image():
    y, x = np.ogrid[-260:260, -260:270]
    inside = (y + 0.3) ** 2 + x**2 < 250**2
    assert thickness_of(inside, chunks=128)[inside].mean() == pytest.approx(500, 0.02)


def test_a_thin_wall_stops_large_balls_but_for_their_rim():
    inside = np.ones((3, 40, 135), bool)
    inside[..., [0, 121, 134]] = False
    found = thickness_of(inside)[1, 20]
    assert found[1:121].mean() == pytest.approx(120, 0.03)
    np.testing.assert_allclose(found[125:134], 12, 1e-3)


def test_corners_and_pores_are_near_the_definition():
    box = np.pad(np.ones((14, 20, 28), bool), 1)
    pores = phantoms.field(np.random.default_rng(0), (36,) * 3, 3.5) > 0.3
    for inside in (box, pores):
        expected = by_definition(inside)[inside].mean()
        assert thickness_of(inside)[inside].mean() == pytest.approx(expected, 0.05)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2.2, 1, 1)])
def test_the_map_is_the_same_for_any_blocks(spacing):
    inside = phantoms.field(np.random.default_rng(1), (30, 109, 167), 3) > 0
    inside[:, 20:95, 30:120] = True
    whole = thickness_of(inside, spacing=spacing, chunks=256)
    assert whole.max() > 70
    assert np.array_equal(thickness_of(inside, spacing=spacing, chunks=16), whole)


@needs_shared
def test_berea_is_within_5_percent_of_porespy():
    """Twice the mean of PoreSpy 3.3.0's `local_thickness`, with every radius that occurs."""
    berea = np.load(SHARED / "data/volumes/berea_ct.npz")
    found = smapdask.measure((berea["truth"] + 1) * berea["mask"], 1, only="thickness")
    assert found.thickness["mean"] == pytest.approx(6.714, 0.05)
