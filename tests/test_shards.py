"""Arrays in shards and in Zarr 2, as Zarr itself reads them."""

import itertools

import numpy as np
import pytest
import zarr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

import smapdask
from smapdask.cli.main import main
from smapdask.geometry import Level
from smapdask.io import label_arrays
from smapdask.io.label_arrays import block_group, create_two_levels
from smapdask.runtime.blocks import Read, Write, copy_block
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

from helpers import easy_scan, files_in

JOB = {"classes": 2, "preset": "paper", "chunks": 16}


@settings(max_examples=20)
@given(
    st.tuples(*[st.integers(1, 70)] * 3),
    st.tuples(*[st.sampled_from([12, 16, 32])] * 3),
    st.integers(1, 12),
    st.integers(1, 40),
    st.sampled_from([1, 50_000, 1 << 30]),
    st.sampled_from(["0.4", "0.5"]),
)
def test_zarr_reads_what_blocks_wrote(tmp_path_factory, shape, block, thinnest, few, room, version):
    values = np.random.default_rng(few).integers(0, 999, shape, np.uint16)
    folder, level = tmp_path_factory.mktemp("levels"), Level(shape, (1.0, 1.0, 1.0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(label_arrays, "FEW_SHARDS", few)
        patch.setattr("smapdask.io.own_arrays.CHUNK_VOXELS", 12**3)
        stored = create_two_levels(folder, level, "zyx", block, values.dtype, version)
    reads, grid = [Read(Volume(values, "zyx"))], Grid(shape, block, thinnest)
    Runner(2, window_bytes=room).map_blocks(None, copy_block, grid, reads, [Write(stored)])
    assert np.array_equal(zarr.open_array(folder / "0")[:], values)
    assert np.array_equal(stored.array[1:, :-1, 2:], values[1:, :-1, 2:])
    every_second = tuple(slice(None, None, factor) for factor in level.factors)
    assert np.array_equal(zarr.open_array(folder / "1")[:], values[every_second])


def test_a_write_of_part_of_a_shard_is_refused(tmp_path):
    stored = create_two_levels(tmp_path, Level((99, 99, 99), (1, 1, 1)), "zyx", (16, 16, 16))
    with pytest.raises(ValueError, match="only part of the shard"):
        stored.array[:16, :16, :16] = np.ones((16, 16, 16), np.uint8)


@pytest.mark.parametrize(
    ("edge", "voxel_bytes", "group"),
    [(1024, 1, (1, 1, 1)), (2048, 1, (2, 2, 2)), (10_000, 1, (2, 2, 2)), (2048, 4, (1, 1, 2))],
)
def test_shards_grow_until_they_are_few_or_large(edge, voxel_bytes, group):
    assert block_group((edge,) * 3, (256,) * 3, voxel_bytes, label_arrays.FEW_SHARDS) == group


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    np.save(folder / "scan.npy", easy_scan((32, 50, 70))[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(label_arrays, "FEW_SHARDS", 6)
        smapdask.segment(folder / "scan.npy", output=folder / "out", **JOB)
        yield folder / "scan.npy", files_in(folder / "out")


def test_blocks_share_shards_and_a_cluster_writes_the_same(sharded, tmp_path):
    scan, files = sharded
    assert 2 < sum(name.parts[:2] == ("0", "c") for name in files) <= label_arrays.FEW_SHARDS
    whole = smapdask.segment(scan, 2, preset="paper").labels.compute()
    assert np.array_equal(zarr.open_array(scan.with_name("out") / "0")[:], whole)
    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **here):
        smapdask.segment(scan, output=tmp_path / "out", **JOB)
    assert files_in(tmp_path / "out") == files


def test_a_run_resumes_among_shards_and_mends_one(sharded, tmp_path, monkeypatch):
    (scan, files), output, write = sharded, tmp_path / "out", Volume.write
    count = itertools.count()

    def failing(volume, box, values):
        if getattr(volume.array, "coarser", None) and next(count) > 15:
            raise OSError(28, "No space left on device")
        write(volume, box, values)

    with monkeypatch.context() as patch:
        patch.setattr(Volume, "write", failing)
        with pytest.raises(OSError, match="No space"):
            smapdask.segment(scan, output=output, workers=1, **JOB)
    shard = min(tmp_path.glob("out.partial/*/result/out/0/c/*/*/*"))
    shard.write_bytes(bytes([shard.read_bytes()[0] ^ 1]) + shard.read_bytes()[1:])
    smapdask.segment(scan, output=output, **JOB)
    assert files_in(output) == files
    assert main(["verify", str(output)]) == 0
