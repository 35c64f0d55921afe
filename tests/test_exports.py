"""What laboratory scanners and microscopes export, and what is said of files that are not read."""

import shutil

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scanner_files import ENCODERS, skyscan, txm, vgi
from writers import nifti, tiff_slices

from smapdask import InputError, open_volume
from smapdask.cli.main import main

from helpers import SHARED, easy_scan, labels_of, needs_shared

IMAGE = easy_scan((6, 21, 30))[0]
EXPORTS = SHARED / "data/exports"


def values(path, **options):
    volume = open_volume(path, **options)
    return volume.read(volume.whole).squeeze()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("suffix", ENCODERS)
def test_skyscan_slices_have_their_logs_voxel_size(tmp_path, suffix):
    skyscan(tmp_path, IMAGE, suffix)
    decoded = [imagecodecs.imread(each) for each in sorted(tmp_path.glob("bone_rec0*"))]
    assert np.abs(IMAGE - np.array(decoded, int)).max() <= (10 if suffix == "jpg" else 0)
    for path in (tmp_path, tmp_path / f"*rec0*.{suffix}"):
        volume = open_volume(path)
        assert np.array_equal(values(path), decoded)
        assert (volume.spacing, volume.unit, volume.notes) == ((8.5,) * 3, "micrometer", ())
        assert tmp_path / "bone_rec.log" in volume.sources


def test_the_log_tells_slices_from_projections(tmp_path):
    skyscan(tmp_path, IMAGE, step=3)
    for angle in range(9):
        tifffile.imwrite(tmp_path / f"bone_{angle:04}.tif", IMAGE[0, :5])
    assert np.array_equal(values(tmp_path), IMAGE)
    assert open_volume(tmp_path).spacing == (25.5, 8.5, 8.5)
    projections = open_volume(tmp_path / "*.tif")
    assert (projections.spacing, "projections" in projections.notes[0]) == (None, True)


def test_a_log_that_disagrees_with_its_slices(tmp_path):
    skyscan(tmp_path, IMAGE)
    edit(log := tmp_path / "bone_rec.log", "Count=6", "Count=60")
    edit(log, "(pixels)=30", "(pixels)=60")
    fewer, resized = open_volume(tmp_path).notes
    assert "6 of the 60 slices" in fewer
    assert "21 x 60" in resized
    edit(log, "=8.5", "=")
    with pytest.raises(InputError, match=r"bone_rec\.log gives no Pixel Size.*--spacing"):
        open_volume(tmp_path)
    assert open_volume(tmp_path, spacing=2).spacing == (2, 2, 2)
    log.write_text("[another program]\nslices: 6\n")
    assert open_volume(tmp_path).spacing is None


@needs_shared
def test_the_public_skyscan_log(tmp_path):
    shutil.copy(EXPORTS / "Tooth001_rec.log", tmp_path)
    for z, plane in enumerate(IMAGE, start=455):
        (tmp_path / f"Tooth001_rec{z:08}.bmp").write_bytes(imagecodecs.bmp_encode(plane))
    assert open_volume(tmp_path).spacing == (8.55949,) * 3


def test_previews_in_a_lesser_format_are_ignored(tmp_path):
    tiff_slices(tmp_path, IMAGE)
    for z, plane in enumerate(IMAGE):
        (tmp_path / f"s{z}.jpg").write_bytes(ENCODERS["jpg"](plane))
    assert np.array_equal(values(tmp_path), IMAGE)


def test_a_thumbnail_is_not_taken_for_the_volume_beside_it(tmp_path):
    vgi(tmp_path / "a.vgi", IMAGE)
    (tmp_path / "a.jpg").write_bytes(ENCODERS["jpg"](IMAGE[0]))
    with pytest.raises(InputError, match=r"one file, such as a\.vgi"):
        open_volume(tmp_path)


@pytest.mark.parametrize("suffix", ["bmp", "jpg"])
def test_a_cut_picture_is_named(tmp_path, suffix):
    skyscan(tmp_path, IMAGE, suffix)
    file = tmp_path / f"bone_rec00000097.{suffix}"
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(InputError, match=rf"97\.{suffix} is truncated"):
        open_volume(tmp_path)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
