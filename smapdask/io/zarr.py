"""Zarr 2 and 3 arrays, and the finest level of OME-Zarr 0.4 and 0.5 images."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from smapdask.errors import InputError, reading
from smapdask.io.arrays import from_array
from smapdask.io.units import in_one_unit
from smapdask.volume import Volume


@dataclass(frozen=True)
class StoredArray:
    """A Zarr array whose damaged chunks are reported under its name."""

    array: Any
    filename: Path

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "chunks", "ndim", "metadata"):
            return getattr(self.array, name)
        raise AttributeError(name)

    def __getitem__(self, index: Any) -> np.ndarray:
        with reading(self.filename):
            return self.array[index]


def open_path(path: Path, channel_axis: int | None) -> Volume:
    node: Any = zarr.open(path, mode="r")
    while isinstance(node, zarr.Group):
        attributes: Any = node.attrs.get("ome", node.attrs)
        if "multiscales" in attributes:
            return _finest_level(path, node, attributes["multiscales"][0], channel_axis)
        # bioformats2raw keeps its images in numbered groups, beside one named OME.
        members = sorted(set(node.keys()) - {"OME"})
        if len(members) != 1:
            inside = ", ".join(members) or "nothing"
            raise InputError(f"{path} is a group that holds {inside}: give the path of one image")
        node = node[members[0]]
    return from_array(StoredArray(node, path), channel_axis, node.attrs.get("_ARRAY_DIMENSIONS"))


def _finest_level(path: Path, group: Any, multiscale: Any, channel_axis: int | None) -> Volume:
    dataset = multiscale["datasets"][0]
    array = StoredArray(group[dataset["path"]], path)
    axes = multiscale.get("axes", "tczyx")
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in axes]
    volume = from_array(array, channel_axis, [axis["name"] for axis in axes])
    scale = np.ones(len(axes))
    for owner in (dataset, multiscale):
        for transformation in owner.get("coordinateTransformations", ()):
            scale *= transformation.get("scale", 1)
    spatial = [volume.axes.index(axis) for axis in "zyx" if axis in volume.axes]
    steps, unit = in_one_unit(scale[spatial].tolist(), [axes[i].get("unit") for i in spatial])
    if min(steps) <= 0 or (unit is None and set(steps) == {1.0}):
        return volume
    return replace(volume, spacing=(steps[0], steps[-2], steps[-1]), unit=unit)
