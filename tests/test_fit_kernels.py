"""The kernels of the search for classes and of the scanner's model, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from smapdask.geometry import Box, Level
from smapdask.kernels.basins import basin_sums, basins, settled, steepness
from smapdask.kernels.blur import blur_shares, blurred, gaussian_weights
from smapdask.model import GreyScale
from smapdask.scanner import shine
from smapdask.scanner.brightness import Brightness, Term, fields_of
from smapdask.scanner.cells import Boxes
from smapdask.scanner.imaging import Scanner, clean_scan, fit_scanner
from smapdask.scanner.residuals import Plateaus
from smapdask.scanner.rings import Rings

import phantoms

shapes = st.tuples(*[st.integers(1, 14)] * 3)
step_sets = st.tuples(*[st.integers(1, 6)] * 3)
seeds = st.integers(0, 2**32)
INNER = np.s_[..., 1:-1, 1:-1, 1:-1]


def neighbours(padded):
    return [np.roll(padded, way, axis)[INNER] for axis in (-3, -2, -1) for way in (1, -1)]


def padded_values(random, shape, channels):
    valid = np.pad(random.random(shape) < 0.9, 1)
    return random.random((channels, *valid.shape), np.float32), valid


@given(shapes, st.integers(1, 2), seeds)
def test_steepness_is_the_squared_steps_to_valid_neighbours(shape, channels, seed):
    values, valid = padded_values(np.random.default_rng(seed), shape, channels)
    weights = np.float32([0.25, 1, 0.5])
    parts = zip(weights.repeat(2), neighbours(values), neighbours(valid), strict=True)
    expected = sum(w * there * ((other - values[INNER]) ** 2).sum(0) for w, other, there in parts)
    found = steepness(values, valid, weights)[INNER]
    assert found == pytest.approx(np.where(valid[INNER], expected, np.inf), rel=1e-5)


@given(shapes, seeds)
def test_each_site_is_in_the_basin_of_its_lowest_neighbour(shape, seed):
    values, valid = padded_values(np.random.default_rng(seed), shape, 1)
    heights = np.where(valid, values[0], np.float32(np.inf))
    numbers = basins(heights)
    lowest = np.argmin([heights[INNER], *neighbours(heights)], axis=0)
    below = np.choose(lowest, [numbers[INNER], *neighbours(numbers)])
    assert (numbers[INNER] == below * valid[INNER]).all()
    assert numbers.max() == np.count_nonzero((lowest == 0) & valid[INNER])
    weights = 1 / (heights[valid] + 0.1)
    parts = None, weights, weights * values[0][valid]
    expected = np.transpose([np.bincount(numbers[valid] - 1, each) for each in parts])
    assert basin_sums(numbers, heights, 0.1, values) == pytest.approx(expected, rel=1e-5)


@given(shapes, st.integers(1, 4), st.integers(1, 2), seeds)
def test_a_site_settles_on_the_nearest_class_beside_it(shape, classes, channels, seed):
    random = np.random.default_rng(seed)
    values, valid = padded_values(random, shape, channels)
    labels = random.integers(1, classes + 1, valid.shape, np.uint8) * valid
    centres = random.random((classes, channels), np.float32)
    distances = ((values[INNER] - centres[..., None, None, None]) ** 2).sum(axis=1)
    for k in range(classes):
        is_near = (np.array([labels[INNER], *neighbours(labels)]) == k + 1).any(axis=0)
        distances[k, ~is_near] = np.inf
    expected = (distances.argmin(axis=0) + 1) * valid[INNER]
    assert (settled(labels, values, centres)[INNER] == expected).all()


@given(shapes, st.booleans(), seeds)
def test_shares_turn_a_blur_into_a_mean(shape, is_prism, seed):
    random, weights = np.random.default_rng(seed), [gaussian_weights(1.0)] * 3
    valid = np.broadcast_to(random.random(shape[is_prism:]) < 0.8, shape)
    assert blurred(3 * valid, weights) * blur_shares(valid, weights) == pytest.approx(3 * valid)


@given(shapes, step_sets, st.booleans(), seeds)
def test_cells_sum_the_residuals_inside_the_classes(shape, steps, are_rings, seed):
    random, box = np.random.default_rng(seed), Box.at((3, 0, 5), shape)
    codes = random.integers(0, 60, (1, *shape), np.uint16)
    plateaus = Plateaus(np.array([[20.0], [41.0]]), np.array([5.0]), np.array([2.0]), 1.0, True)
    means = plateaus.local_means(codes, level := Level(box.stop, (1, 1, 1)))
    nearest = np.pad((1 + (means[0] > 30.5)) * (codes[0] != 0), 1)
    are_flat = [(each == nearest[INNER]) | (each == 0) for each in neighbours(nearest)]
    labels = plateaus.interiors(means, level)
    assert (labels == nearest[INNER] * np.all(are_flat, axis=0)).all()

    cells = (
        Rings(box.stop, (4.2, 7.5), steps[0]) if are_rings else Boxes(box.stop, steps, (2, 3, 4))
    )
    greys = np.take([0, -10, 11], labels)
    residuals, expected = (codes[0] - 30.0 - greys).clip(-15, 15), np.zeros((2, *cells.shape, 5))
    (z, y, x), (z_folds, folds) = cells.indices(box), cells.folds(box)
    terms = np.stack([0 * greys + 1, greys, greys**2, residuals, greys * residuals], axis=-1)
    places = (z_folds[:, None, None] + folds) % 2, z[:, None, None], y, x
    np.add.at(expected, places, terms * (labels != 0)[..., None])
    touched, sums = plateaus.residuals(codes, labels, 0, 30.0, box).sums(cells)
    assert (sums == expected[:, *touched.slices()]).all()


@given(shapes, step_sets, seeds)
def test_a_table_is_interpolated_and_taken_out(shape, steps, seed):
    random, box = np.random.default_rng(seed), Box.at((2, 3, 4), shape)
    cells = Boxes(tuple(np.add(box.stop, (0, 5, 3)).tolist()), steps, steps)
    table = np.float32([[20], [0.2]])[..., None, None] * random.random((2, *cells.shape), "f4")
    places = (np.mgrid[box.slices()].T + 0.5) / steps - 0.5
    offsets, gains = (ndimage.map_coordinates(t, places.T, order=1, mode="nearest") for t in table)
    term, scales = Term("shading", cells, table, 1.0), (GreyScale(0, 1, 1000, 1000, 1),)
    assert fields_of([term], box) == pytest.approx(np.array([offsets, gains]), abs=1e-4)
    codes = random.integers(0, 900, (1, *shape), np.uint16) * (random.random(shape) < 0.9)
    expected = (400 + (codes - 400.0 - offsets) / (1 + gains)).clip(1) * (codes != 0)
    Brightness(scales, np.array([400.0]), ((term,),)).flatten(codes, scales, box, cells.whole)
    assert codes == pytest.approx(expected, abs=0.501)


@pytest.mark.parametrize("fringe", [0, 1.5])
def test_the_scanner_is_recovered_from_true_labels(fringe):
    random = np.random.default_rng(3)
    labels = phantoms.regions(random, (40, 64, 64), 2, 3) + np.uint8(1)
    true = Scanner(np.array([0.5, 1, 1]), np.array([[900.0], [1500]]), np.full((2, 1), 900), fringe)
    codes = np.uint16(random.normal(*clean_scan(labels, true)) + 0.5)
    guess = Scanner(np.full(3, 0.3), true.means + 50, 4 * true.noise, 0.5)
    found = fit_scanner(codes, labels, guess, 8)
    assert found.blur == pytest.approx(true.blur, rel=0.1)
    assert found.fringe == pytest.approx(fringe, abs=0.1)
    assert found.means == pytest.approx(true.means, abs=5)
    assert found.noise == pytest.approx(true.noise, rel=0.1)


@given(shapes, st.floats(-3, 3), seeds)
def test_no_voxel_is_more_solid_than_the_one_a_delay_before(shape, delay, seed):
    codes = np.random.default_rng(seed).integers(0, 60, shape, np.uint16)
    way, valid = (1 if delay > 0 else -1), codes != 0
    means = blurred(codes, shine.IN_PLANE) * blur_shares(valid, shine.IN_PLANE)
    solid = np.where(valid, np.minimum(means, 35), 35)[::way]
    before = ndimage.shift(solid, (abs(delay), 0, 0), order=1, mode="nearest")
    expected = np.maximum(codes - np.maximum(solid - before, 0)[::way], 1) * valid
    shine.Shine(delay, 10, 35).remove(codes, GreyScale(1, 1, 60, 60, 1))
    assert codes == pytest.approx(expected, abs=0.501)
