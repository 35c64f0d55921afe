import tracemalloc
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr
from writers import hdf5, nifti, png_slices, tiff_slices, written

from smapdask import open_volume
from smapdask.io.chunk_files import CRC_BYTES
from smapdask.io.readers import streams
from smapdask.io.readers.tiff_pages import PlainPixels
from smapdask.job.ingest import copied_bytes, ingest, least_task_bytes
from smapdask.runtime.blocks import Read, Write
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch
from smapdask.volume import Volume

WIDE = np.random.default_rng(0).integers(0, 16, (12, 1000, 1100), np.uint16)
SOURCES = {
    "plain": tiff_slices,
    "strips": lambda p, a: tiff_slices(p, a, compression="zstd", rowsperstrip=50),
    "one strip": lambda p, a: tiff_slices(p, a, compression="zstd", rowsperstrip=1000),
    "png": png_slices,
    "a.nii.gz": nifti,
    "a.h5": lambda p, a: hdf5(p, a, chunks=(1, 1000, 1100), compression="lzf"),
    "a.zarr": lambda p, a: zarr.create_array(p, data=a, chunks=(1, 1000, 1100)),
}


def runner_in(folder, **options):
    return Runner(scratch=Scratch(folder / "scratch"), **options)


@pytest.mark.parametrize("name", SOURCES)
def test_a_copy_keeps_to_the_memory_and_disk_that_it_states(tmp_path, name):
    SOURCES[name](tmp_path / name, WIDE)
    volume = open_volume(tmp_path / name, spacing=(3, 2, 1), unit="um", crop=":,1:,:")
    most = least_task_bytes(volume)
    assert most < WIDE.nbytes
    tracemalloc.start()
    copy = ingest(runner_in(tmp_path, task_bytes=most, window_bytes=most), volume)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < most + (2 << 20)  # with the graph
    assert np.array_equal(copy.read(copy.whole)[0], WIDE[:, 1:])
    assert (copy.spacing, copy.unit, copy.origin) == ((3, 2, 1), "micrometer", (0, 2, 0))
    chunks = (path for path in (tmp_path / "scratch").rglob("c/**/*") if path.is_file())
    assert (
        WIDE.nbytes * 0.99
        < sum(path.stat().st_size - CRC_BYTES for path in chunks)
        <= copied_bytes(volume, False)
    )


@pytest.mark.parametrize("axes", ["zyx", "yxz", "xzy"])
def test_a_stream_is_decoded_once(tmp_path, monkeypatch, axes):
    image = np.ascontiguousarray(WIDE[:9, :600, :700])
    path, options = written(tmp_path, "bare.raw.gz", image // 15)
    volume = replace(open_volume(path, **options), axes=axes)
    decoded, pull = [], streams.Cursor.pull

    def counted(*arguments):
        piece = pull(*arguments)
        decoded.append(len(piece))
        return piece

    monkeypatch.setattr(streams.Cursor, "pull", counted)
    copy = ingest(runner_in(tmp_path, workers=2, task_bytes=0), volume)
    assert sum(decoded) == image.nbytes
    assert np.array_equal(copy.read(copy.whole), volume.arrange(image // 15))


@pytest.mark.parametrize("name", ["plain.tif", "chunks.h5", "plain.h5", "a.nii", "5.ome.zarr"])
def test_what_blocks_can_read_cheaply_is_not_copied(tmp_path, name):
    volume = open_volume(written(tmp_path, name, WIDE[:, :300, :300])[0])
    assert copied_bytes(volume, on_cluster=True) == 0
    assert ingest(runner_in(tmp_path), volume) is volume


def test_what_workers_cannot_reach_is_copied():
    for array in (WIDE, zarr.zeros((9, 9, 9))):
        volume = open_volume(array, crop="0:5")
        assert copied_bytes(volume, on_cluster=False) == 0 < copied_bytes(volume, on_cluster=True)
    assert copied_bytes(open_volume(da.zeros((8, 8, 8))), on_cluster=False) == 8**4


def test_plain_slices_stream_through_without_a_copy(tmp_path, monkeypatch):
    tiff_slices(tmp_path / "slices", WIDE)
    volume, runner = open_volume(tmp_path / "slices"), runner_in(tmp_path, workers=2, edge=128)
    assert ingest(runner, volume) is volume
    rows, read = [], PlainPixels.read
    monkeypatch.setattr(
        PlainPixels, "read", lambda *a: rows.append(a[2].stop - a[2].start) or read(*a)
    )
    copy = Volume(np.empty_like(WIDE), "zyx")

    def core_of(core, patch):
        return [patch.values[:, *core.slices(patch.origin)]], None

    runner.map_blocks(None, core_of, runner.grid(WIDE.shape, 8), [Read(volume, 4)], [Write(copy)])
    assert np.array_equal(copy.array, WIDE)
    assert sum(rows) < 1.1 * WIDE[..., 0].size
