"""Areas, profiles, pictures and intervals."""

import itertools
import json
import math
from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import smapdask
from smapdask.fit.learn import Notes
from smapdask.geometry import Box, Level
from smapdask.job.conclusion import conclude
from smapdask.kernels.crossings import DIRECTIONS
from smapdask.kernels.lattice import Lattice
from smapdask.measure.label_counts import count_labels
from smapdask.measure.pictures import views
from smapdask.scanner.scan import Block, Scan
from smapdask.smap.finish import Finish
from smapdask.smap.likelihood import evidence_for

import phantoms
from helpers import easy_scan


def plain_crossings(labels, classes):
    padded = np.pad(labels, 1, mode="edge")
    counts = np.zeros((classes + 1, classes + 1, len(DIRECTIONS)), int)
    for d, step in enumerate(DIRECTIONS):
        there = padded[Box.at(tuple(1 + step), labels.shape).slices()]
        pairs = np.minimum(labels, there), np.maximum(labels, there)
        np.add.at(counts[..., d], pairs, labels != there)
    return counts[1:, 1:]


def ball(shape, spacing, radius):
    offsets = np.ogrid[*(slice(-n / 2 + 0.3, n / 2 + 0.2) for n in shape)]
    return (
        sum((along * step) ** 2 for along, step in zip(offsets, spacing, strict=True)) < radius**2
    )


def holds(result, truth):
    shares = np.bincount(truth.ravel())[1:] / np.count_nonzero(truth)
    return ((result.intervals[:, 0] <= shares) & (shares <= result.intervals[:, 1])).all()


@given(
    st.tuples(st.integers(1, 6), st.integers(1, 50), st.integers(1, 70)),
    st.tuples(st.integers(2, 6), st.integers(9, 50), st.integers(9, 70)),
    st.integers(1, 9),
)
def test_counts_in_blocks_are_those_of_the_whole(shape, block, classes):
    labels = np.random.default_rng(shape).integers(0, classes + 1, shape, np.uint8)
    labels[:2] %= classes  # planes without the last class
    parts = []
    for start in itertools.product(*map(range, (0, 0, 0), shape, block)):
        core = Box.at(start, block).grown(0, shape)
        box = core.grown(2, shape)
        parts.append(
            count_labels(Lattice.of(labels[box.slices()]), box.start, core, shape, classes)
        )
    crossings, slabs = (reduce(add, each[::-1]) for each in zip(*parts, strict=True))
    assert (crossings == plain_crossings(labels, classes)).all()
    found = np.concatenate([slabs.pieces[z].values for z in sorted(slabs.pieces)])
    assert found.tolist() == [
        np.bincount(p.ravel(), None, classes + 1)[1:].tolist() for p in labels
    ]


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 1), (5, 1, 1), (0.5, 1.5, 1)])
def test_the_area_and_volume_of_a_sphere(spacing):
    inside = ball([round(60 / step) for step in spacing], spacing, 24)
    result = smapdask.segment(inside * np.uint8(255), 2, spacing=spacing)
    assert result.interfaces[0, 1] == pytest.approx(4 * math.pi * 24**2, rel=0.01)
    assert result.volumes[1] == pytest.approx(4 / 3 * math.pi * 24**3, rel=0.01)
    # An image that is segmented already leaves no doubt.
    assert result.intervals == pytest.approx(np.column_stack([result.fractions] * 2), abs=1e-9)


def test_the_area_of_a_sphere_in_noise():
    inside = ball((48,) * 3, (1, 1, 1), 17)
    image = 100 + 40 * inside + np.random.default_rng(0).normal(0, 20, inside.shape)
    result = smapdask.segment(image, 2)
    assert result.interfaces[0, 1] == pytest.approx(4 * math.pi * 17**2, rel=0.03)
    assert holds(result, inside + 1)


@pytest.mark.parametrize("spacing", [(1, 1), (0.3, 0.9)])
def test_a_disc_has_a_length_and_an_area(spacing):
    inside = ball([round(100 / step) for step in spacing], spacing, 40)
    result = smapdask.segment(inside * np.uint8(255), 2, spacing=spacing)
    assert result.interfaces[0, 1] == pytest.approx(2 * math.pi * 40, rel=0.01)
    assert result.volumes[1] == pytest.approx(math.pi * 40**2, rel=0.01)


