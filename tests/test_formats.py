import numpy as np
import pytest
import tifffile
import zarr
from writers import ome_zarr, png_slices

from smapdask import InputError, open_volume, segment

from helpers import easy_scan, labels_of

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


@pytest.mark.parametrize(
    "options",
    [{"imagej": True}, {"ome": True}, {"ome": True, "compression": "zlib"}, {}],
    ids=str,
)
def test_time_and_channel_in_a_tiff(tmp_path, options):
    stack = IMAGE.reshape(2, 3, 2, 40, 44)
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "TZCYX"}, **options)
    with pytest.raises(InputError, match=r"2 time points, 0 to 1.*--time"):
        open_volume(tmp_path / "a.tif")
    assert np.array_equal(values(tmp_path / "a.tif", time=1), stack[1].swapaxes(0, 1))
    assert np.array_equal(values(tmp_path / "a.tif", time=1, channel=1), stack[1, :, 1])


def test_frames_that_are_slices(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, imagej=True, metadata={"axes": "TYX"})
    with pytest.raises(InputError, match="--time slices"):
        open_volume(tmp_path / "a.tif")
    assert np.array_equal(values(tmp_path / "a.tif", time="slices"), IMAGE)


@pytest.mark.parametrize("ome", [False, True])
def test_series_are_listed_and_chosen(tmp_path, ome):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as tiff:
        tiff.write(IMAGE, metadata={"axes": "ZYX"})
        tiff.write(IMAGE[:5, :9], metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match=r"--dataset from 0 .*12 x 40 x 44.*5 x 9 x 44"):
        open_volume(tmp_path / "a.tif")
    assert np.array_equal(values(tmp_path / "a.tif", dataset=1), IMAGE[:5, :9])


