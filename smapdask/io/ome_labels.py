"""Writes labels as an OME-Zarr 0.5 or 0.4 image with a pyramid."""

import colorsys
import json
from pathlib import Path
from typing import Any

from smapdask.geometry import Level
from smapdask.io.layout import GROUP
from smapdask.volume import Volume

RESULT_VERSION = 1
# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("0072b2", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "f0e442")


def class_colour(label: int) -> list[int]:
    if label <= len(COLOURS):
        return list(bytes.fromhex(COLOURS[label - 1]))
    return [round(255 * value) for value in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.6, 0.85)]


def write_labels_group(
    folder: Path, levels: list[Level], labels: Volume, names: tuple[str, ...]
) -> None:
    """The root metadata. It is written last: without it the folder is no image."""
    colours = [
        {"label-value": label, "rgba": [*class_colour(label), 255]}
        for label in range(1, len(names) + 1)
    ]
    properties = [{"label-value": label, "name": name} for label, name in enumerate(names, start=1)]
    ome = _multiscales("phases", levels, labels) | {
        "image-label": {"colors": colours, "properties": properties}
    }
    _write_group(folder, {"ome": ome, "smapdask": {"version": RESULT_VERSION}})


def write_probabilities_group(
    folder: Path, probabilities: Volume, names: tuple[str, ...] = ()
) -> None:
    channels = [
        {
            "label": names[index] if names else f"class {index + 1}",
            "color": bytes(class_colour(index + 1)).hex().upper(),
            "window": {"min": 0, "max": 1, "start": 0, "end": 1},
            "active": True,
        }
        for index in range(probabilities.channels)
    ]
    ome = _multiscales("probabilities", [probabilities.level], probabilities)
    _write_group(folder, {"ome": ome | {"omero": {"channels": channels}}})


def write_map_group(
    folder: Path, name: str, levels: list[Level], volume: Volume, are_labels: bool
) -> None:
    """For a pyramid of values that were measured of `volume`'s voxels."""
    kind: dict[str, Any] = {"image-label": {}} if are_labels else {}
    _write_group(folder, {"ome": _multiscales(name, levels, volume) | kind})


def _multiscales(name: str, levels: list[Level], volume: Volume) -> dict[str, Any]:
    space = {"type": "space"} | ({"unit": volume.unit} if volume.unit else {})
    others = {"t": {"type": "time"}, "c": {"type": "channel"}}
    axes = [{"name": axis} | others.get(axis, space) for axis in volume.axes]
    order = ["tczyx".index(axis) for axis in volume.axes]
    # Each level keeps the first voxel of the one before, so all start at the same point.
    shift = {"type": "translation", "translation": [(0.0, 0.0, *volume.origin)[i] for i in order]}
    datasets = []
    for index, level in enumerate(levels):
        scale = {"type": "scale", "scale": [(1.0, 1.0, *level.spacing)[i] for i in order]}
        transformations = [scale, shift] if any(volume.origin) else [scale]
        datasets.append({"path": str(index), "coordinateTransformations": transformations})
    multiscale = {"name": name, "axes": axes, "datasets": datasets, "type": "nearest"}
    return {"version": "0.5", "multiscales": [multiscale]}


def _write_group(folder: Path, attributes: dict[str, Any]) -> None:
    """In the version that goes with its arrays: 0.4 for Zarr 2."""
    files = {GROUP: {"zarr_format": 3, "node_type": "group", "attributes": attributes}}
    if (folder / "0/.zarray").exists():
        files = {".zgroup": {"zarr_format": 2}, ".zattrs": _in_version_4(attributes)}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1) + "\n")


def _in_version_4(attributes: dict[str, Any]) -> dict[str, Any]:
    """There the parts are not nested under "ome", and each states the version."""
    parts, stated = dict(attributes["ome"]), {"version": "0.4"}
    del parts["version"]
    multiscales = [each | stated for each in parts.pop("multiscales")]
    own = {key: value for key, value in attributes.items() if key != "ome"}
    return {"multiscales": multiscales} | {key: part | stated for key, part in parts.items()} | own
