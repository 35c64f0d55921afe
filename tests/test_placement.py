"""Voxel sizes, origins and affines: from each input to each output, and between image and mask."""

import itertools
import struct
from dataclasses import replace

import mrcfile
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from writers import metaimage, nifti, ome_zarr, tiff_slices

from smapdask import InputError, open_volume, segment
from smapdask.cli.main import main
from smapdask.config.read_options import ReadOptions
from smapdask.io.label_files import export_labels
from smapdask.io.scan_files import open_scan

from helpers import easy_scan, labels_of

IMAGE = np.random.default_rng(0).integers(0, 200, (6, 10, 14), np.uint8)
OBLIQUE = np.array([[-0.8, 1.2, 0, 40], [0.6, 1.6, 0, -7], [0, 0, 3, 12], [0, 0, 0, 1]])
CROP, CROPPED = "1:5,2:,3:9", np.s_[1:5, 2:, 3:9]


def exported(volume, path):
    export_labels(replace(volume, array=volume.data.compute(), axes="zyx"), path, ("a",), 1 << 20)
    return path


def imagej(write):
    facts = {"axes": "ZYX", "spacing": 50, "unit": "nm"}
    return lambda p: write(p, IMAGE, imagej=True, resolution=(0.1, 0.125), metadata=facts)


SIZES = {"PhysicalSizeZ": 0.05, "PhysicalSizeY": 0.008, "PhysicalSizeX": 0.01, "axes": "ZYX"}
DIRECTIONS = {
    "space directions": np.diag([10, 8, 50]),
    "space units": ["nm"] * 3,
    "space dimension": 3,
}
# Voxels of 50 x 8 x 10 nm.
CALIBRATED = {
    "imagej.tif": imagej(tifffile.imwrite),
    "a.ome.tif": lambda p: tifffile.imwrite(p, IMAGE, metadata=SIZES),
    "a.zarr": lambda p: ome_zarr(p, IMAGE, (50, 8, 10), unit="nanometer"),
    "a.mrc": lambda p: mrcfile.write(p, IMAGE, voxel_size=(100, 80, 500)),
    "a.nrrd": lambda p: nrrd.write(str(p), IMAGE, dict(DIRECTIONS), index_order="C"),
    "b.nrrd": lambda p: nrrd.write(
        str(p), IMAGE, {"spacings": [10, 8, 50], "units": ["nm"] * 3}, index_order="C"
    ),
}


@pytest.mark.parametrize("name", CALIBRATED)
@pytest.mark.parametrize("output", ["labels.tif", "labels.nii.gz"])
def test_the_voxel_size_carries_through(tmp_path, name, output):
    CALIBRATED[name](tmp_path / name)
    back = open_volume(exported(open_volume(tmp_path / name), tmp_path / output))
    nanometers = {"angstrom": 0.1, "nanometer": 1, "micrometer": 1000}[back.unit]
    assert np.multiply(back.spacing, nanometers) == pytest.approx((50, 8, 10))
    assert np.array_equal(back.data.compute(), IMAGE)


def test_an_opened_volume_keeps_its_voxel_size_in_a_run(tmp_path):
    CALIBRATED["imagej.tif"](tmp_path / "a.tif")
    summary = segment(open_volume(tmp_path / "a.tif"), 2, preset="paper").summary()
    assert (summary["spacing"], summary["unit"]) == ((50, 8, 10), "nanometer")


def test_imagej_slices_keep_their_voxel_size(tmp_path):
    facts = {"spacing": 50, "unit": "nm"}
    tiff_slices(tmp_path, IMAGE, imagej=True, resolution=(0.1, 0.125), metadata=facts)
    assert open_volume(tmp_path).spacing == (50, 8, 10)


def test_a_cropped_tiff_says_where_it_was(tmp_path):
    volume = open_volume(IMAGE, spacing=(5, 2, 1), unit="um", crop=CROP)
    assert open_volume(exported(volume, tmp_path / "a.tif")).origin == (5, 4, 3)


@pytest.mark.parametrize(("sform", "qform"), [(4, 1), (0, 1), (2, 0), (0, 0)])
@pytest.mark.parametrize("crop", [None, CROP])
def test_nifti_labels_overlay_their_image(tmp_path, sform, qform, crop):
    image = nibabel.Nifti1Image(IMAGE.T, None)
    image.header.set_sform(OBLIQUE, sform)
    image.header.set_qform(OBLIQUE + np.outer([1, 1, 1, 0], [0, 0, 0, 5]), qform)
    nibabel.save(image, tmp_path / "a.nii")
    image = nibabel.load(tmp_path / "a.nii")
    expected = image.slicer[CROPPED[::-1]] if crop else image
    labels = nibabel.load(exported(open_volume(tmp_path / "a.nii", crop=crop), tmp_path / "b.nii"))
    assert np.array_equal(labels.dataobj, expected.dataobj)
    assert labels.affine == pytest.approx(expected.affine, abs=1e-5)
    assert labels.header.get_zooms() == pytest.approx((1, 2, 3))
    if not crop:
        assert (labels.header["sform_code"], labels.header["qform_code"]) == (sform, qform)
        assert not qform or labels.get_qform() == pytest.approx(image.get_qform(), abs=1e-5)


