"""A pass reads each stored chunk about once, and holds little of the scan while it does."""

import weakref
from collections import Counter

import numpy as np
import pytest
import zarr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import Blosc, Zlib, Zstd
from scipy import ndimage
from zarr.codecs import BloscCodec, BytesCodec, GzipCodec, TransposeCodec

import smapdask
from smapdask.cluster.crew import enlisted
from smapdask.geometry import Box
from smapdask.io.chunk_files import parts_of
from smapdask.io.lazy import LazyArray
from smapdask.runtime import held
from smapdask.runtime.blocks import Patch, Read
from smapdask.runtime.grid import Grid
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

from helpers import easy_scan

EDGE, HALO = 16, 2
VALUES = np.random.default_rng(0).integers(0, 256, (9 * EDGE + 1, 4 * EDGE, 3 * EDGE - 5), np.uint8)
EXPECTED = ndimage.minimum_filter(VALUES, 2 * HALO + 1, mode="nearest").sum()
GRID = Grid(VALUES.shape, (EDGE,) * 3, 2 * HALO)


class Counted(LazyArray):
    """Counts the chunks that are decoded, and the most voxels that were ever held."""

    shape, dtype = VALUES.shape, VALUES.dtype

    def __init__(self, chunks):
        self.chunks, Counted.decoded, Counted.live, Counted.most = chunks, [], {}, 0

    def read(self, box):
        self.decoded.extend(part.cell for part in parts_of(box, self.chunks))
        values = VALUES[box].copy()
        self.live[id(values)] = values.size
        weakref.finalize(values, self.live.pop, id(values), None)
        Counted.most = max(self.most, sum(list(self.live.values())))
        return values


def eroded_sum(core, patch):
    eroded = ndimage.minimum_filter(patch.values[0], 2 * HALO + 1, mode="nearest")
    return [], int(eroded[core.slices(patch.origin)].sum())


def times_decoded(runner, volume):
    assert runner.map_blocks(None, eroded_sum, GRID, [Read(volume, HALO)]) == EXPECTED
    return len(Counted.decoded) / len(set(Counted.decoded))