@pytest.mark.parametrize(
    "name", ["a.vol", "D:\\CT data\\Müller\\A.VOL", "/mnt/ct/a.vol", "old.vol"]
)
def test_a_vgi_finds_its_voxels_beside_it(tmp_path, dtype, name):
    vgi(tmp_path / "a.vgi", IMAGE.astype(dtype), name, "0.01 0.02 0.05", skip=7)
    for path in (tmp_path / "a.vgi", tmp_path / "a.vol"):
        volume = open_volume(path)
        assert np.array_equal(values(path), IMAGE)
        assert (volume.spacing, volume.unit) == ((0.05, 0.02, 0.01), "millimeter")
        assert (volume.dtype, bool(volume.findings)) == (dtype, name == "old.vol")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("Size = 30", "Size = 29", "too long"),
        ("Size = 30", "Size = 3000000", "truncated"),
        ("Size = 30 ", "Size = ", "Size must be 3 whole numbers"),
        ("Datatype = unsigned integer", "Datatype = RGBA", "Datatype 'RGBA'"),
        ("unit = mm", "unit = ell", "unknown unit 'ell'"),
        ("0.5 0.5 0.5", "0,5,0,5,0,5", "resolution must be"),
        ("[volume]", "[file2]", "several files"),
        ("unit = mm", "unit = mm\nunit = um", "both 'mm' and 'um'"),
    ],
)
def test_a_wrong_vgi_is_explained(tmp_path, old, new, fault):
    vgi(path := tmp_path / "a.vgi", IMAGE)
    edit(path, old, new)
    with pytest.raises(InputError, match=rf"a\.vgi.*{fault}"):
        open_volume(path)


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    """For each kind: what to open, its header, and the header's text."""
    folder = tmp_path_factory.mktemp("headers")
    vgi(folder / "a.vgi", IMAGE)
    skyscan(folder / "rec", IMAGE[:3])
    paths = {"vgi": (folder / "a.vgi",) * 2, "log": (folder / "rec", folder / "rec/bone_rec.log")}
    return {kind: (path, header, header.read_text()) for kind, (path, header) in paths.items()}


