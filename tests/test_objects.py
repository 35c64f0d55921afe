"""Objects that are joined across blocks, against SciPy on the whole array."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from measured import table_of
from scipy import ndimage

import smapdask
from smapdask.geometry import Box, Level
from smapdask.kernels.crossings import DIRECTIONS
from smapdask.measure import joining, pieces
from smapdask.measure.interfaces import crossing_areas
from smapdask.runtime import runner

STRUCTURES = {6: ndimage.generate_binary_structure(3, 1), 26: np.ones((3, 3, 3))}


@pytest.fixture(scope="module", autouse=True)
def tiny_parts():
    """So that small volumes have many blocks, pages and batches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "SHORTEST_EDGE", 2)
        patch.setattr(pieces, "PAGE_ROWS", 3)
        patch.setattr(joining, "BATCH_PAGES", 4)
        patch.setattr(joining, "BATCH_PIECES", 10)
        yield


def assert_as_scipy(labels, connectivity, chunks, spacing=(1, 1, 1)):
    options = {"connectivity": connectivity, "chunks": chunks, "spacing": spacing, "outside": 0}
    found = smapdask.measure(labels, 1, only="objects", maps="objects", workers=1, **options)
    numbers, count = ndimage.label(labels == 1, STRUCTURES[connectivity])
    table, each = table_of(found), np.arange(1, count + 1)
    assert np.array_equal(found.map("objects").compute(), numbers)
    assert found.objects == count
    assert np.array_equal(table["object"], each)
    assert np.array_equal(table["voxels"], np.bincount(numbers.ravel())[1:])

    def columns(name):
        return np.column_stack([table[f"{name}_{axis}"] for axis in "zyx"])

    centroids = np.multiply(ndimage.center_of_mass(labels == 1, numbers, each), spacing)
    np.testing.assert_allclose(columns("centroid"), centroids, 1e-8)
    boxes = [Box(*map(tuple, ends)) for ends in zip(columns("start"), columns("stop"), strict=True)]
    assert [box.slices() for box in boxes] == ndimage.find_objects(numbers)

    spanned = [axis for axis in range(3) if labels.shape[axis] > 1]
    faces = [numbers.take([0, -1], axis).ravel() for axis in spanned]
    touches_face = np.isin(each, np.concatenate(faces))
    near_outside = ndimage.binary_dilation(labels == 0, STRUCTURES[connectivity])
    touches_outside = np.isin(each, numbers[near_outside])
    assert np.array_equal(table["touches_face"], touches_face)
    assert np.array_equal(table["touches_outside"], touches_outside)
    closed = table["voxels"][~touches_face & ~touches_outside].sum()
    assert found.closed_fraction == closed / np.count_nonzero(labels)
    assert found.largest_share == table["voxels"].max() / table["voxels"].sum()

    (specimen,) = ndimage.find_objects((labels > 0).astype(int))
    for axis in range(3):
        first, last = (set(numbers[specimen].take(end, axis).ravel()) for end in (0, -1))
        is_long = numbers[specimen].shape[axis] > 1
        assert found.percolates[axis] == (is_long and bool(first & last - {0}))

    surface, cut, padded = np.zeros(count), np.zeros(count), np.pad(labels, 1)
    areas = crossing_areas(Level(labels.shape, spacing))
    for (step, area), sign in itertools.product(zip(DIRECTIONS, areas, strict=True), (1, -1)):
        there = padded[Box.at(tuple(1 + sign * step), labels.shape).slices()]
        surface += area * ndimage.sum_labels(there != 1, numbers, each)
        cut += area * ndimage.sum_labels(there == 0, numbers, each)
    np.testing.assert_allclose(table["surface"], surface, 3e-3)
    np.testing.assert_allclose(table["cut_surface"], cut, 1e-2)
    return found


