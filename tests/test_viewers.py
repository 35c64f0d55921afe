"""The OME-Zarr that the command writes, in the validator and the readers that viewers use."""

import numpy as np
import pytest
import zarr
from writers import ome_zarr

from smapdask import open_volume
from smapdask.cli.main import main
from smapdask.io.ome_labels import class_colour

from helpers import easy_scan

NAMES = ["pore <b>", "café"]


@pytest.fixture(scope="module", params=["3D", "2D"])
def output(request, tmp_path_factory):
    # napari's reader makes a group of the folder two above a label image.
    folder = tmp_path_factory.mktemp("viewers") / "inner"
    image = easy_scan((14, 40, 44))[0]
    ome_zarr(folder / "in.zarr", image, (50, 10, 10), (100, 0, 5), "nanometer")
    source = [folder / "in.zarr", "--crop", "2:,4:,:"]
    if request.param == "2D":
        np.save(folder / "in.npy", image[0])
        source = [folder / "in.npy", "--crop", "4:,:", "--spacing", "10", "--unit", "nm"]
    line = ["segment", *source, folder / "out.zarr", "--names", ",".join(NAMES), "--probabilities"]
    assert main(list(map(str, line))) == 0
    return folder / "out.zarr"


def placement(output):
    """The scale and the translation that the fixture's input and crop imply."""
    is_3d = zarr.open_array(output / "0").ndim == 3
    return ([50, 10, 10], [200, 40, 5]) if is_3d else ([10, 10], [40, 0])


def test_the_metadata_is_valid(output):
    models = pytest.importorskip("ome_zarr_models.v05")
    labels = models.ImageLabel.from_zarr(zarr.open_group(output, mode="r"))
    assert [each.rgba for each in labels.ome_attributes.image_label.colors] == [
        (*class_colour(label), 255) for label in (1, 2)
    ]
    chances = models.Image.from_zarr(zarr.open_group(output / "probabilities", mode="r"))
    assert chances.ome_attributes.multiscales[0].axes[0].type == "channel"


def test_it_opens_where_the_crop_was(output):
    scale, translation = placement(output)
    for level in (
        open_volume(output),
        open_volume(output / "1"),
        open_volume(output / "probabilities"),
    ):
        assert list(level.origin[-len(scale) :]) == translation
        assert level.unit == "nanometer"


def test_ome_zarr_py_reads_it(output):
    reader, io = pytest.importorskip("ome_zarr.reader"), pytest.importorskip("ome_zarr.io")
    (node,) = reader.Reader(io.parse_url(output))()
    assert np.array_equal(node.data[0].compute(), zarr.open_array(output / "0")[:])
    scale, shift = node.metadata["coordinateTransformations"][0]
    assert (scale["scale"], shift["translation"]) == placement(output)
    assert [node.metadata["properties"][label]["name"] for label in (1, 2)] == NAMES


def test_version_4_is_all_in_zarr_2(tmp_path):
    image, output = easy_scan((8, 20, 270))[0], tmp_path / "out.zarr"
    ome_zarr(tmp_path / "in.zarr", image, (10, 10, 10), (100, 0, 5), "nanometer")
    job = ["segment", str(tmp_path / "in.zarr"), str(output), "--classes", "2", "--probabilities"]
    assert main(job) == 0
    newer = [open_volume(output / name).data.compute() for name in ("", "2", "probabilities")]
    assert main([*job, "--ome-version", "0.4", "--overwrite"]) == main(["verify", job[2]]) == 0
    assert not list(output.rglob("zarr.json"))
    for name, values in zip(("", "2", "probabilities"), newer, strict=True):
        assert np.array_equal(open_volume(output / name).data.compute(), values)
        assert open_volume(output / name).origin == (100, 0, 5)
    models = pytest.importorskip("ome_zarr_models.v04")
    labels = models.ImageLabel.from_zarr(zarr.open_group(output, mode="r", zarr_format=2))
    assert labels.attributes.image_label.version == "0.4"
    chances = models.Image.from_zarr(zarr.open_group(output / "probabilities", mode="r"))
    assert chances.attributes.multiscales[0].version == "0.4"


def test_napari_reads_it(output):
    plugin = pytest.importorskip("napari_ome_zarr._reader")
    from napari.layers import Layer

    ((levels, facts, kind),) = plugin.napari_get_reader(str(output))()
    layer = Layer.create(levels, facts, kind)
    assert kind == "labels"
    assert np.array_equal(levels[0].compute(), zarr.open_array(output / "0")[:])
    assert layer.scale.tolist() == placement(output)[0]
    assert layer.properties["name"].tolist() == NAMES
    assert (255 * layer.get_color(2)[:3]).round().tolist() == class_colour(2)
    ((_, facts, _),) = plugin.napari_get_reader(str(output / "probabilities"))()
    assert len(facts["colormap"]) == 2
