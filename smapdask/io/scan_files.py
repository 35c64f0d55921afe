"""Opens an image with the mask and scribbles that go with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.geometry import Box
from smapdask.io.formats import is_path, open_stored, open_uncropped
from smapdask.io.kinds import format_by_suffix
from smapdask.io.lazy import LazyArray, sizes_of, working_bytes
from smapdask.io.marks import open_marks
from smapdask.io.selection import at_time, calibrated, crop_box, cropped, part_of, size_along
from smapdask.io.wrapped_sign import with_true_sign
from smapdask.volume import Volume


def open_scan(
    image: Any, mask: Any, scribbles: Any, options: ReadOptions
) -> tuple[Volume, Volume | None, Volume | None]:
    """The mask and the scribbles may have the shape of the whole image or of its crop."""
    whole = open_uncropped(image, options)
    box = crop_box(whole, options.crop)
    volume = with_true_sign(cropped(calibrated(whole, options), box))
    region = None if mask is None else _companion(mask, "mask", whole, box, options)
    marks = open_marks(scribbles, whole, box, options)
    if scribbles is not None and not marks:
        marks = _companion(scribbles, "scribbles", whole, box, options)
    if marks and marks.channels > 1:
        raise InputError("the scribbles are in colour: save them as the numbers 0, 1, 2, ...")
    if volume.data_bar:
        above = _AboveBar(volume, region)
        region = Volume(above, "czyx", sources=region.sources if region else ())
        bar = f"The bottom {volume.data_bar} rows are the microscope's data bar, and get label 0."
        volume = replace(volume, findings=(*volume.findings, bar))
    return volume, region, marks


def _companion(source: Any, name: str, whole: Volume, box: Box, options: ReadOptions) -> Volume:
    is_raw = is_path(source) and format_by_suffix(str(source)) == "raw"
    try:
        own = ReadOptions(shape=whole.shape, dtype="uint8") if is_raw else ReadOptions()
        other = open_stored(source, own)
        other = at_time(other, options.time if size_along(other, "t") > 1 else None, "it")
    except InputError as error:
        raise InputError(f"the {name}: {error}") from error
    for image, kept in ((whole, box), (cropped(whole, box), Box.whole(box.shape))):
        if name == "mask" and other.shape == (1, *image.shape[1:]) != image.shape:
            plane = _turned_like(other, image) or other
            values = plane.read(plane.whole)
            every = np.broadcast_to(values, (len(values), *image.shape))
            return cropped(Volume(every, "czyx", sources=other.sources), kept)
        turned = _turned_like(other, image)
        if turned and turned.shape == image.shape:
            return cropped(turned, kept)
        if other.shape == image.shape:
            if not (_is_placed(other) and _is_placed(image)):
                return cropped(other, kept)
            raise InputError(
                f"by their affines, the {name} and the image do not lie on the same voxels: "
                f"resample the {name} onto the image"
            )
    whose = "mask's" if name == "mask" else "scribbles'"
    crop = f" or its crop's {box.shape}" if box != whole.whole else ""
    raise InputError(f"the {whose} shape {other.shape} is not the image's {whole.shape}{crop}")


def _is_placed(volume: Volume) -> bool:
    """An affine that only scales is what scripts and converters write when they have none."""
    if volume.affine is None or not any(each.space for each in volume.affines):
        return False
    return not np.allclose(volume.affine, np.diag(np.diag(volume.affine)))


def _turned_like(other: Volume, image: Volume) -> Volume | None:
    """In the image's order and direction of axes, if their affines put both on the same voxels."""
    if other.affine is None or image.affine is None:
        return None
    # From the image's (z, y, x) to the other's.
    onto = (np.linalg.pinv(other.affine) @ image.affine)[[2, 1, 0]][:, [2, 1, 0, 3]]
    turn = np.rint(onto[:, :3])
    mirrored = turn.sum(axis=1) < 0
    if not (
        np.array_equal(turn @ turn.T, np.eye(3))
        and np.abs(onto[:, :3] - turn).max() * max(image.shape) < 0.5
        and np.abs(onto[:, 3] - mirrored * (np.array(other.shape) - 1)).max() < 0.5
    ):
        return None
    spans = zip("zyx", other.shape, mirrored, strict=True)
    other = part_of(other, {axis: range(size)[::-1] for axis, size, flip in spans if flip})
    names = "".join("zyx"[index] for index in np.abs(turn).argmax(axis=1))
    return replace(other, axes=other.axes.translate(str.maketrans("zyx", names)))


class _AboveBar(LazyArray):
    """The user's mask, or all voxels, without the rows of the image's data bar."""

    def __init__(self, image: Volume, mask: Volume | None) -> None:
        self.rows, self.mask = image.shape[1] - image.data_bar, mask
        self.shape = (mask.channels if mask else 1, *image.shape)
        self.dtype = mask.dtype if mask else np.dtype(np.uint8)
        self.chunks = (1, *(mask.read_unit if mask else (1, 1, 1)))
        self.read_once = mask is not None
        self.in_order = mask is not None and getattr(mask.array, "in_order", False)

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        channels, z, y, x = box
        values = np.ones(sizes_of(box), self.dtype)
        if self.mask:
            values[:] = self.mask.read(Box.at((z.start, y.start, x.start), values.shape[1:]))[
                channels
            ]
        values[:, :, max(self.rows - y.start, 0) :] = 0
        return values

    def working_bytes(self, wanted: int) -> int:
        return wanted + working_bytes(self.mask.array, wanted) if self.mask else 0
