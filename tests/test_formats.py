import numpy as np
import pytest
import tifffile
import zarr

from smapdask import InputError, open_volume, segment

from helpers import easy_scan

IMAGE = easy_scan((12, 40, 44))[0]


def values(path, **options):
    return open_volume(path, **options).data.compute()


def write_slices(folder, name="s{}.tif", first=1, **options):
    folder.mkdir(exist_ok=True)
    for number, plane in enumerate(IMAGE, start=first):
        tifffile.imwrite(folder / name.format(number), plane, **options)
    return folder


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metadata": None},
        {"imagej": True},
        {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}},
        {"ome": True, "metadata": {"axes": "ZYX"}},
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "lzw", "rowsperstrip": 7},
        {"compression": "zlib", "tile": (16, 16)},
    ],
    ids=str,
)
def test_tiff_stacks(tmp_path, options):
    image = IMAGE.astype(np.uint16) * 200
    tifffile.imwrite(tmp_path / "a.TIF", image, **options)
    data = open_volume(tmp_path / "a.TIF").data
    assert (data.compute() == image).all()
    assert (data[3:9:2, 30:5:-3, 7].compute() == image[3:9:2, 30:5:-3, 7]).all()


def test_a_stack_written_slice_by_slice(tmp_path):
    for plane in IMAGE:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert (values(tmp_path / "a.tif") == IMAGE).all()


def test_three_slices_that_tifffile_stored_as_colours(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE[:3], photometric="rgb", planarconfig="separate")
    assert open_volume(tmp_path / "a.tif").shape == (3, 40, 44)
    assert (values(tmp_path / "a.tif") == IMAGE[:3]).all()


def test_grey_is_read_as_a_viewer_shows_it(tmp_path):
    inverse = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))
    tifffile.imwrite(tmp_path / "rgb.tif", np.stack([IMAGE] * 3, -1), photometric="rgb")
    tifffile.imwrite(tmp_path / "white.tif", 255 - IMAGE, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "palette.tif", 255 - IMAGE, colormap=inverse)
    for path in tmp_path.iterdir():
        assert np.array_equal(values(path), IMAGE), path.name


def test_channels_come_first(tmp_path):
    stack = np.stack([IMAGE, 255 - IMAGE], axis=1)
    tifffile.imwrite(tmp_path / "named.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(tmp_path / "plain.tif", stack)
    assert (values(tmp_path / "named.tif") == stack.swapaxes(0, 1)).all()
    assert (values(tmp_path / "plain.tif", channel_axis=1) == stack.swapaxes(0, 1)).all()
    with pytest.raises(InputError, match="--channel-axis"):
        open_volume(tmp_path / "plain.tif")


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"compression": "zlib"}], ids=str)
@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.8])
def test_a_truncated_tiff_is_refused(tmp_path, options, kept):
    path = tmp_path / "cut.tif"
    tifffile.imwrite(path, IMAGE, **options)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\.tif"):
        open_volume(path)


def test_print_resolution_is_no_voxel_size(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, resolution=(72, 72), resolutionunit="inch")
    assert open_volume(tmp_path / "a.tif").spacing is None


@pytest.mark.parametrize("name", ["s{}.tif", "scan 2 é_{:04}.TIFF", "{}.tif"])
def test_slices_in_numeric_order_without_strays(tmp_path, name):
    write_slices(tmp_path, name, first=5)
    for stray in ("log.txt", "Thumbs.db", "._s1.tif", "preview.tif"):
        (tmp_path / stray).write_text("stray")
    assert (values(tmp_path) == IMAGE).all()


def test_faulty_slices_are_named(tmp_path):
    write_slices(tmp_path)
    tifffile.imwrite(tmp_path / "s5.tif", IMAGE[0, 1:])
    with pytest.raises(InputError, match=r"s5\.tif is 39 x 44"):
        segment(tmp_path, 2)
    (tmp_path / "s5.tif").unlink()
    with pytest.raises(InputError, match=r"between s4\.tif and s6\.tif"):
        open_volume(tmp_path)
    write_slices(tmp_path, "mask{}.tif")
    with pytest.raises(InputError, match="more than one series"):
        open_volume(tmp_path)


def test_a_damaged_zarr_chunk_is_named(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=IMAGE, chunks=(6, 40, 44))
    (tmp_path / "a.zarr/c/1/0/0").write_bytes(b"rubbish")
    with pytest.raises(InputError, match=r"a\.zarr"):
        segment(tmp_path / "a.zarr", 2)
