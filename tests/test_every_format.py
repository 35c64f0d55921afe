"""What must hold for a volume whatever its format."""

import json
import pickle
import tracemalloc
import uuid
from dataclasses import asdict

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from writers import WRITERS, written

from smapdask import InputError, open_volume, segment
from smapdask.config.read_options import ReadOptions
from smapdask.geometry import Box

from helpers import easy_scan, labels_of

IMAGE = easy_scan((12, 40, 44))[0].astype(np.uint16) * 200
every_format = pytest.mark.parametrize("name", WRITERS)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return {name: written(tmp_path_factory.mktemp("a b é"), name, IMAGE) for name in WRITERS}


@pytest.fixture(scope="module")
def model_and_labels():
    result = segment(IMAGE, 2, preset="paper")
    return result.model, np.asarray(result.labels)


@every_format
def test_the_values_survive_pickling(files, name):
    path, options = files[name]
    volume = open_volume(path, **options)
    volume.read(Box((0, 0, 0), (1, 2, 3)))
    volume = pickle.loads(pickle.dumps(volume))
    assert (volume.shape, volume.channels, volume.dtype) == (IMAGE.shape, 1, np.uint16)
    assert np.array_equal(volume.data.compute(), IMAGE)
    assert np.array_equal(volume.data[3:9:2, 30:5:-3, 7].compute(), IMAGE[3:9:2, 30:5:-3, 7])


@every_format
def test_the_sources_are_all_its_files(files, name):
    path, options = files[name]
    sources = open_volume(path, **options).sources
    for file in filter(lambda each: each.is_file(), path.parent.rglob("*")):
        assert any(file.is_relative_to(source) for source in sources), file


@every_format
def test_the_labels_are_the_same(files, model_and_labels, name):
    path, options = files[name]
    assert np.array_equal(labels_of(path, 2, preset="paper", **options), model_and_labels[1])


def test_workers_read_every_format(files, cluster):
    volumes = [open_volume(path, **options) for path, options in files.values()]
    with cluster.get_client() as client:
        read = client.gather([client.submit(each.read, each.whole, pure=False) for each in volumes])
    assert all(np.array_equal(values[0], IMAGE) for values in read)


def span(size):
    return st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True).map(sorted)


@given(crop=st.tuples(*map(span, IMAGE.shape)))
def test_any_crop(files, crop):
    expected = IMAGE[tuple(slice(*ends) for ends in crop)]
    for name, (path, options) in list(files.items())[sum(crop[1]) % 3 :: 3]:
        volume = open_volume(path, crop=crop, **options)
        assert np.array_equal(volume.read(volume.whole)[0], expected), name


@pytest.mark.parametrize(
    "name",
    ["plain.tif", "strips.tif", "slices", "chunks.h5", "a.nii", "a.nii.gz", "a.nrrd", "frames.dcm"],
)
def test_a_crop_holds_little_of_the_volume(tmp_path, name):
    path, options = written(tmp_path, name, np.ones((32, 512, 512), np.uint16))
    tracemalloc.start()
    volume = open_volume(path, crop="20:30,100:132,-50:", **options)
    assert volume.read(volume.whole).sum() == 10 * 32 * 50
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 << 20  # of 16 MB


@every_format
def test_from_a_url(files, name):
    upath = pytest.importorskip("upath")
    path, options = files[name]
    folder = upath.UPath(f"memory://{uuid.uuid4().hex}")
    for file in filter(lambda each: each.is_file(), path.parent.rglob("*")):
        (folder / str(file.relative_to(path.parent))).write_bytes(file.read_bytes())
    volume = open_volume(f"{folder}/{name}", **options)
    assert np.array_equal(volume.read(volume.whole)[0], IMAGE)


def test_from_s3(files, s3):
    for name in ("strips.tif", "slices", "5.ome.zarr", "bitshuffle.nxs", "meta.mhd", "a.nii.gz"):
        s3.put(f"{files[name][0].parent}/", "scans/in/", recursive=True)
        volume = pickle.loads(pickle.dumps(open_volume(f"s3://scans/in/{name}")))
        assert np.array_equal(volume.read(volume.whole)[0], IMAGE), name
        assert all(str(source).startswith("s3://scans/in/") for source in volume.sources)
    assert open_volume("s3://scans/in/slices/s?.tif").shape == (9, 40, 44)
    with pytest.raises(InputError, match=r"s3://scans/none\.tif does not exist"):
        open_volume("s3://scans/none.tif")


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array], ids=["numpy", "dask"])
def test_arrays_take_the_same_options(wrap):
    stack = wrap(np.stack([[IMAGE, IMAGE + 1], [IMAGE + 2, IMAGE + 3]]))
    volume = open_volume(stack, channel_axis=1, channel=1, time=1, crop="2:5")
    assert np.array_equal(volume.data.compute(), IMAGE[2:5] + 3)


@pytest.mark.parametrize(
    ("name", "forms", "plain"),
    [
        (
            "crop",
            ["0:5,:,-9:", "[0:5, :, -9:]", np.s_[0:5, :, -9:], ["0:5", [None, None], (-9, None)]],
            ((0, 5), (None, None), (-9, None)),
        ),
        ("shape", ["2,3,4", "2x3x4", "(2, 3, 4)", "2 x 3 x 4", np.array([2, 3, 4])], (2, 3, 4)),
        ("dtype", ["uint16be", ">u2", "UINT16-BE", ">uint16", np.dtype(">u2")], ">u2"),
        ("dtype", ["float32", "<f4", "float32le", np.float32], "<f4"),
        ("spacing", ["2,0.5,5e-1", [2, "0.5", 0.5], np.array([2, 0.5, 0.5])], (2, 0.5, 0.5)),
        ("time", ["3", np.int64(3)], 3),
        ("dataset", [1, "1"], "1"),
    ],
)
def test_options_as_people_write_them(name, forms, plain):
    for form in forms:
        options = ReadOptions(**{name: form})
        assert getattr(options, name) == plain
        assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": 620}, "quotes in a YAML"),  # how YAML reads 10:20
        ({"crop": "0:9:2"}, "crop must"),
        ({"crop": "0:5,0:5"}, "z, y and x"),
        ({"crop": ":,50:60,:"}, "empty along y.*0:40"),
        ({"dtype": "float"}, "dtype must"),
        ({"shape": "3,0,3"}, "shape must"),
        ({"shape": "12,40,44"}, "are for raw"),
        ({"time": 1}, "no time point 1"),
        ({"channel": -1}, "channel must"),
        ({"channel": 1}, "no channel 1"),
        ({"dataset": "x"}, "leave out --dataset"),
    ],
    ids=str,
)
def test_wrong_options_are_named(files, options, message):
    with pytest.raises(InputError, match=message):
        open_volume(files["a.nii"][0], **options)
