"""Real files from other programs, against what their usual libraries read in them."""

import csv
import json
import math

import numpy as np
import pytest

from smapdask import InputError, open_volume

from helpers import SHARED, needs_shared

FOLDER = SHARED / "data/formats"
DATASETS = {
    "tooth_dxchange.h5": "/exchange/data",
    "rotate_test.dream3d": "DataContainers/Rotate_0.3574069_0.8628561_0.3574069_64.7368339646"
    "/CellData/Data",
}
AXES = {
    "emd_3001.map.gz": "YXZ",
    "EMD-3197.map": "ZYX",
    "tooth_dxchange.h5": "ZYX",
    "diamond_nexus.nxs": "ZYX",
    "rotate_test.dream3d": "ZYXC",
}
VOXELS = {
    "imagej_hyperstack_zcyx.tif": (0.054455, 0.43564, 0.43564, "micrometer"),
    "imagej_hyperstack_tzcyx.tif": (0.125, 0.124242, 0.124242, "micrometer"),
    "imagej_zstack_calibrated.tif": (3, 0.0851964, 0.0851964, "micrometer"),
    "fei_helios_16bit.tif": (3.3724, 3.3724, 3.3724, "micrometer"),
    # Its field is 5.965 um wide. The tag "Pixel Size" is for 1024 pixels, and it has 512.
    "zeiss_sem_512.tif": (11.65, 11.65, 11.65, "nanometer"),
    "bioformats2raw_mitotic.ome.zarr": (3, 0.0851964, 0.0851964, "micrometer"),
    "tubhiswt_5d_v04.zarr": (1, 1, 1, "micrometer"),
    "idr6001240_v05.zarr": (0.5002026, 1.4415926, 1.4415926, "micrometer"),
    "float32_no_z_spacing.zarr": (1, 1, 1, "millimeter"),
    "anatomical_bigendian.nii": (2, 2, 2, "millimeter"),
    "functional_scl_slope.nii": (8, 4, 4, "millimeter"),
    "example_nifti2.nii.gz": (2.2, 2, 2, "millimeter"),
    "EMD-3197.map": (11.4, 11.4, 11.4, "angstrom"),
    "emd_3001.map.gz": (0.45875, 0.3925, 0.44825, "angstrom"),
    "rotate_test.dream3d": (1, 1, 1, None),
    "ball_gz.nrrd": (1, 1, 1, None),
    "BallBinary30x30x30.nhdr": (1, 1, 1, None),
    "lung_ct_small.mha": (5, 2.732, 2.732, None),
    "fixed.mhd": (1, 1, 1, None),
}


def rows():
    if not SHARED.exists():
        return []
    with (FOLDER / "MANIFEST.tsv").open() as manifest:
        listed = {row["file"]: row for row in csv.DictReader(manifest, delimiter="\t")}
    # The manifest has only the first plane of this set. The other set holds the same five.
    whole = listed["tiff/ome_multifile/multifile-Z1.ome.tiff"]
    for name in ("multifile-Z1.ome.tiff", "multifile-Z4.ome.tiff", "multifile.companion.ome"):
        listed[f"tiff/ome_companion/{name}"] = whole
    listed["tiff/ome_multifile/multifile-Z3.ome.tiff"] = listed["tiff/ome_multifile"] = whole
    return [row | {"file": file} for file, row in listed.items()]


@needs_shared
@pytest.mark.parametrize("row", rows(), ids=lambda row: row["file"])
def test_values_axes_and_voxel_size(row):
    path, shape = FOLDER / row["file"], json.loads(f"[{row['shape'][1:-1]}]")
    axes = AXES.get(path.name, row["axes"].upper().translate(str.maketrans("QIS", "ZZC")))
    sizes = {"T": 1, "C": 1, "Z": 1} | dict(zip(axes, shape, strict=True))
    if sizes["T"] > 1 or path.name in DATASETS:
        with pytest.raises(InputError, match="--time" if sizes["T"] > 1 else "--dataset"):
            open_volume(path)
    volumes = [
        open_volume(path, time=time, dataset=DATASETS.get(path.name)) for time in range(sizes["T"])
    ]
    assert volumes[0].shape == (sizes["Z"], sizes["Y"], sizes["X"])
    *steps, unit = VOXELS.get(path.name, (None,))
    assert volumes[0].spacing == (pytest.approx(steps, rel=1e-5) if steps else None)
    assert volumes[0].unit == unit
    values = np.array([volume.data for volume in volumes], float)
    if "PALETTE" in row["details"]:
        from PIL import Image

        shown = np.asarray(Image.open(path).convert("RGB")).transpose(2, 0, 1)
        assert np.array_equal(values[0], shown if values.ndim == 4 else np.rint(shown.mean(axis=0)))
        return
    if "MINISWHITE" in row["details"]:
        values = float(row["max"]) - values
    copies = 3 if "grey_as" in path.name else 1
    assert values.size * copies == math.prod(shape)
    expected = [float(row[name]) for name in ("min", "max", "sum")]
    assert [values.min(), values.max(), values.sum() * copies] == pytest.approx(expected, rel=1e-6)


@needs_shared
def test_data_bars():
    assert open_volume(FOLDER / "tiff/fei_helios_16bit.tif").data_bar == 29
    assert open_volume(FOLDER / "tiff/zeiss_sem_512.tif").data_bar == 34
