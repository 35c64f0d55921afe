"""Labels do not depend on chunks, workers, windows, the scheduler or the kind of array."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import smapdask
from smapdask.runtime import window

import phantoms
from helpers import command, easy_scan, labels_of


@pytest.fixture(scope="module")
def case():
    """Odd along each axis, and with a last block of one voxel along y."""
    image, _ = phantoms.make("blobs", (67, 65, 93))
    return image, labels_of(image, 4, chunks=1000, workers=1)


@pytest.mark.parametrize("chunks", [16, 32])
def test_the_paper_preset_whose_thin_halo_allows_small_blocks(case, chunks):
    image, _ = case
    whole, blocks = (labels_of(image, 4, chunks=edge, preset="paper") for edge in (1000, chunks))
    assert (whole == blocks).all()


@pytest.mark.parametrize(("chunks", "workers"), [(32, 1), (37, 3), (64, 2), (None, 8)])
def test_on_threads(case, chunks, workers):
    image, expected = case
    assert (labels_of(image, 4, chunks=chunks, workers=workers) == expected).all()


def test_in_small_windows_and_scratch_zarr(case, monkeypatch, tmp_path):
    monkeypatch.setattr(window, "MOST_BLOCKS", 4)
    image, expected = case
    stored = zarr.create_array(tmp_path / "scan.zarr", data=image, chunks=(20, 50, 30))
    assert (labels_of(stored, 4, chunks=32, workers=2, output=tmp_path / "out") == expected).all()


def test_from_a_dask_array(case):
    image, expected = case
    assert (labels_of(da.from_array(image, (5, 40, 17)), 4) == expected).all()


def test_on_an_active_client(case, cluster):
    image, expected = case
    with Client(cluster) as client:
        before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        found = smapdask.segment(image, 4, chunks=32).labels
        after = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        assert after > before + 3
        assert (found.compute() == expected).all()
        assert (labels_of(da.from_array(image, 40), 4) == expected).all()


def test_the_command_on_a_scheduler(case, cluster, tmp_path):
    image, expected = case
    zarr.create_array(tmp_path / "scan.zarr", data=image, chunks=(32, 32, 32))
    arguments = "--classes", 4, "--chunks", 32, "--scheduler", cluster.scheduler_address
    done = command("segment", "scan.zarr", "out.ome.zarr", *arguments, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (zarr.open_array(tmp_path / "out.ome.zarr/0")[:] == expected).all()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_when_the_volume_is_larger_than_its_sample(preset):
    image, _ = phantoms.make("rock", (70, 200, 170))
    image = image + np.linspace(0, 900, 170).astype(np.uint16)
    whole = smapdask.segment(image, 3, chunks=1000, preset=preset)
    blocks = smapdask.segment(image, 3, chunks=48, preset=preset)
    assert (whole.labels == blocks.labels).all().compute()
    assert whole.summary() == blocks.summary()


@settings(max_examples=12, phases=[Phase.generate])
@given(
    st.tuples(st.sampled_from([1, 2, 3, 17, 70]), st.integers(20, 110), st.integers(20, 110)),
    st.integers(1, 40),
    st.integers(1, 2),
    st.sampled_from([None, (5, 1, 1), (1, 1, 3)]),
)
def test_any_shape_with_a_mask_and_channels(shape, chunks, channels, spacing):
    image, _ = easy_scan(shape, noise=40)
    noise = np.random.default_rng(1).normal(0, 20, (*shape, channels))
    options = {"mask": easy_scan(shape, greys=(0, 1, 2), seed=2)[1] > 1, "spacing": spacing}
    whole, blocks = (
        labels_of(image[..., None] + noise, 2, channel_axis=-1, chunks=edge, **options)
        for edge in (1000, chunks)
    )
    assert (whole == blocks).all()
    assert ((whole > 0) == options["mask"]).all()


def test_a_deep_pyramid_in_blocks(case):
    image, _ = case
    shallow = smapdask.fit(image, 4)
    deep = replace(shallow, thetas=shallow.thetas[:1] * 3, sweeps=1)
    assert (
        labels_of(image, model=deep, chunks=1000) == labels_of(image, model=deep, chunks=32)
    ).all()