@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 11), st.integers(1, 11), st.integers(2, 40)),
    share=st.sampled_from([0.08, 0.3, 0.6]),
    outside=st.sampled_from([0, 0.05]),
    connectivity=st.sampled_from([6, 26]),
    chunks=st.sampled_from([4, 6, 10, 64]),
    spacing=st.sampled_from([(1, 1, 1), (2.5, 1, 1)]),
    seed=st.integers(0, 1000),
)
def test_objects_are_scipys(shape, share, outside, connectivity, chunks, spacing, seed):
    chances = [outside, share, 1 - outside - share]
    labels = np.random.default_rng(seed).choice(3, shape, p=chances).astype(np.uint8)
    labels.flat[seed % labels.size] = 1
    assert_as_scipy(labels, connectivity, chunks, spacing)


def spiral(edge, depth):
    """One thread of voxels, which winds inwards in one plane and outwards in the next but one."""
    plane, (y, x), (dy, dx) = np.zeros((edge, edge), bool), (0, 0), (0, 1)
    for length in [edge - 1, *np.repeat(np.arange(edge - 1, 0, -2), 2)]:
        for _ in range(length):
            plane[y, x], y, x = True, y + dy, x + dx
        dy, dx = dx, -dy
    plane[y, x] = True
    thread = np.zeros((depth, edge, edge), bool)
    thread[::2], thread[1::4, y, x], thread[3::4, 0, 0] = plane, True, True
    return thread


@settings(max_examples=6)
@given(
    connectivity=st.sampled_from([6, 26]),
    chunks=st.sampled_from([4, 6]),
    order=st.permutations([0, 1, 2]),
    mirrored=st.integers(0, 2),
)
def test_a_spiral_through_every_block_is_one_object_until_it_is_cut(
    connectivity, chunks, order, mirrored
):
    thread = spiral(13, 13)
    for count in (1, 2):
        labels = np.flip(2 - thread.astype(np.uint8), mirrored).transpose(order)
        assert assert_as_scipy(labels, connectivity, chunks).objects == count
        thread[6, 0, 6] = False


@pytest.mark.parametrize("step", [(1, 1, 1), (1, -1, 1), (1, 1, -1), (1, -1, -1), (0, 1, -1)])
def test_a_diagonal_is_joined_at_the_corners_of_blocks(step):
    labels = np.full((12, 12, 12), 2, np.uint8)
    labels[tuple(np.arange(12)[::each] if each else 4 for each in step)] = 1
    assert assert_as_scipy(labels, 26, 4).objects == 1


def test_a_ball_has_its_diameter_surface_and_sphericity():
    z, y, x = np.meshgrid(
        *(np.arange(-15, 15, step) + 0.3 for step in (1, 0.5, 0.5)), indexing="ij"
    )
    labels = np.where(z**2 + y**2 + x**2 < 144, 1, 2)
    ball = table_of(smapdask.measure(labels, 1, only="objects", spacing=(1, 0.5, 0.5)))
    assert ball["equivalent_diameter"] == pytest.approx(24, 0.005)
    assert ball["surface"] == pytest.approx(np.pi * 24**2, 0.01)
    assert ball["sphericity"] == pytest.approx(1, 0.01)
    disc = table_of(smapdask.measure(labels[15], 1, only="objects", spacing=0.5))
    assert disc["volume"] == pytest.approx(np.pi * 144, 0.01)
    assert disc["surface"] == pytest.approx(np.pi * 24, 0.01)


def test_pores_percolate_through_a_specimen_that_ends_before_the_image():
    labels = np.zeros((12, 12, 12), np.uint8)
    labels[2:10, 2:10, 2:10] = 2
    labels[2:10, 4, 4] = labels[5:7, 7, 7] = 1
    found = assert_as_scipy(labels, 6, 64)
    assert found.percolates == [True, False, False]
    assert found.percolating_shares == [0.8, 0, 0]
    assert (found.open_fraction, found.closed_fraction) == (8 / 512, 2 / 512)
