"""PNG, BMP and JPEG images, alone or one for each slice."""

import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError, reading
from smapdask.io.readers.appearance import Appearance
from smapdask.io.readers.files import opened
from smapdask.io.readers.planes import AXES, PlaneStack, one_a_file
from smapdask.io.readers.streams import MOST_RATIO
from smapdask.volume import Volume

PNG_HEADER = struct.Struct(">16xIIBB")
PNG_END = b"IEND\xaeB`\x82"
PNG_COLOURS = {0: "grey", 2: "RGB", 3: "palette", 4: "grey and alpha", 6: "RGB and alpha"}
BMP_HEADER = struct.Struct("<10xIIii2xHI")
BMP_RUN_LENGTHS = (1, 2)
JPEG_SEGMENT = struct.Struct(">BBH")
JPEG_FRAME = struct.Struct(">4xBHHB")
JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
JPEG_END = b"\xff\xd9"


class Header(NamedTuple):
    """What a picture says of itself. A decoder would allocate whatever it claims."""

    height: int
    width: int
    bits: int
    colours: str
    is_whole: bool


class PicturePlanes(PlaneStack):
    """A plane in each file, which is decoded whole."""

    def __init__(self, folder: Path, names: Sequence[str], channel: int | None) -> None:
        super().__init__(folder, names, one_a_file(len(names)))
        plane, self.layout = _decoded(folder / names[len(names) // 2])
        self.pixel_bytes = len(plane) * plane.itemsize
        appearance = Appearance(plane.dtype)
        if len(plane) >= 3:
            appearance = Appearance.of_rgb(plane.dtype, self.spread(), channel)
        self.describe(plane.shape[1:], plane.shape[1:], appearance)

    def stored(
        self, path: Path, places: list[list[int]], y: slice, x: slice
    ) -> Iterator[np.ndarray]:
        plane, layout = _decoded(path)
        self.check_layout(path, layout)
        yield plane[:, y, x]


def _decoded(path: Path) -> tuple[np.ndarray, str]:
    """(samples, y, x), and their layout in words."""
    with opened(path) as file:
        packed = file.read()
    codec = next((name for name, (mark, _) in CODECS.items() if packed.startswith(mark)), None)
    if not codec:
        raise InputError(f"{path} is not a PNG, BMP or JPEG file")
    with reading(path):
        height, width, bits, colours, is_whole = CODECS[codec][1](packed)
        if not (is_whole and 0 < height * width * bits <= 8 * len(packed) * MOST_RATIO):
            raise InputError(f"{path} is truncated: it ends before its pixels do")
        pixels = np.atleast_3d(getattr(imagecodecs, f"{codec}_decode")(packed))
    if codec == "bmp":  # only its palette tells
        colours = "grey" if pixels.shape[2] == 1 else "colour"
    return pixels.transpose(2, 0, 1), f"{height} x {width} {bits}-bit {colours}"


def _png_header(packed: bytes) -> Header:
    width, height, bits, colours = PNG_HEADER.unpack_from(packed)
    return Header(height, width, bits, PNG_COLOURS.get(colours, ""), PNG_END in packed[-4096:])


def _bmp_header(packed: bytes) -> Header:
    start, header_bytes, width, height, bits, compression = BMP_HEADER.unpack_from(packed)
    if compression in BMP_RUN_LENGTHS:
        raise ValueError("it is run-length encoded: save it as a plain BMP or a PNG")
    row_bytes = -(-width * bits // 32) * 4
    is_whole = header_bytes < start <= len(packed) - abs(height) * row_bytes
    return Header(abs(height), width, bits, "", is_whole)


def _jpeg_header(packed: bytes) -> Header:
    """Its decoder would fill the rest of a cut file with grey."""
    at = 2
    while True:
        prefix, marker, length = JPEG_SEGMENT.unpack_from(packed, at)
        if prefix != 0xFF:
            raise ValueError("its JPEG header is damaged")
        if marker in JPEG_FRAME_MARKERS:
            bits, height, width, samples = JPEG_FRAME.unpack_from(packed, at)
            colours = "grey" if samples == 1 else "colour"
            return Header(height, width, bits, colours, packed.rfind(JPEG_END) > at)
        at += 1 if marker == 0xFF else 2 + length


# By their names in imagecodecs: how a file starts, and the reader of its header.
CODECS: dict[str, tuple[bytes, Callable[[bytes], Header]]] = {
    "png": (b"\x89PNG", _png_header),
    "bmp": (b"BM", _bmp_header),
    "jpeg8": (b"\xff\xd8", _jpeg_header),
}


def open_path(path: Path, options: ReadOptions) -> Volume:
    return Volume(PicturePlanes(path.parent, [path.name], options.channel), "tc_yx")


def open_slices(folder: Path, names: Sequence[str], options: ReadOptions) -> Volume:
    return Volume(PicturePlanes(folder, names, options.channel), AXES)
