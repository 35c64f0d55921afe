"""Shows a result on its image in napari, under a layer to paint on."""

import json
import os
import sys
from collections.abc import MutableMapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from smapdask.config.options import MOST_CLASSES
from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError, reading
from smapdask.geometry import Triple
from smapdask.io.formats import open_stored, open_uncropped
from smapdask.io.layout import SUMMARY, folder_of
from smapdask.io.marks.points import read_points, write_points
from smapdask.io.marks.sparse import check_size
from smapdask.io.ome_labels import class_colour
from smapdask.io.places import is_remote, place
from smapdask.io.selection import at_time, crop_box, in_channel, size_along
from smapdask.measure.pictures import WINDOW_SPREADS
from smapdask.report.repeat import located
from smapdask.volume import Volume

PAINT_CHUNK = 256
TINTS = ("red", "green", "blue", "magenta", "cyan", "yellow")


class Paint:
    """Marks on the voxels of the scan's file. Only painted chunks take memory."""

    def __init__(self, path: Path, shape: Triple, axes: int) -> None:
        self.path, self.chunks = path, dict[str, Any]()
        store: MutableMapping[str, Any] = self.chunks
        edges = (1, PAINT_CHUNK, PAINT_CHUNK)[-axes:]
        self.array = zarr.create_array(store, shape=shape[-axes:], chunks=edges, dtype="uint8")
        if path.exists():
            with reading(path):
                earlier = read_points(path, shape)
            if earlier.names or max(earlier.values, default=0) > 255:
                raise InputError(f"{path} has classes that cannot be painted: name other --marks")
            *sites, ranks = earlier.voxels().T
            self.array.vindex[tuple(sites[-axes:])] = np.take(earlier.values, ranks - 1)
        self.saved = self.voxels()

    def voxels(self) -> np.ndarray:
        """Rows of a position and its mark."""
        found = [np.empty((0, self.array.ndim + 1), int)]
        for index in sorted(
            tuple(map(int, k.split("/")[1:])) for k in self.chunks if k[:2] == "c/"
        ):
            marks = np.asarray(self.array.blocks[index])
            sites = np.argwhere(marks) + np.multiply(index, self.array.chunks)
            found.append(np.column_stack([sites, marks[marks != 0]]))
        return np.concatenate(found)

    def save(self) -> None:
        if not np.array_equal(voxels := self.voxels(), self.saved):
            check_size(len(voxels))
            write_points(self.path, voxels)
            self.saved = voxels