@pytest.mark.parametrize(("kind", "step"), [("vgi", 0.5), ("log", 8.5)])
@given(
    end=st.sampled_from(["\n", "\r\n", "\r", " \t\n\n  "]),
    case=st.sampled_from([str, str.lower, str.upper]),
    equals=st.sampled_from(["=", " = ", "\t=\t", ": "]),
    point=st.sampled_from(".,"),
    between=st.sampled_from([" ", "\t", ", ", ";", "\xa0"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_header_saved_another_way(
    headers, kind, step, end, case, equals, point, between, encoding
):
    path, header, text = headers[kind]
    text = text.replace(".5", point + "5").replace("5 0", f"5{between}0")
    text = text.replace("30 21 6", between.join(["30", "21", "6"]))
    text = text.replace(" = ", "=").replace("=", equals).replace("\n", end)
    header.write_bytes(case(text).encode(encoding))
    if encoding == "utf-16":
        with pytest.raises(InputError, match="UTF-16"):
            open_volume(path)
    else:
        volume = open_volume(path)
        assert (volume.spacing, volume.shape[1:], volume.notes) == ((step,) * 3, (21, 30), ())


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(
    ("shape", "sector"), [((103, 5, 6), 512), ((3, 70, 90), 512), ((3, 70, 90), 4096)]
)
def test_txm(tmp_path, dtype, shape, sector):
    image = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    txm(path := tmp_path / "a.txm", image, 0.7, size=sector)
    assert np.array_equal(values(path), image)
    assert np.array_equal(values(path, crop="1:,3:-1,2:"), image[1:, 3:-1, 2:].squeeze())
    assert (open_volume(path).spacing, open_volume(path).unit) == ((0.7,) * 3, "micrometer")


@needs_shared
def test_zeiss_own_container(tmp_path):
    shutil.copy(EXPORTS / "txrm_test_chip_tomo.txrm", path := tmp_path / "a.txm")
    assert (values(path).shape, values(path).sum()) == ((7, 256, 256), 39490161)
    assert open_volume(path).spacing == pytest.approx((0.1558,) * 3, rel=1e-3)


PAIR = np.stack([IMAGE, 255 - IMAGE])


@pytest.mark.parametrize("name", ["s_z{z}_ch{c:02}.tif", "C{c}-s{z}.tif", "w{c}/{z}.tif"])
def test_slices_for_each_channel(tmp_path, name):
    for c, z in np.ndindex(PAIR.shape[:2]):
        (path := tmp_path / name.format(c=c + 9, z=z + 7)).parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, PAIR[c, z])
    path = tmp_path / "*/*" if "/" in name else tmp_path
    assert np.array_equal(values(path), PAIR)
    assert np.array_equal(values(path, channel=1, crop="2:4"), PAIR[1, 2:4])
    assert "separate files" in open_volume(path).findings[0]


@pytest.mark.parametrize(("suffix", "write"), [("tif", tifffile.imwrite), ("nii.gz", nifti)])
def test_a_volume_for_each_channel(tmp_path, suffix, write):
    for names in (("C1-dapi", "C2-actin"), ("dapi", "gfp")):
        (folder := tmp_path / names[0]).mkdir()
        paths = [folder / f"{name}.{suffix}" for name in names]
        list(map(write, paths, PAIR))
        assert np.array_equal(values(paths[::-1]), PAIR[::-1])
        assert np.array_equal(values(folder, channel_axis=0), PAIR)
    assert np.array_equal(values(tmp_path / "C1-dapi"), PAIR)
    with pytest.raises(InputError, match="--channel-axis 0"):  # they may be two specimens
        open_volume(folder)
    write(paths[1], IMAGE[1:])
    with pytest.raises(InputError, match=r"gfp.*shapes are \(5, 21, 30\) and \(6, 21, 30\)"):
        open_volume(paths)


def test_channels_in_files_are_segmented_as_one_image(tmp_path):
    for c, channel in enumerate(PAIR):
        np.save(tmp_path / f"ch{c}.npy", channel)
    whole = labels_of(PAIR, 2, channel_axis=0, preset="paper")
    assert np.array_equal(labels_of(tmp_path, 2, preset="paper"), whole)


def test_slices_named_like_channels_stay_slices(tmp_path):
    for z, plane in enumerate(IMAGE):
        tifffile.imwrite(tmp_path / f"c{z}.tif", plane)
    assert open_volume(tmp_path).shape == IMAGE.shape


@pytest.mark.parametrize(
    ("slope", "intercept", "dtype"), [(1, -32768, "i2"), (1, -33792, "i4"), (0.5, -7, "f4")]
)
def test_imagejs_calibration_is_applied(tmp_path, slope, intercept, dtype):
    stored = IMAGE.astype(np.uint16) * 257
    facts = {"cf": 0, "c0": float(intercept), "c1": float(slope), "vunit": "Gray Value"}
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata=facts | {"axes": "ZYX"})
    tiff_slices(tmp_path / "slices", stored, imagej=True, byteorder=">", metadata=facts)
    for path in tmp_path.iterdir():
        assert values(path).dtype == dtype
        assert np.array_equal(values(path), stored.astype(int) * slope + intercept)


def test_an_xarrays_coordinates_give_the_voxel_size():
    xarray = pytest.importorskip("xarray")
    along = {
        "x": ("x", 3 + 0.1 * np.arange(30), {"units": "µm"}),
        "y": ("y", 4 - 0.2 * np.arange(21), {"units": "µm"}),
        "z": ("z", 500 * np.arange(6), {"units": "nm"}),
    }
    array = xarray.DataArray(IMAGE.T, along, ("x", "y", "z"))
    for volume in map(open_volume, (array, array.chunk(8))):
        assert (volume.spacing, volume.unit) == ((0.5, 0.2, 0.1), "micrometer")
        assert volume.origin == (0, 4, 3)
        assert np.array_equal(volume.data.compute(), IMAGE)
    uneven = open_volume(array.isel(z=[0, 1, 5]))
    assert (uneven.spacing, "along z are uneven" in uneven.notes[0]) == (None, True)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.txrm", ["projections", ".txm"]),
        ("a.CZI", ["Zeiss CZI", "Bio-Formats"]),
        ("a.vgl", ["VGStudio", ".vgi"]),
        ("a.tif.gz", ["archive", "unpack"]),
        ("slices/1.dm4", ["Gatan", "Bio-Formats"]),
        ("a.xyz", ["no format", "TIFF slices"]),
    ],
)
def test_a_file_that_is_not_read_gets_a_way_forward(tmp_path, capsys, name, words):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(bytes(200))
    assert main(["inspect", str(tmp_path / name.split("/")[0])]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert all(word in line for word in words)
    assert "--shape" not in line


def test_a_file_without_its_suffix_is_known_by_its_start(tmp_path):
    tifffile.imwrite(tmp_path / "scan.001", IMAGE)
    assert np.array_equal(values(tmp_path / "scan.001"), IMAGE)
