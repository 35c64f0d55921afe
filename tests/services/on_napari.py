"""`smapdask view` in the real napari, on a display that nobody sees."""

import napari
import napari.qt
import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt, QTimer
from qtpy.QtTest import QTest

import smapdask
from smapdask.cli.main import main
from smapdask.cli.viewer import open_viewer
from smapdask.io.ome_labels import class_colour

from helpers import easy_scan, labels_of

SPACING, CROP, START = (2.0, 0.5, 0.5), "4:,10:50,6:", (4, 10, 6)


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, truth = easy_scan((24, 60, 64), greys=(50, 120, 190), noise=10)
    metadata = {"axes": "ZYX", "spacing": SPACING[0], "unit": "um"}
    tifffile.imwrite("scan.tif", image, imagej=True, resolution=(2, 2), metadata=metadata)
    yield image, truth
    napari.Viewer.close_all()


def on_canvas(viewer, y, x):
    """The pixel of the canvas that shows a voxel of the current plane."""
    view = viewer.window._qt_viewer.canvas.view
    column, row = view.scene.node_transform(view.canvas.scene).map(
        [x * SPACING[2], y * SPACING[1]]
    )[:2]
    return QPoint(round(column), round(row))


@pytest.mark.parametrize("output", ["out.ome.zarr", "out.tif"])
def test_the_labels_lie_on_the_image(scan, output, tmp_path, monkeypatch):
    labels = smapdask.segment("scan.tif", 3, crop=CROP, output=output).labels.compute()
    monkeypatch.chdir("/")
    viewer, _ = open_viewer(str(tmp_path / output))
    image, phases, marks = viewer.layers
    assert all(layer.visible and not isinstance(layer.data, np.ndarray) for layer in viewer.layers)
    z, phases.opacity = viewer.dims.current_step[0], 1
    shown = viewer.screenshot(flash=False)
    for site in np.random.default_rng(0).integers(0, labels.shape[1:], (40, 2)):
        voxel = (z, *(site + START[1:]))
        world, label = np.multiply(voxel, SPACING), labels[z - START[0], *site]
        assert image.get_value(world, world=True) == scan[0][voxel]
        assert phases.get_value(world, world=True) == label
        assert marks.world_to_data(world) == pytest.approx(voxel)
        pixel = on_canvas(viewer, *voxel[1:])
        assert shown[pixel.y(), pixel.x(), :3].tolist() == pytest.approx(class_colour(label), abs=2)


def test_paint_changes_the_next_run(scan, capsys):
    first = smapdask.segment("scan.tif", 3, crop=CROP, output="out.ome.zarr")
    phases, painted = 1 + (scan[1] == 2), {}

    def paint():
        try:
            viewer = napari.current_viewer()
            layer, canvas = viewer.layers["marks"], viewer.window._qt_viewer.canvas.native
            z, layer.brush_size = viewer.dims.current_step[0], 1
            for y, x in np.random.default_rng(0).integers(12, 48, (40, 2)).tolist():
                layer.selected_label = painted[z, y, x] = int(phases[z, y, x])
                QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=on_canvas(viewer, y, x))
        finally:
            napari.current_viewer().close()

    napari.qt.get_qapp()
    QTimer.singleShot(1000, paint)
    assert main(["view", "out.ome.zarr"]) == 0
    assert "--scribbles" in capsys.readouterr().out
    steered = labels_of("scan.tif", crop=CROP, scribbles="out.ome.zarr.marks.csv")
    assert (steered != phases[4:, 10:50, 6:]).mean() < 0.01
    assert (steered != first.labels.compute()).mean() > 0.2
    assert main(["verify", "out.ome.zarr"]) == 0
    _, again = open_viewer("out.ome.zarr")
    assert {tuple(row[:3]): row[3] for row in again.voxels().tolist()} == painted


def test_each_stroke_is_saved_at_once(scan):
    smapdask.segment(scan[0][0], 3, output="flat.ome.zarr")
    with pytest.raises(smapdask.InputError, match="--image"):
        open_viewer("flat.ome.zarr")
    np.save("flat.npy", scan[0][0])
    viewer, paint = open_viewer("flat.ome.zarr", "flat.npy", "marks.csv")
    viewer.layers["marks"].brush_size = 1
    viewer.layers["marks"].paint((5, 7), 2)
    QTest.qWait(50)
    assert paint.path.read_text() == "index,axis-0,axis-1,class\n0,5,7,2\n"


def test_a_series_of_two_channels(scan):
    image = np.stack([scan[0], scan[0][::-1]])[:, :, None].repeat(2, axis=2)
    image[:, :, 1] = np.random.default_rng(0).integers(0, 99, image[:, :, 1].shape)
    tifffile.imwrite("film.tif", image, imagej=True, metadata={"axes": "TZCYX"})
    labels = smapdask.segment("film.tif", 3, time="all", output="film.ome.zarr").labels
    viewer, _ = open_viewer("film.ome.zarr")
    viewer.dims.current_step = voxel = (1, 3, 20, 30)
    values = [layer.get_value(voxel, world=True) for layer in viewer.layers]
    assert values == [*image[1, 3, :, 20, 30], labels[voxel].compute(), 0]