def open_viewer(
    result: str, image: str | None = None, marks: str | None = None
) -> tuple[Any, Paint]:
    """napari's viewer, and the marks of its top layer, which are saved after each stroke."""
    path = place(result).absolute()
    summary = _summary(path)
    whole, greys, offset = _image(image or _find_image(summary, path), summary)
    axes = 3 if whole.shape[0] > 1 else 2
    beside = Path(path.name) if is_remote(path) else path
    paint = Paint(place(marks or f"{beside}.marks.csv").absolute(), whole.shape, axes)
    labels = _lazy(open_stored(path, ReadOptions()), "times" in summary, axes)[0]
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & {
        *os.environ
    }:
        raise InputError("there is no display for napari: use ssh -X, or open the report instead")

    import napari
    from qtpy.QtCore import QTimer

    viewer, steps = napari.Viewer(title=f"smapdask: {path.name}"), summary["spacing"] or (1, 1, 1)

    def placed(data: Any, start: Triple = (0, 0, 0)) -> dict[str, Any]:
        scale = np.array([1] * (data.ndim - axes) + list(steps[-axes:]))
        return {"scale": scale, "translate": scale * np.pad(start[-axes:], (data.ndim - axes, 0))}

    for channel, (data, limits) in enumerate(zip(greys, _contrast_limits(summary), strict=True)):
        tinted = {"name": f"channel {channel}", "colormap": TINTS[channel % len(TINTS)]}
        look = tinted | {"blending": "additive"} if greys[1:] else {"name": "image"}
        viewer.add_image(data, contrast_limits=limits, **look, **placed(data))
    colours = {k: np.append(class_colour(k), 255) / 255 for k in range(1, MOST_CLASSES + 1)}
    style = {"colormap": napari.utils.DirectLabelColormap(color_dict=colours | {None: "white"})}
    features = {"index": range(1, len(summary["names"]) + 1), "name": summary["names"]}
    viewer.add_labels(
        labels, name="phases", opacity=0.35, features=features, **style, **placed(labels, offset)
    ).editable = False
    layer = viewer.add_labels(paint.array, name="marks", opacity=1, **style, **placed(paint.array))
    layer.mode, layer.brush_size = "paint", 3
    # The event may come before the paint is in the array.
    layer.events.paint.connect(lambda _: QTimer.singleShot(0, paint.save))
    viewer.dims.axis_labels = ["time"] * (labels.ndim - axes) + list("zyx"[-axes:])
    if axes == 3:
        viewer.dims.set_point(labels.ndim - 3, (offset[0] + labels.shape[-3] // 2) * steps[0])
    if labels.ndim > axes:
        viewer.dims.set_point(0, 0)  # the time point that marks are taken to lie on
    return viewer, paint


def _summary(result: Path) -> dict[str, Any]:
    if not (file := folder_of(result) / SUMMARY).exists():
        raise InputError(f"{result} is not a complete smapdask result")
    with reading(file):
        summary: dict[str, Any] = json.loads(file.read_bytes())
    if "sampled_voxels" in summary:
        raise InputError(f"{result} is a preview, which has no volume of labels: open its report")
    return summary


def _find_image(summary: dict[str, Any], result: Path) -> str:
    """Where the run found it, or else from a folder above the result, which may have moved."""
    folders = [".", *map(str, () if is_remote(result) else result.parents)]
    guesses = [summary.get("inputs"), *(located(summary["recipe"], each) for each in folders)]
    for name in (inputs["input"] for inputs in guesses if inputs):
        scan = place(name[0] if isinstance(name, list) else name)
        # A glob of slices, and a dataset in an HDF5 file, are not files themselves.
        if (
            scan.exists()
            or any(up.is_file() for up in scan.parents)
            or any(scan.parent.glob(scan.name))
        ):
            return name
    raise InputError(f"cannot find the image {summary['recipe']['input']}: name it with --image")


def _image(source: str, summary: dict[str, Any]) -> tuple[Volume, list[da.Array], Triple]:
    """The scan without its crop, its channels, and the voxel at which the labels start."""
    recipe, has_times = summary["recipe"], "times" in summary
    given: dict[str, Any] = {each.name: recipe.get(each.name) for each in fields(ReadOptions)}
    options = ReadOptions(**given | {"time": 0} if has_times else given)
    whole = open_uncropped(source, options)
    box = crop_box(whole, options.crop)
    if (list(box.shape), whole.channels) != (summary["shape"], len(_contrast_limits(summary))):
        raise InputError(f"{source} does not have the shape and channels that were labelled")
    shown = (
        in_channel(open_stored(source, options), options.channel, source) if has_times else whole
    )
    return whole, _lazy(shown, has_times, 3 if whole.shape[0] > 1 else 2), box.start


def _lazy(volume: Volume, has_times: bool, axes: int) -> list[da.Array]:
    """For each channel, ([time,] [z,] y, x)."""
    shape = volume.channels, *volume.shape[-axes:]
    if not has_times:
        return list(volume.data.reshape(shape))
    points = [at_time(volume, time, "it") for time in range(size_along(volume, "t"))]
    return list(da.stack([point.data.reshape(shape) for point in points], axis=1))


def _contrast_limits(summary: dict[str, Any]) -> list[tuple[float, float]]:
    """From the classes, so that napari need not read the scan to find them."""
    means, spreads = (np.array(summary[key], float) for key in ("means", "spreads"))
    ends = np.array([means - WINDOW_SPREADS * spreads, means + WINDOW_SPREADS * spreads])
    by_channel = ends.reshape(-1, means.shape[-1]).T
    return [(np.nanmin(own), np.nextafter(np.nanmax(own), np.inf)) for own in by_channel]
