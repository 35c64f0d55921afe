import gzip
import tracemalloc

import nibabel
import numpy as np
import pytest
import tifffile
import zarr

from smapdask.io import label_files
from smapdask.io.label_files import export_labels
from smapdask.io.ome_labels import class_colour
from smapdask.volume import Volume

LABELS = np.random.default_rng(0).integers(0, 4, (11, 37, 45), np.uint8)
NAMES = ("pore", "café <b>", "solid")


def stored(labels=LABELS, chunks=(4, 8, 16), **facts):
    array = zarr.create_array({}, data=labels, chunks=chunks[-labels.ndim :])
    return Volume(array, "zyx"[-labels.ndim :], **facts)


def read_back(path):
    return (
        tifffile.imread(path) if ".tif" in path.name else np.asarray(nibabel.load(path).dataobj).T
    )


@pytest.mark.parametrize("name", ["a.tif", "a.nii", "a.NII.GZ"])
@pytest.mark.parametrize("labels", [LABELS, LABELS[:3], LABELS[0]], ids=["3D", "3 slices", "2D"])
def test_the_bytes_do_not_depend_on_memory(tmp_path, name, labels):
    written = set()
    for most_bytes in (1, 6000, 1 << 30):
        export_labels(stored(labels), tmp_path / name, NAMES, most_bytes)
        written.add((tmp_path / name).read_bytes())
    assert len(written) == 1
    assert np.array_equal(read_back(tmp_path / name), labels)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_gzip_has_no_time_stamp(tmp_path):
    export_labels(stored(), tmp_path / "a.nii.gz", NAMES, 1 << 20)
    with gzip.open(tmp_path / "a.nii.gz") as file:
        file.read(1)
        assert file.mtime == 0


@pytest.mark.parametrize("most_tiff_bytes", [2**32, 100], ids=["small", "past the limit"])
def test_a_tiff_has_imagejs_calibration_and_colours(tmp_path, monkeypatch, most_tiff_bytes):
    monkeypatch.setattr(label_files, "MOST_TIFF_BYTES", most_tiff_bytes)
    labels = stored(spacing=(50, 10, 8), unit="nanometer", origin=(100, 30, 0))
    export_labels(labels, tmp_path / "a.tif", NAMES, 1 << 20)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        facts, page = tiff.imagej_metadata, tiff.pages.first
        assert (facts["slices"], facts["spacing"], facts["unit"]) == (11, 50, "nm")
        assert (facts["zorigin"], facts["yorigin"], facts["xorigin"]) == (-2, -3, 0)
        assert page.resolution == pytest.approx((1 / 8, 1 / 10))
        assert "class 2 = café <b>" in facts["Info"]
        assert (page.colormap[:, 2] >> 8).tolist() == class_colour(2)
        assert len(tiff.pages) == (11 if most_tiff_bytes > LABELS.size else 1)
        assert np.array_equal(tiff.asarray(), LABELS)


@pytest.mark.parametrize(
    ("unit", "written", "factor"),
    [("nanometer", "micron", 1e-3), ("centimeter", "mm", 10), (None, "unknown", 1)],
)
def test_nifti_gets_the_voxel_size_in_a_unit_that_it_has(tmp_path, unit, written, factor):
    labels = stored(spacing=(50, 10, 8), unit=unit, origin=(100, 30, 0))
    export_labels(labels, tmp_path / "a.nii", NAMES, 1 << 20)
    image = nibabel.load(tmp_path / "a.nii")
    assert image.header.get_xyzt_units()[0] == written
    assert image.header.get_zooms() == pytest.approx(np.multiply((8, 10, 50), factor))
    assert image.affine[:3, 3] == pytest.approx(np.multiply((0, -30, 100), factor))


def test_an_edge_too_long_for_nifti_1(tmp_path):
    labels = np.resize(LABELS, (1, 2, 40000))
    export_labels(stored(labels, (1, 2, 40000)), tmp_path / "a.nii", NAMES, 1 << 20)
    assert np.array_equal(read_back(tmp_path / "a.nii"), labels)


@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz"])
def test_memory_stays_below_a_layer_of_chunks(tmp_path, name):
    labels = stored(np.ones((64, 1024, 512), np.uint8), (64, 64, 128))
    tracemalloc.start()
    export_labels(labels, tmp_path / name, NAMES, 8 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
