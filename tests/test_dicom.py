"""DICOM against what was written, against pydicom, and against SimpleITK."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from scanner_files import PATIENT, dicom_file, dicom_series, enhanced_dicom

from smapdask import InputError, open_volume
from smapdask.cli.main import main

from helpers import SHARED, easy_scan, files_in, needs_shared

IMAGE = np.random.default_rng(0).integers(0, 4000, (6, 10, 14), np.uint16)
SIGNED = IMAGE.astype(np.int16) - 2000
OBLIQUE = {
    "spacing": (2.5, 0.5, 0.75),
    "start": (40, -7, 12),
    "orientation": (0.6, 0.8, 0, 0, 0, -1),
}
EXPORTS = SHARED / "data/exports"


def values(path, **options):
    volume = open_volume(path, **options)
    return volume.read(volume.whole).squeeze()


def assert_equals_itks(volume, path):
    sitk = pytest.importorskip("SimpleITK")
    if not isinstance(path, list) and path.is_dir():
        path = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path))
    image = sitk.ReadImage(path)
    assert np.array_equal(volume.read(volume.whole)[0], sitk.GetArrayFromImage(image))
    assert volume.level.spacing[::-1] == pytest.approx(image.GetSpacing())
    assert volume.origin[::-1] == pytest.approx(image.GetOrigin())
    if volume.affine is not None:
        steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        placed = np.column_stack([steps, image.GetOrigin()]) * [[-1], [-1], [1]]
        assert volume.affine[:3] == pytest.approx(placed, abs=1e-5)


@pytest.mark.parametrize(
    ("stored", "fields", "expected", "dtype"),
    [
        (IMAGE, {}, IMAGE, "u2"),
        (IMAGE, {"RescaleIntercept": -1024, "BitsStored": 12, "HighBit": 11}, SIGNED + 976, "i2"),
        (SIGNED, {"RescaleSlope": 20, "RescaleIntercept": 7}, SIGNED.astype(int) * 20 + 7, "i4"),
        (IMAGE, {"RescaleSlope": 0.25, "RescaleIntercept": -3}, IMAGE / 4 - 3, "f4"),
        (IMAGE, {"PhotometricInterpretation": "MONOCHROME1"}, 65535 - IMAGE, "u2"),
        (SIGNED, {"syntax": uid.ImplicitVRLittleEndian}, SIGNED, "i2"),
    ],
)
def test_a_series_is_ordered_rescaled_and_placed(tmp_path, stored, fields, expected, dtype):
    dicom_series(tmp_path, stored, **OBLIQUE, **{"RescaleSlope": 1, "RescaleIntercept": 0} | fields)
    (tmp_path / "README").write_text("stray")
    volume = open_volume(tmp_path)
    assert np.array_equal(values(tmp_path), expected)
    assert (volume.dtype, volume.unit, volume.notes) == (dtype, "millimeter", ())
    assert (volume.spacing, volume.origin) == ((2.5, 0.5, 0.75), (12, -7, 40))
    assert_equals_itks(volume, tmp_path)


def test_one_file_of_many_frames(tmp_path):
    enhanced_dicom(path := tmp_path / "a.dcm", IMAGE, **OBLIQUE, rescale=(2, -1000))
    assert np.array_equal(values(path), IMAGE.astype(int) * 2 - 1000)
    assert_equals_itks(open_volume(path), path)
    enhanced_dicom(tmp_path / "falling", IMAGE, (-2, 1, 1))
    assert_equals_itks(open_volume(tmp_path / "falling"), tmp_path / "falling")
    dicom_file(path, IMAGE, PixelSpacing=[2, 3], SliceThickness=9, SpacingBetweenSlices=4)
    assert np.array_equal(values(path), IMAGE)
    assert open_volume(path).spacing == (4, 2, 3)


def test_each_slice_has_its_own_slope(tmp_path):
    for z, plane in enumerate(IMAGE):
        dicom_file(tmp_path / f"{z}.dcm", plane, ImagePositionPatient=[0, 0, z], RescaleSlope=z + 1)
    assert np.array_equal(values(tmp_path), IMAGE * np.arange(1, 7)[:, None, None])


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.RLELossless, None),
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a.view("u2"), lossless=True, bitspersample=16),
        ),
        (uid.JPEGLSLossless, lambda a: imagecodecs.jpegls_encode(a.view("u2"))),
        (uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, 0, codecformat="j2k")),
    ],
    ids=["RLE", "JPEG", "JPEG-LS", "JPEG 2000"],
)
def test_compressed_frames(tmp_path, syntax, encode):
    enhanced_dicom(path := tmp_path / "a.dcm", SIGNED, syntax=syntax, encode=encode)
    assert np.array_equal(values(path), SIGNED)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"a\.dcm is truncated"):
        open_volume(path)


def test_uneven_slices_get_a_message_whose_advice_works(tmp_path):
    dicom_series(tmp_path, IMAGE, positions=[[0, 0, z] for z in (0, 2, 4, 6, 10, 12)])
    with pytest.raises(InputError, match=r"2 mm apart at first, but 4 mm from IM.*--crop 0:4,"):
        open_volume(tmp_path)
    assert open_volume(tmp_path, crop="0:4").spacing == (2, 1, 1)
    assert open_volume(tmp_path, crop="4:").origin == (10, 0, 0)
    assert "unevenly spaced" in open_volume(tmp_path, spacing="2,1,1").notes[0]


def test_rounded_positions_are_even(tmp_path):
    dicom_series(tmp_path, IMAGE, positions=[[0, 0, round(0.0086 * z, 3)] for z in range(6)])
    assert open_volume(tmp_path).spacing[0] == pytest.approx(0.0086)


def test_a_tilted_gantry_is_pointed_out(tmp_path):
    upwards = [[0, 0, 2 * z] for z in range(6)]
    dicom_series(tmp_path, IMAGE, orientation=(1, 0, 0, 0, 0.8, -0.6), positions=upwards)
    assert "volumes 25.0% too large" in open_volume(tmp_path).notes[0]
    assert_equals_itks(open_volume(tmp_path), tmp_path)


def test_series_are_listed_and_chosen(tmp_path):
    dicom_series(tmp_path, IMAGE, SeriesNumber=2)
    dicom_file(tmp_path / "scout", IMAGE[0, :5], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    report = pydicom.dcmread(tmp_path / "scout", stop_before_pixels=True)
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = uid.XRayRadiationDoseSRStorage
    report.save_as(tmp_path / "dose.dcm")
    assert np.array_equal(values(tmp_path), IMAGE)
    dicom_series(tmp_path, SIGNED[:3], SeriesNumber=11, SeriesInstanceUID="1.2.3.5")
    listed = r"--dataset from 2 \(a series of 6 x 10 x 14\), 11 \(a series of 3 x 10 x 14\)$"
    with pytest.raises(InputError, match=listed):
        open_volume(tmp_path)
    assert np.array_equal(values(tmp_path, dataset=11), SIGNED[:3])


def test_positions_that_come_again_are_time_points(tmp_path):
    for n, plane in enumerate(IMAGE):
        dicom_file(
            tmp_path / f"{9 - n}", plane, InstanceNumber=n, ImagePositionPatient=[0, 0, n % 3]
        )
    with pytest.raises(InputError, match="2 time points"):
        open_volume(tmp_path)
    assert np.array_equal(values(tmp_path, time=1), IMAGE[3:])
    (tmp_path / "9").unlink()
    with pytest.raises(InputError, match=r"8 and 5 .* at the same position"):
        open_volume(tmp_path)


def test_slices_without_positions_go_by_their_numbers(tmp_path):
    for n, plane in enumerate(IMAGE):
        dicom_file(tmp_path / f"{9 - n}.dcm", plane, InstanceNumber=n + 8)
    assert np.array_equal(values(tmp_path), IMAGE)
    (tmp_path / "7.dcm").unlink()
    with pytest.raises(InputError, match=r"from 9 in 8\.dcm to 11 in 6\.dcm"):
        open_volume(tmp_path)


@pytest.mark.parametrize(
    ("pixels", "fields", "fault"),
    [
        (IMAGE[0, 1:], {}, "odd is 9 x 14"),
        (IMAGE[0], {"PixelSpacing": [1, 2]}, "odd and .* differ in pixel spacing"),
        (IMAGE[0], {"ImageOrientationPatient": [0, 1, 0, 1, 0, 0]}, "differ in orientation"),
        (IMAGE[0], {"Columns": 12}, "odd holds more pixels"),
        (IMAGE[0], {"NumberOfFrames": 10**9}, "odd is truncated"),
    ],
)
def test_an_odd_slice_is_named(tmp_path, pixels, fields, fault):
    dicom_series(tmp_path, IMAGE)
    usual = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1]}
    dicom_file(tmp_path / "odd", pixels, ImagePositionPatient=[0, 0, 6], **usual | fields)
    with pytest.raises(InputError, match=fault):
        open_volume(tmp_path)


def test_no_persons_details_reach_a_result(tmp_path, capsys):
    dicom_series(tmp_path / "scan", easy_scan((8, 24, 24))[0])
    line = [
        "segment",
        tmp_path / "scan",
        tmp_path / "out/a.nii",
        "--classes",
        2,
        "--preset",
        "paper",
    ]
    assert main(list(map(str, line))) == main(["inspect", str(tmp_path / "scan")]) == 0
    written = [*files_in(tmp_path / "out").values(), "".join(capsys.readouterr()).encode()]
    assert len(written) > 5
    assert not any(word.encode() in each for each in written for word in PATIENT.split("^"))


@needs_shared
def test_the_public_series():
    folder = EXPORTS / "dicom_series"
    with pytest.raises(InputError, match=r"14\.dcm to 15\.dcm.*--crop 0:6,"):
        open_volume(folder)
    volume = open_volume(folder, crop="0:6")
    assert volume.read(volume.whole).sum() == -912349706
    assert "18.5°" in volume.notes[0]
    assert_equals_itks(volume, sorted(folder.iterdir())[:6])


@needs_shared
@pytest.mark.parametrize(
    ("name", "total", "spacing"),
    [
        ("emri_small.dcm", 4493276, None),
        ("eCT_Supplemental.dcm", -337621504, (10, 0.388672, 0.388672)),
    ],
)
def test_the_public_files_of_frames(name, total, spacing):
    assert values(EXPORTS / name).sum() == total
    assert open_volume(EXPORTS / name).spacing == spacing
    assert_equals_itks(open_volume(EXPORTS / name), EXPORTS / name)