@pytest.mark.parametrize(
    "options",
    [
        {"planarconfig": "separate"},
        {"planarconfig": "separate", "compression": "zlib", "tile": (16, 32)},
        {"planarconfig": "contig", "compression": "lzw", "rowsperstrip": 3, "predictor": True},
        {"planarconfig": "contig", "compression": "jpeg", "rowsperstrip": 16},
    ],
    ids=str,
)
def test_parts_of_colour_pages(tmp_path, options):
    axis = 1 if options["planarconfig"] == "separate" else 3
    colours = np.stack([IMAGE, 255 - IMAGE, IMAGE // 2], axis)
    tifffile.imwrite(tmp_path / "a.tif", colours, photometric="rgb", **options)
    expected = np.moveaxis(tifffile.imread(tmp_path / "a.tif"), axis, 0)[:, 2:5, 17:39, 20:43]
    assert np.array_equal(values(tmp_path / "a.tif", crop="2:5,17:39,20:43"), expected)
    assert np.array_equal(
        values(tmp_path / "a.tif", crop="2:5,17:39,20:43", channel=2), expected[2]
    )


def test_one_bit_pages(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE > 120, photometric="minisblack", rowsperstrip=9)
    assert np.array_equal(values(tmp_path / "a.tif", crop=":,11:,3:"), IMAGE[:, 11:, 3:] > 120)


def test_colour_in_one_of_many_grey_slices_is_not_dropped(tmp_path):
    stack = np.stack([IMAGE] * 3, -1)
    stack[1, 5, 5, 2] += 1
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="rgb")
    with pytest.raises(InputError, match="--channel"):
        values(tmp_path / "a.tif")
    assert np.array_equal(values(tmp_path / "a.tif", channel=2), stack[..., 2])


def test_an_ome_set_with_a_companion(tmp_path):
    runs = "".join(
        f'<TiffData FirstZ="{6 * part}" PlaneCount="6">'
        f'<UUID FileName="{name}">{part}</UUID></TiffData>'
        for part, name in enumerate(("b.tif", "a.tif"))
    )
    (tmp_path / "set.companion.ome").write_text(
        '<OME xmlns="ome"><Image><Pixels DimensionOrder="XYZCT" SizeX="44" SizeY="40" SizeZ="12" '
        'SizeC="1" SizeT="1" PhysicalSizeX="10" PhysicalSizeXUnit="nm" PhysicalSizeY="0.01" '
        f'PhysicalSizeZ="0.05">{runs}</Pixels></Image></OME>'
    )
    pointer = '<OME xmlns="ome"><BinaryOnly MetadataFile="set.companion.ome"/></OME>'
    for name, half in (("b.tif", IMAGE[:6]), ("a.tif", IMAGE[6:])):
        tifffile.imwrite(tmp_path / name, half, description=pointer, metadata=None)
    for path in tmp_path.iterdir():
        volume = open_volume(path)
        assert np.array_equal(volume.data.compute(), IMAGE)
        assert (volume.spacing, volume.unit) == ((50, 10, 10), "nanometer")
        assert set(volume.sources) == set(tmp_path.iterdir())
    (tmp_path / "b.tif").unlink()
    with pytest.raises(InputError, match=r"b\.tif, which is missing"):
        open_volume(tmp_path / "a.tif")


def test_a_glob_chooses_among_series(tmp_path):
    write_slices(tmp_path / "scan [1]", "rec{}.tif")
    write_slices(tmp_path / "scan [1]", "proj{}.tif", first=0)
    volume = open_volume(tmp_path / "scan [1]/rec*.tif")
    assert np.array_equal(volume.data.compute(), IMAGE)
    assert [path.name for path in volume.sources] == [f"rec{n}.tif" for n in range(1, 13)]
    with pytest.raises(InputError, match="matches no"):
        open_volume(tmp_path / "scan [1]/x*.tif")


def test_png_slices_as_a_viewer_shows_them(tmp_path):
    png_slices(tmp_path / "rgba", np.stack([IMAGE] * 3 + [np.full_like(IMAGE, 255)], -1))
    assert np.array_equal(values(tmp_path / "rgba"), IMAGE)
    assert np.array_equal(values(tmp_path / "rgba/s3.png"), IMAGE[3])


def test_sem_slices_have_a_data_bar_and_no_thickness(tmp_path):
    facts = "[Scan]\nPixelWidth=1e-8\nPixelHeight=1.2e-8\n[Image]\nResolutionX=44\nResolutionY=34\n"
    write_slices(tmp_path, extratags=[(34682, "s", 0, facts, True)])
    assert open_volume(tmp_path / "s1.tif").spacing == (10, 12, 10)
    volume = open_volume(tmp_path)
    assert volume.spacing is None
    assert "--spacing Z,12,10 --unit nanometer" in volume.notes[0]
    assert open_volume(tmp_path, spacing="50,12,10").notes == ()
    mask = np.ones(IMAGE.shape, bool)
    mask[:, :, :5] = False
    labels = labels_of(tmp_path, 2, preset="paper", mask=mask, crop=":,2:38,:")
    assert np.array_equal(labels != 0, (mask & (np.arange(40) < 34)[:, None])[:, 2:38])


def test_zarr_members_and_levels(tmp_path):
    zarr.open_group(tmp_path, mode="w")
    for name in "ab":
        ome_zarr(tmp_path / name, IMAGE, (5, 2, 2), (10, 0, 4), "nanometer")
    with pytest.raises(InputError, match="--dataset from a, b"):
        open_volume(tmp_path)
    with pytest.raises(InputError, match="no image 'c'"):
        open_volume(tmp_path, dataset="c")
    volume = open_volume(tmp_path, dataset="b", crop="1:,:,3:")
    assert (volume.spacing, volume.origin, volume.unit) == ((5, 2, 2), (15, 0, 10), "nanometer")
    for level in (open_volume(tmp_path, dataset="b/1"), open_volume(tmp_path / "b/1")):
        assert (level.shape, level.spacing) == ((6, 20, 22), (10, 4, 4))
