"""Writes labels as an OME-Zarr 0.5 image with a pyramid."""

import colorsys
import json
from pathlib import Path
from typing import Any

from smapdask.geometry import Level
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


def _multiscales(name: str, levels: list[Level], volume: Volume) -> dict[str, Any]:
    space = {"type": "space"} | ({"unit": volume.unit} if volume.unit else {})
    axes = [
        {"name": axis} | ({"type": "channel"} if axis == "c" else space) for axis in volume.axes
    ]
    order = ["czyx".index(axis) for axis in volume.axes]
    # Each level keeps the first voxel of the one before, so all start at the same point.
    shift = {"type": "translation", "translation": [(0.0, *volume.origin)[i] for i in order]}
    datasets = []
    for index, level in enumerate(levels):
        scale = {"type": "scale", "scale": [(1.0, *level.spacing)[i] for i in order]}
        transformations = [scale, shift] if any(volume.origin) else [scale]
        datasets.append({"path": str(index), "coordinateTransformations": transformations})
    multiscale = {"name": name, "axes": axes, "datasets": datasets, "type": "nearest"}
    return {"version": "0.5", "multiscales": [multiscale]}


def _write_group(folder: Path, attributes: dict[str, Any]) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    (folder / "zarr.json").write_text(json.dumps(group, indent=1) + "\n")


def is_result(folder: Path) -> bool:
    try:
        return "smapdask" in json.loads((folder / "zarr.json").read_bytes())["attributes"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