def test_itk_formats_become_niftis_coordinates(tmp_path):
    columns = (np.diag([-1, -1, 1, 1]) @ OBLIQUE)[:3].T
    directions, origin = columns[:3], columns[3]
    fields = {"space": "LPS", "space directions": directions, "space origin": origin}
    nrrd.write(str(tmp_path / "a.nrrd"), IMAGE, fields, index_order="C")
    turn = " ".join(map(str, (directions / [[1], [2], [3]]).ravel()))
    metaimage(
        tmp_path / "a.mha", IMAGE, ElementSpacing="1 2 3", Offset="-40 7 12", TransformMatrix=turn
    )
    for path in tmp_path.iterdir():
        assert open_volume(path).affine == pytest.approx(OBLIQUE)
        assert open_volume(path).spacing == (3, 2, 1)


def test_channels_and_scaled_values(tmp_path):
    pair = np.stack([IMAGE, IMAGE + 1])
    nifti(tmp_path / "echoes.nii.gz", pair)
    nifti(tmp_path / "vector.nii", pair[:, None])
    kinds = {"kinds": ["vector", "domain", "domain", "domain"]}
    nrrd.write(str(tmp_path / "a.nrrd"), np.moveaxis(pair, 0, -1), kinds, index_order="C")
    metaimage(
        tmp_path / "a.mha",
        np.moveaxis(pair, 0, -1),
        NDims=3,
        DimSize="14 10 6",
        ElementNumberOfChannels=2,
    )
    for path in tmp_path.iterdir():
        volume = open_volume(path, channel_axis=3 if "echoes" in path.name else None)
        assert np.array_equal(volume.data.compute(), pair), path.name
    image = nibabel.Nifti1Image(IMAGE.T, np.eye(4))
    image.header.set_slope_inter(0.5, -1000)
    nibabel.save(image, tmp_path / "scaled.nii")
    assert np.array_equal(open_volume(tmp_path / "scaled.nii").data.compute(), IMAGE * 0.5 - 1000)


def test_mrc_axes_and_unsigned_bytes(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", IMAGE.transpose(1, 2, 0).copy().view(np.int8)) as file:
        file.header.mapc, file.header.mapr, file.header.maps = 3, 1, 2
    content = bytearray((tmp_path / "a.mrc").read_bytes())
    assert np.array_equal(open_volume(tmp_path / "a.mrc").data.compute(), IMAGE.view(np.int8))
    struct.pack_into("<2i", content, 152, 1146047817, 0)  # IMOD's stamp, without its signed flag
    (tmp_path / "a.mrc").write_bytes(content)
    assert np.array_equal(open_volume(tmp_path / "a.mrc").data.compute(), IMAGE)


def mask_of(image, mask, **options):
    region = open_scan(image, mask, None, ReadOptions(**options))[1]
    return region.read(region.whole)[0]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1), (1, -1, -1)], ids=str)
def test_a_nifti_mask_is_turned_to_its_image(tmp_path, order, signs):
    nifti(image := tmp_path / "a.nii", IMAGE, OBLIQUE)
    turned = nibabel.load(image).as_reoriented(np.column_stack([order, signs]))
    nibabel.save(turned, tmp_path / "mask.nii.gz")
    assert np.array_equal(mask_of(image, tmp_path / "mask.nii.gz"), IMAGE)
    assert np.array_equal(mask_of(image, tmp_path / "mask.nii.gz", crop=CROP), IMAGE[CROPPED])
    assert np.array_equal(mask_of(image, tmp_path / "mask.nii.gz", spacing=7), IMAGE)


def test_a_mask_that_lies_elsewhere_is_refused(tmp_path):
    nifti(tmp_path / "a.nii", IMAGE, OBLIQUE)
    nifti(tmp_path / "moved.nii", IMAGE, OBLIQUE + np.outer([0, 0, 1, 0], [0, 0, 0, 6]))
    nifti(tmp_path / "unplaced.nii", IMAGE)
    with pytest.raises(InputError, match="resample the mask"):
        mask_of(tmp_path / "a.nii", tmp_path / "moved.nii")
    assert np.array_equal(mask_of(tmp_path / "a.nii", tmp_path / "unplaced.nii"), IMAGE)


def test_masks_and_scribbles_are_cropped_with_the_image(tmp_path):
    IMAGE.tofile(tmp_path / "mask.raw")
    for mask in (IMAGE, IMAGE[CROPPED], tmp_path / "mask.raw"):
        assert np.array_equal(mask_of(IMAGE, mask, crop=CROP), IMAGE[CROPPED])
    for plane in (IMAGE[0], IMAGE[0, 2:, 3:9]):
        assert np.array_equal(mask_of(IMAGE, plane, crop=CROP), [IMAGE[0, 2:, 3:9]] * 4)
    marks = open_scan(IMAGE, None, IMAGE, ReadOptions(crop=CROP))[2]
    assert np.array_equal(marks.data.compute(), IMAGE[CROPPED])
    with pytest.raises(InputError, match=r"\(6, 10, 14\) or its crop's \(4, 8, 6\)"):
        mask_of(IMAGE, IMAGE[1:], crop=CROP)


@pytest.mark.parametrize("output", ["labels.tif", "labels.nii.gz"])
def test_the_command_crops_a_raw_file_and_calibrates_its_labels(tmp_path, output):
    image = easy_scan()[0]
    image.astype(">u2").tofile(tmp_path / "a.raw")
    line = "--shape 24,40,44 --dtype uint16be --crop 4:,:30,: --spacing 5,2,2 --unit um --classes 2"
    assert main(["segment", str(tmp_path / "a.raw"), str(tmp_path / output), *line.split()]) == 0
    labels = open_volume(tmp_path / output)
    assert (labels.spacing, labels.unit) == ((5, 2, 2), "micrometer")
    assert np.array_equal(labels.data.compute(), labels_of(image[4:, :30], 2, spacing=(5, 2, 2)))
