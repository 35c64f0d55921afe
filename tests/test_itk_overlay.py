"""Labels lie on their scan in SimpleITK, and so in Slicer and ITK-SNAP."""

from dataclasses import replace

import mrcfile
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
import zarr
from scanner_files import dicom_series, enhanced_dicom
from writers import png_slices, tiff_slices

from smapdask import open_volume
from smapdask.io.label_files import export_labels
from smapdask.io.ome_labels import write_labels_group

sitk = pytest.importorskip("SimpleITK")

IMAGE = np.random.default_rng(0).integers(1, 100, (6, 10, 14), np.uint8)
PLACE = {"spacing": (3, 2, 0.5), "start": (40, -7, 12), "orientation": (0.6, 0.8, 0, 0, 0, -1)}


def by_itk(path):
    image = sitk.GetImageFromArray(IMAGE)
    image.SetSpacing((0.5, 2, 3))
    image.SetOrigin(PLACE["start"])
    image.SetDirection((0.6, -0.8, 0, 0.8, 0.6, 0, 0, 0, 1))
    sitk.WriteImage(image, path)


def mrc(path):
    with mrcfile.new(path, IMAGE) as file:
        file.voxel_size, file.header.origin = (5, 20, 30), PLACE["start"]


def in_microns(path):
    image = nibabel.Nifti1Image(IMAGE.T, nibabel.affines.from_matvec(np.diag([2, 3, 4]), (5, 6, 7)))
    image.header.set_xyzt_units("micron")
    nibabel.save(image, path)


NRRD = {"space": "RAS", "space directions": np.diag([5, 6, 7]), "space units": ["nm"] * 3}
PLAIN = {
    "a.tif": lambda path: tifffile.imwrite(path, IMAGE),
    "tiff slices": lambda path: tiff_slices(path, IMAGE),
    "png slices": lambda path: png_slices(path, IMAGE),
}
PLACED = {
    **dict.fromkeys(("a.nii.gz", "a.nrrd", "a.mha", "a.mhd"), by_itk),
    "a.mrc": mrc,
    "nm.nrrd": lambda path: nrrd.write(str(path), IMAGE, dict(NRRD), index_order="C"),
    "a.dcm": lambda path: enhanced_dicom(path, IMAGE, **PLACE),
    "dicom": lambda path: dicom_series(path, IMAGE, **PLACE),
}
SCANS = PLAIN | PLACED | {"um.nii": in_microns}


def in_itk(path):
    if path.name == "dicom":
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)))
    return sitk.ReadImage(sorted(path.iterdir()) if path.is_dir() else path)


def as_labels(path, **options):
    """The scan's own voxels stand in for labels."""
    volume = open_volume(path, **options)
    return replace(volume, array=volume.read(volume.whole)[0], axes="zyx")


@pytest.mark.parametrize(
    ("name", "output", "crop"),
    [
        *((name, "labels.nii.gz", crop) for name in SCANS for crop in (None, np.s_[1:5, 2:, 3:9])),
        *((name, "labels.tif", None) for name in PLAIN),  # ITK reads no place from a TIFF
    ],
    ids=str,
)
def test_labels_lie_on_their_scan(tmp_path, name, output, crop):
    SCANS[name](tmp_path / name)
    export_labels(as_labels(tmp_path / name, crop=crop), tmp_path / output, ("a",), 1 << 20)
    labels = sitk.ReadImage(tmp_path / output)
    on_scan = sitk.Resample(labels, in_itk(tmp_path / name), interpolator=sitk.sitkNearestNeighbor)
    on_scan = sitk.GetArrayFromImage(on_scan)
    if output == "labels.tif":  # ITK shows it through its colours, of which only the first is set
        on_scan, labels = on_scan.any(axis=-1), IMAGE == 1
        assert np.array_equal(on_scan, labels)
    else:
        assert np.array_equal(on_scan[crop or ...], IMAGE[crop or ...])


@pytest.mark.parametrize("name", PLACED)
def test_tiff_and_zarr_labels_keep_the_origin_and_voxel_size(tmp_path, name):
    SCANS[name](tmp_path / name)
    labels, scan = as_labels(tmp_path / name), in_itk(tmp_path / name)
    export_labels(labels, tmp_path / "labels.tif", ("a",), 1 << 20)
    zarr.create_array(tmp_path / "labels/0", data=IMAGE)
    write_labels_group(tmp_path / "labels", [labels.level], labels, ("a",))
    for stored in map(open_volume, (tmp_path / "labels.tif", tmp_path / "labels")):
        assert stored.origin[::-1] == pytest.approx(scan.GetOrigin())
        assert stored.spacing[::-1] == pytest.approx(scan.GetSpacing())