def test_faces_and_masks_are_no_interface():
    rod = np.broadcast_to(ball((60, 60), (1, 1), 20), (4, 60, 60)) * np.uint8(255)
    mask = np.broadcast_to(ball((60, 60), (1, 1), 27), rod.shape)
    result = smapdask.segment(rod, 2, mask=mask)
    assert result.interfaces[0, 1] == pytest.approx(4 * 2 * math.pi * 20, rel=0.05)
    assert result.summary()["surfaces"] == [result.interfaces[0, 1]] * 2


def test_profiles_and_pictures_are_of_the_final_labels():
    image, truth = easy_scan((20, 40, 400))
    scribbles = np.zeros_like(truth)
    scribbles[10, 20] = truth[10, 20]
    scribbles[10, 20, 200] = 3 - truth[10, 20, 200]
    result = smapdask.segment(image, scribbles=scribbles, preset="paper", chunks=16)
    labels = np.asarray(result.labels)
    assert labels[10, 20, 200] == scribbles[10, 20, 200]
    assert result.profiles.tolist() == [[(p == 1).sum(), (p == 2).sum()] for p in labels]
    assert sum(picture.view.is_detail for picture in result.exhibits.pictures) == 10
    for view, greys, shown in result.exhibits.pictures:
        sites = np.ix_(*view.sites)
        assert (shown == labels[sites].squeeze(view.axis)).all()
        assert np.corrcoef(greys.ravel(), image[sites].ravel())[0, 1] > 0.999


@given(st.tuples(*[st.integers(1, 200_000)] * 3), st.tuples(*[st.floats(0.01, 100)] * 3))
def test_pictures_are_bounded_at_any_size(shape, spacing):
    chosen = views(Level(shape, spacing))
    assert 0 < sum(math.prod(map(len, view.sites)) for view in chosen) < 2.1e6
    for view in chosen:
        assert all(0 <= at[0] <= at[-1] < n for at, n in zip(view.sites, shape, strict=True))


def test_counts_beyond_32_bits_stay_exact():
    bright = np.indices((3, 31, 33)).sum(axis=0) % 3 > 0
    image = bright * np.uint8(200)
    one = smapdask.segment(image, 2)
    scan, codes = Scan(one.volume), image[None].astype(np.uint16) + 1
    _, block = Finish(one.model, scan.image.level, False)(
        one.volume.whole,
        Block(codes, (0, 0, 0)),
        evidence_for(one.model, codes),
        Lattice.of(bright + 1),
    )
    total = block
    for _ in range(30):
        total += total
    many, copies = conclude(scan, [one.volume], one.model, total + block, Notes(), {}), 2**30 + 1
    assert json.loads(json.dumps(many.summary()))["voxels"] == [1023 * copies, 2046 * copies]
    assert (many.profiles == one.profiles * copies).all()
    assert many.interfaces == pytest.approx(one.interfaces * copies, rel=1e-12)


def test_intervals_hold_the_truth_and_are_narrow():
    held, widths = [], []
    for name in phantoms.KINDS:
        image, truth = phantoms.make(name, (56,) * 3, seed=50)
        result = smapdask.segment(image, int(truth.max()) + 1)
        held.append(holds(result, truth + 1))
        widths.append(np.ptp(result.intervals, axis=1).max() / 2)
    # At 90% coverage two misses in six are rare. benchmarks/gauntlet.py has the full count.
    assert sum(held) >= 5
    assert np.median(widths) < 0.018


def test_a_saved_model_on_a_brighter_scan_holds_the_truth():
    image, truth = easy_scan((40, 48, 48), greys=(90, 130), noise=20)
    own = smapdask.segment(image, 2)
    brighter = smapdask.segment(image + 8.0, model=own.model)
    assert own.intervals[0, 0] < brighter.fractions[0] < own.intervals[0, 1]
    assert holds(own, truth)
    assert holds(brighter, truth)


@pytest.mark.parametrize("options", [{"preset": "paper"}, {"method": "rjmcmc"}])
def test_intervals_with_channels_and_a_mask(options):
    image, truth = easy_scan(noise=40)
    channels = np.stack([image, np.random.default_rng(1).integers(0, 50, image.shape, np.uint8)])
    mask = np.broadcast_to(ball(image.shape[1:], (1, 1), 19), image.shape)
    result = smapdask.segment(channels, 2, channel_axis=0, mask=mask, **options)
    assert holds(result, truth * mask)
    assert (np.ptp(result.intervals, axis=1) < 0.1).all()


def test_one_class_fills_the_volume():
    result = smapdask.segment(easy_scan()[0], 1)
    assert result.intervals.tolist() == [[1, 1]]
    assert result.summary()["interfaces"] == []