@pytest.fixture(autouse=True, scope="module")
def long_windows():
    """Blocks as small as these would not be worth their graph."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("smapdask.runtime.window.GRAPH_BYTES", 1)
        yield


def room_for(blocks):
    return int(1.5 * blocks * GRID.most_voxels(0))


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_decode_once_and_hold_about_a_layer(threads):
    runner = Runner(threads, window_bytes=room_for(24 / threads + 1))
    assert times_decoded(runner, Volume(Counted((EDGE,) * 3), "zyx")) < 1.15
    assert Counted.most < 0.3 * VALUES.size


@pytest.mark.parametrize("threads", [1, 3])
def test_plain_rows_stream_through(threads):
    volume = Volume(Counted((1, 1, VALUES.shape[2])), "zyx")
    assert times_decoded(Runner(threads, window_bytes=1 << 30), volume) < (1 + 2 * HALO / EDGE) ** 2
    assert Counted.most < 0.25 * VALUES.size


def eroded_sums(core, *patches):
    return [], sum(eroded_sum(core, patch)[1] for patch in patches)


@settings(max_examples=15)
@given(
    st.lists(
        st.sampled_from([(1, 1, VALUES.shape[2]), (EDGE,) * 3, (40, 7, 20)]), min_size=1, max_size=2
    ),
    st.integers(1, 3),
    st.integers(1, 30),
)
def test_any_inputs_in_any_room(chunks, threads, room):
    reads = [Read(Volume(Counted(each), "zyx"), HALO) for each in chunks]
    runner = Runner(threads, window_bytes=room_for(room))
    assert runner.map_blocks(None, eroded_sums, GRID, reads) == EXPECTED * len(reads)


@pytest.fixture
def crew(tmp_path):
    """Of workers in this process, which share its counts."""
    here = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with (
        Client(processes=False, n_workers=2, threads_per_worker=1, **here) as client,
        enlisted(client, [], [tmp_path], Progress()) as crew,
    ):
        yield crew


@pytest.mark.parametrize(("room", "most"), [(64, 1.15), (8, 2)], ids=["one column", "several"])
def test_workers_share_the_faces_of_their_parts(crew, room, most):
    runner = Runner(2, crew=crew, window_bytes=room_for(room))
    assert times_decoded(runner, Volume(Counted((EDGE,) * 3), "zyx")) < most


@pytest.mark.parametrize("on_cluster", [False, True])
def test_what_was_looked_at_is_not_decoded_again(on_cluster, request, monkeypatch):
    monkeypatch.setattr(held, "LEAST_BYTES", 1)
    crew = request.getfixturevalue("crew") if on_cluster else None
    runner = Runner(2, crew=crew, held=held.Held(30 * EDGE**3))
    volume = Volume(Counted((EDGE,) * 3), "zyx")
    boxes = [Box.at((z, 10, 10), (1, 30, 10)) for z in (3, 5, 40, 70)]
    seen = runner.look(lambda _, patch: patch.values[0], [volume], [(box, 0) for box in boxes])
    assert all(
        np.array_equal(each, VALUES[box.slices()]) for each, box in zip(seen, boxes, strict=True)
    )
    looked_at = set(Counted.decoded)
    times_decoded(runner, volume)
    assert {Counter(Counted.decoded)[cell] for cell in looked_at} == {1}


corners = st.tuples(*[st.integers(0, 20)] * 3)
boxes = st.builds(Box.at, corners, st.tuples(*[st.integers(1, 20)] * 3))


@given(boxes, st.lists(boxes, max_size=5))
def test_a_box_is_pieced_together_from_patches_and_storage(box, places):
    stored, expected = VALUES[None], VALUES[None].copy()
    for place in places:
        expected[:, *place.slices()] = ~stored[:, *place.slices()]
    patches = [Patch(expected[:, *place.slices()], place.start) for place in places]
    found = held.read_patch(Volume(VALUES, "zyx"), box, patches)
    assert np.array_equal(found.values, expected[:, *box.slices()])


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"compressors": BloscCodec()},
        {"compressors": GzipCodec(level=1)},
        {"serializer": BytesCodec(endian="big")},
        {"filters": TransposeCodec(order=(2, 0, 1))},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}},
        {"zarr_format": 2, "compressors": Blosc(), "dtype": ">u2"},
        {"zarr_format": 2, "compressors": Zstd(), "order": "F"},
        {"zarr_format": 2, "compressors": Zlib()},
    ],
)
def test_large_chunks_read_as_zarr_reads_them(tmp_path, form):
    form = {"dtype": "u2", "chunks": (64, 96, 96), "fill_value": 7} | form
    stored = zarr.create_array(tmp_path / "a.zarr", shape=(70, 96, 200), **form)
    stored[:, :, :150] = 3 * easy_scan((70, 96, 150))[0].astype("u2")
    volume = smapdask.open_volume(tmp_path / "a.zarr")
    for box in (volume.whole, Box((0, 0, 96), (64, 96, 192)), Box((60, 5, 90), (66, 6, 199))):
        assert np.array_equal(volume.read(box)[0], stored[box.slices()])


@pytest.mark.parametrize("content", [b"", b"not zstd", Zstd().encode(bytes(99))])
def test_a_large_chunk_that_is_damaged_is_named(tmp_path, content):
    zarr.create_array(tmp_path / "a.zarr", data=np.ones((128,) * 3, "u1"), chunks=(128,) * 3)
    (tmp_path / "a.zarr/c/0/0/0").write_bytes(content)
    with pytest.raises(smapdask.InputError, match=r"a\.zarr"):
        smapdask.segment(tmp_path / "a.zarr")
