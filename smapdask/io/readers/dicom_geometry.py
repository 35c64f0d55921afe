"""The order of a DICOM series' frames, and where they lie."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.anatomy import SIGNS, in_scanner
from smapdask.io.readers.dicom_headers import Frame
from smapdask.io.readers.files import in_numeric_order
from smapdask.io.selection import crop_box
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume

ROUNDING = 1e-3  # of the cosines and pixel sizes, which are written as short text
SAME_PLACE_MM = 1e-6
# In slices. Positions are rounded, and one missing slice puts another at least 1/3 off.
MOST_STRAY = 0.15
LEAST_TILT_DEGREES = 1
UNPLACED = "All slices state one position, so they are taken in the order of their numbers."


def in_order(where: Path, frames: list[Frame]) -> list[list[Frame]]:
    """The slices of each time point. A series that visits every position again has several."""
    middle = frames[len(frames) // 2]
    for frame in frames:
        for what in ("orientation", "pixel_spacing"):
            own, usual = getattr(frame, what), getattr(middle, what)
            if own != usual and not _is_close(own, usual, is_relative=what != "orientation"):
                what = what.replace("_", " ")
                raise InputError(f"{frame.name} and {middle.name} in {where} differ in {what}")
        if bool(frame.position) != bool(middle.position):
            raise InputError(
                f"only one of {frame.name} and {middle.name} in {where} has a position"
            )
    frames = sorted(frames, key=lambda each: (each.instance or 0, in_numeric_order(each.name)))
    if (heights := _heights(frames)) is None:
        _check_numbers(where, frames)
        return [frames]
    if len({each.name for each in frames}) == 1 and (np.diff(heights) < 0).all():
        return [frames]  # as in ITK, a file's own order stands
    rising = np.argsort(heights)
    places = np.split(rising, np.flatnonzero(np.diff(heights[rising]) > SAME_PLACE_MM) + 1)
    if len(set(map(len, places))) > 1:
        crowded = places[np.argmax(list(map(len, places)))]
        first, second = (frames[index].name for index in sorted(crowded)[:2])
        raise InputError(f"{first} and {second} in {where} are at the same position")
    return [[frames[index] for index in time] for time in np.sort(places).T]


def placed(volume: Volume, where: Path, frames: list[Frame], options: ReadOptions) -> Volume:
    """As ITK places a series: square to its planes, with the step between their corners."""
    first, heights = frames[0], _heights(frames)
    thickness, start = first.thickness[0] if first.thickness else None, np.array(first.position)
    signs = np.ones(3)
    if heights is not None:
        signs[2] = np.sign(heights[-1] - heights[0])
        volume, step, start = _even_step(volume, where, frames, options)
        thickness = float(np.linalg.norm(step))
        tilt = np.degrees(np.arccos(min(abs(step @ _axes(first)[2]) / thickness, 1)))
        if tilt >= LEAST_TILT_DEGREES:
            volume = replace(volume, notes=(*volume.notes, _tilted(tilt)))
    elif first.position and first.name != frames[-1].name:
        volume = replace(volume, findings=(*volume.findings, UNPLACED))
    steps = thickness, *first.pixel_spacing
    rulers = {axis: Ruler(step, "mm") for axis, step in zip("zyx", steps, strict=False)}
    volume = measured(volume, rulers, options)
    if not (first.position and first.orientation):
        return volume
    directions = _axes(first) * (signs * volume.level.spacing[::-1])[:, None]
    return in_scanner(volume, directions, start, SIGNS["lps"])


def _is_close(own: tuple[float, ...], usual: tuple[float, ...], is_relative: bool) -> bool:
    tolerances = (ROUNDING, 0) if is_relative else (0, ROUNDING)
    return len(own) == len(usual) and np.allclose(own, usual, *tolerances)


def _axes(frame: Frame) -> np.ndarray:
    """Unit vectors along x, y and z."""
    x, y = np.reshape(frame.orientation or (1, 0, 0, 0, 1, 0), (2, 3))
    axes = np.array([x, y, np.cross(x, y)])
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)
    if not np.allclose(lengths, 1, atol=0.1):
        raise ValueError(f"the orientation of {frame.name} is not two directions at a right angle")
    return np.asarray(axes / lengths)


def _heights(frames: list[Frame]) -> np.ndarray | None:
    """Along the planes' normal; None if the positions do not tell the frames apart."""
    if not frames[0].position:
        return None
    heights = np.array([each.position for each in frames]) @ _axes(frames[0])[2]
    return heights if np.ptp(heights) > SAME_PLACE_MM else None


def _check_numbers(where: Path, frames: list[Frame]) -> None:
    if len({each.instance for each in frames}) == 1:
        return
    for before, after in itertools.pairwise(frames):
        if before.name != after.name and (after.instance or 0) - (before.instance or 0) != 1:
            raise InputError(
                f"the slices in {where} have no positions, and their instance numbers go from "
                f"{before.instance} in {before.name} to {after.instance} in {after.name}"
            )


def _even_step(
    volume: Volume, where: Path, frames: list[Frame], options: ReadOptions
) -> tuple[Volume, np.ndarray, np.ndarray]:
    """The step from slice to slice within the crop, and where it puts the series' first."""
    span, count = crop_box(volume, options.crop).slices()[0], len(frames)
    first = min(span.start, count - 2)
    frames = frames[first : max(span.stop, first + 2)]
    positions = np.array([each.position for each in frames])
    step = (positions[-1] - positions[0]) / (len(frames) - 1)
    strays = positions - positions[0] - np.outer(range(len(frames)), step)
    if np.linalg.norm(strays, axis=1).max() > MOST_STRAY * np.linalg.norm(step):
        gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
        departures = np.abs(gaps - gaps[0])
        at = int(np.argmax(departures >= min(MOST_STRAY * gaps[0], departures.max())))
        fault = (
            f"unevenly spaced: {gaps[0]:.4g} mm apart at first, but {gaps[at]:.4g} mm from "
            f"{frames[at].name} to {frames[at + 1].name}"
        )
        if not options.spacing:
            raise InputError(
                f"the slices in {where} are {fault}. If none is missing, take an even part, as "
                f"with --crop {first}:{first + at + 1}, or pass --spacing to count all alike"
            )
        volume = replace(volume, notes=(*volume.notes, f"The slices count alike, but are {fault}."))
    return volume, step, positions[0] - first * step


def _tilted(degrees: float) -> str:
    excess = 1 / np.cos(np.radians(min(degrees, 89))) - 1
    return (
        f"The slices are tilted by {degrees:.1f}° to the way that the table moved. Fractions hold, "
        f"but shapes are sheared and volumes {excess:.1%} too large: resample the scan for those."
    )
