"""PNG images, alone or one for each slice."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import imagecodecs
import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError, reading
from smapdask.io.readers.appearance import Appearance
from smapdask.io.readers.files import opened
from smapdask.io.readers.planes import AXES, PlaneStack, one_a_file
from smapdask.io.readers.streams import MOST_RATIO
from smapdask.volume import Volume

HEADER = struct.Struct(">4s12xIIBB")
END = b"IEND\xaeB`\x82"
COLOUR_TYPES = {0: "grey", 2: "RGB", 3: "palette", 4: "grey and alpha", 6: "RGB and alpha"}


class PngPlanes(PlaneStack):
    def __init__(self, folder: Path, names: Sequence[str], channel: int | None) -> None:
        super().__init__(folder, names, one_a_file(len(names)))
        middle = folder / names[len(names) // 2]
        self.layout = _checked(middle)[1]
        plane = next(self.stored(middle, [], slice(None), slice(None)))
        self.pixel_bytes = len(plane) * plane.itemsize
        appearance = Appearance(plane.dtype)
        if len(plane) >= 3:
            appearance = Appearance.of_rgb(plane.dtype, self.spread(), channel)
        self.describe(plane.shape[1:], plane.shape[1:], appearance)

    def stored(
        self, path: Path, places: list[list[int]], y: slice, x: slice
    ) -> Iterator[np.ndarray]:
        packed, layout = _checked(path)
        if layout != self.layout:
            raise InputError(f"{path} is {layout}, but the other slices are {self.layout}")
        with reading(path):
            pixels = np.atleast_3d(imagecodecs.png_decode(packed))
        yield pixels[y, x].transpose(2, 0, 1)


def _checked(path: Path) -> tuple[bytes, str]:
    """The file's bytes, and its layout in words."""
    with opened(path) as file:
        packed = file.read()
    if len(packed) < HEADER.size or not packed.startswith(b"\x89PNG"):
        raise InputError(f"{path} is not a PNG file")
    _, width, height, bits, colours = HEADER.unpack_from(packed)
    if END not in packed[-4096:] or width * height * bits // 8 > len(packed) * MOST_RATIO:
        raise InputError(f"{path} is truncated: it ends before its pixels do")
    return packed, f"{height} x {width} {bits}-bit {COLOUR_TYPES.get(colours)}"


def open_path(path: Path, options: ReadOptions) -> Volume:
    return Volume(PngPlanes(path.parent, [path.name], options.channel), "tc_yx")


def open_slices(folder: Path, names: Sequence[str], options: ReadOptions) -> Volume:
    return Volume(PngPlanes(folder, names, options.channel), AXES)
