"""Writes labels as an OME-Zarr 0.5 image with a pyramid."""

import colorsys
import json
import math
from pathlib import Path
from typing import Any

from smapdask.geometry import Level, Triple
from smapdask.volume import Volume

RESULT_VERSION = 1
CHUNK_VOXELS = 128**3
SMALLEST_LEVEL_EDGE = 128
# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("0072b2", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "f0e442")


def label_levels(finest: Level) -> list[Level]:
    levels = [finest, finest.coarser()]
    while max(levels[-1].shape) > SMALLEST_LEVEL_EDGE:
        levels.append(levels[-1].coarser())
    return levels


def spatial_axes(image: Volume) -> str:
    return "zyx" if "z" in image.axes else "yx"


def create_level(path: Path, shape: Triple, axes: str, block: Triple, classes: int = 0) -> Volume:
    """Labels, or probabilities for `classes`. Chunks divide `block`, which one task writes."""
    import zarr
    from zarr.codecs import BloscCodec

    chunk = list(block)
    while math.prod(map(min, chunk, shape)) > CHUNK_VOXELS:
        even = [axis for axis in range(3) if chunk[axis] % 2 == 0]
        if not even:
            break
        chunk[max(even, key=lambda axis: min(chunk[axis], shape[axis]))] //= 2
    sizes, edges = (
        dict(zip("czyx", (classes, *shape), strict=True)),
        dict(zip("czyx", (1, *chunk), strict=True)),
    )
    axes = "c" + axes if classes else axes
    array = zarr.create_array(
        path,
        shape=tuple(sizes[axis] for axis in axes),
        chunks=tuple(min(edges[axis], sizes[axis]) for axis in axes),
        dtype="float32" if classes else "uint8",
        # Labels use only their lowest bits, so the other bit planes vanish.
        compressors=BloscCodec(
            cname="zstd", clevel=1, shuffle="shuffle" if classes else "bitshuffle"
        ),
        dimension_names=tuple(axes),
        config={"write_empty_chunks": True},  # a missing chunk is then always a lost one
    )
    return Volume(array, axes)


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


def write_probabilities_group(folder: Path, probabilities: Volume) -> None:
    _write_group(
        folder, {"ome": _multiscales("probabilities", [probabilities.level], probabilities)}
    )


def _multiscales(name: str, levels: list[Level], volume: Volume) -> dict[str, Any]:
    space = {"type": "space"} | ({"unit": volume.unit} if volume.unit else {})
    axes = [
        {"name": axis} | ({"type": "channel"} if axis == "c" else space) for axis in volume.axes
    ]
    datasets = []
    for index, level in enumerate(levels):
        scale = [(1.0, *level.spacing)["czyx".index(axis)] for axis in volume.axes]
        datasets.append(
            {"path": str(index), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        )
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
