"""The part of an image that the options choose, and where it lies."""

from dataclasses import replace
from typing import Any

import numpy as np

from smapdask.config.read_options import TIME_AS_SLICES, ReadOptions
from smapdask.errors import InputError
from smapdask.geometry import Box, triple
from smapdask.io.lazy import Part
from smapdask.io.units import SYMBOLS, spacing_of, unit_name
from smapdask.volume import Affine, Volume

ALIGNED_SPACE = 2  # NIfTI's code for coordinates that are those of another file


def size_along(volume: Volume, axis: str) -> int:
    return int(volume.array.shape[volume.axes.index(axis)]) if axis in volume.axes else 1


def part_of(volume: Volume, spans: dict[str, range]) -> Volume:
    """Nothing is read."""
    array = volume.array
    every = list(map(range, array.shape))
    kept = [spans.get(axis, span) for axis, span in zip(volume.axes, every, strict=True)]
    if kept == every:
        return volume
    if isinstance(array, np.ndarray) or volume.is_dask:
        index = (
            slice(span.start, span.stop if span.stop >= 0 else None, span.step) for span in kept
        )
        return replace(volume, array=array[tuple(index)])
    return replace(volume, array=Part(array, kept))


def at_time(volume: Volume, time: int | str | None, name: str) -> Volume:
    times, is_flat = size_along(volume, "t"), volume.shape[0] == 1
    if time == TIME_AS_SLICES and times > 1:
        if not is_flat:
            raise InputError(f"{name} has slices as well as time points: choose one with --time N")
        return replace(volume, axes=volume.axes.replace("z", "_").replace("t", "z"))
    if time is None and times > 1:
        otherwise = f", or pass --time {TIME_AS_SLICES} if they are slices" if is_flat else ""
        raise InputError(
            f"{name} has {times} time points, 0 to {times - 1}: choose one with --time N, "
            f"or all with --time all{otherwise}"
        )
    return _one(volume, "t", time, "time point", name) if isinstance(time, int) else volume


def in_channel(volume: Volume, channel: int | None, name: str) -> Volume:
    return volume if channel is None else _one(volume, "c", channel, "channel", name)


def _one(volume: Volume, axis: str, index: int, what: str, name: str) -> Volume:
    if index >= (size := size_along(volume, axis)):
        raise InputError(f"{name} has no {what} {index}: it has {size}, counted from 0")
    return part_of(volume, {axis: range(index, index + 1)})


def crop_box(volume: Volume, crop: Any) -> Box:
    """One range is along z, and two are y and x of a 2D image. They count as Python's slices do."""
    spans, whole = [slice(*ends) for ends in crop or ()], slice(None)
    if len(spans) == 2 and volume.shape[0] > 1:
        raise InputError("a crop of a 3D image needs ranges for z, y and x, or for z alone")
    spans = [whole, *spans] if len(spans) == 2 else [*spans, whole, whole, whole][:3]
    kept = [range(size)[span] for size, span in zip(volume.shape, spans, strict=True)]
    for axis, span, size in zip("zyx", kept, volume.shape, strict=True):
        if not span:
            raise InputError(f"the crop is empty along {axis}, where the image spans 0:{size}")
    return Box(triple(span.start for span in kept), triple(span.stop for span in kept))


def cropped(volume: Volume, box: Box) -> Volume:
    if box == volume.whole:
        return volume
    shift = np.eye(4)
    shift[:3, 3] = box.start[::-1]
    affines = [Affine(matrix @ shift, space) for matrix, space in volume.affines]
    if affines and not any(each.space for each in affines):
        affines[0] = Affine(affines[0].matrix, ALIGNED_SPACE)  # or viewers would drop the shift
    return replace(
        part_of(volume, dict(zip("zyx", map(range, *box), strict=True))),
        origin=spacing_of(volume.origin + np.multiply(box.start, volume.level.spacing)),
        affines=tuple(affines),
        offset=triple(np.add(volume.offset, box.start)),
        data_bar=min(max(volume.data_bar - (volume.shape[1] - box.stop[1]), 0), box.shape[1]),
    )


def calibrated(volume: Volume, options: ReadOptions) -> Volume:
    """With the user's voxel size and unit in place of the file's."""
    if steps := options.spacing:
        if len(steps) == 1 or (len(steps) == 2 and volume.shape[0] == 1):
            steps = steps[-1], steps[0], steps[-1]
        if len(steps) != 3:
            raise InputError(
                f"spacing needs one number, or three in z, y, x order, not {len(steps)}"
            )
        stretch = np.divide(steps, volume.level.spacing)
        scale = np.diag([*stretch[::-1], 1])
        volume = replace(
            volume,
            spacing=spacing_of(steps),
            origin=volume.origin if volume.affines else spacing_of(volume.origin * stretch),
            affines=tuple(Affine(matrix @ scale, space) for matrix, space in volume.affines),
        )
    if options.unit is None:
        return volume
    if not (unit := unit_name(options.unit)):
        raise InputError(f"unknown unit {options.unit!r}: use one of {', '.join(SYMBOLS)}")
    if volume.spacing is None:
        raise InputError("a unit needs a voxel size, and the image has none: give the spacing")
    return replace(volume, unit=unit)
