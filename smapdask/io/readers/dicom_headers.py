"""What a DICOM file says of its frames. Nothing about a patient or an operator is kept."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import uid
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.filereader import read_partial
from pydicom.pixels import as_pixel_options
from pydicom.tag import Tag

from smapdask.errors import InputError
from smapdask.io.readers.dicom_codecs import CODECS
from smapdask.io.readers.files import MOST_CODEC_RATIO, opened
from smapdask.io.units import LONGEST

PIXEL_TAGS = {
    0x7FE00008: "FloatPixelData",
    0x7FE00009: "DoubleFloatPixelData",
    0x7FE00010: "PixelData",
}
SYNTAXES = {*uid.UncompressedTransferSyntaxes, uid.RLELossless, *CODECS} - {
    uid.DeflatedExplicitVRLittleEndian
}
# By (implicit, little-endian), for old files that do not name theirs.
UNNAMED_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
ITEM_HEADER_BYTES = 8
MOST_PADDING = 1 / 8  # of a frame. Some programs pad; more means a wrong size, to be read askew
NEEDED = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "PhotometricInterpretation")
# How many numbers each element has.
COUNTS = {
    Tag("ImagePositionPatient"): 3,
    Tag("ImageOrientationPatient"): 6,
    Tag("PixelSpacing"): 2,
    Tag("SliceThickness"): 1,
    Tag("SpacingBetweenSlices"): 1,
    Tag("RescaleSlope"): 1,
    Tag("RescaleIntercept"): 1,
}
# Enhanced files keep them in these functional groups, for each frame or for all.
GROUPS = {
    Tag(f"{name}Sequence")
    for name in ("PlanePosition", "PlaneOrientation", "PixelMeasures", "PixelValueTransformation")
}

Numbers = tuple[float, ...]


class Pixels(NamedTuple):
    """Where a file's pixel data starts, and pydicom's options for decoding it."""

    offset: int
    syntax: str
    options: dict[str, Any]

    @property
    def layout(self) -> str:
        sign = "signed" if self.options.get("pixel_representation") else "unsigned"
        words = "{rows} x {columns} {bits_allocated}-bit {0} {photometric_interpretation}"
        return words.format(sign, **self.options)


class Frame(NamedTuple):
    """One plane. Lengths are in millimetres, and what the file does not say is empty."""

    name: str
    number: int  # in its file, from 0
    instance: int | None
    position: Numbers
    orientation: Numbers
    pixel_spacing: Numbers
    thickness: Numbers
    rescale: Numbers


class Header(NamedTuple):
    """One file of images."""

    series: str
    series_number: int | None
    is_localizer: bool
    pixels: Pixels
    frames: list[Frame]


class _Bounded:
    """A file that reads no more than it has. Python would allocate a damaged length first."""

    def __init__(self, file: Any, size: int) -> None:
        self._read, self.seek, self.tell, self.size = file.read, file.seek, file.tell, size

    def read(self, count: int = -1) -> bytes:
        return bytes(self._read(min(count, self.size)))


def header_of(folder: Path, name: str) -> Header | None:
    """None for what is no image, such as a DICOMDIR or a dose report."""
    path = folder / name
    found: dict[str, Any] = {}

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if tag in PIXEL_TAGS:
            found.update(pixel_keyword=PIXEL_TAGS[tag], pixel_vr=vr, start=file.tell(), size=length)
        return tag in PIXEL_TAGS

    # pydicom warns of every value that strays from the standard, and quotes it.
    with opened(path) as whole, warnings.catch_warnings(action="ignore"):
        file: Any = _Bounded(whole, path.stat().st_size)
        dataset = read_partial(file, at_pixels, force=True)
        if not found:
            kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
            if kind and _is_no_image(uid.UID(kind)):
                return None
            raise InputError(f"{path} is truncated, or is not DICOM: it holds no pixels")
        pixels = _pixels(path, file, dataset, **found)
        count = pixels.options["number_of_frames"]
        return Header(
            str(dataset.get("SeriesInstanceUID", "")),
            _whole(dataset, "SeriesNumber"),
            "LOCALIZER" in (dataset.get("ImageType") or ()),
            pixels,
            list(_frames(name, dataset, count)),
        )


def _is_no_image(kind: uid.UID) -> bool:
    return kind.is_valid and (
        kind.is_private or ("Storage" in kind.name and "Image" not in kind.name)
    )


def _pixels(path: Path, file: Any, dataset: Any, start: int, size: int, **given: Any) -> Pixels:
    syntax = (
        dataset.file_meta.get("TransferSyntaxUID") or UNNAMED_SYNTAXES[dataset.original_encoding]
    )
    if syntax not in SYNTAXES:
        raise InputError(f"{path} is in {syntax.name!r}: decompress it, as `gdcmconv --raw` does")
    if absent := [key for key in NEEDED if not dataset.get(key)]:
        raise InputError(f"{path} lacks the DICOM element {absent[0]}")
    options = as_pixel_options(dataset, view_only=True, **given)
    if options["photometric_interpretation"] == "PALETTE COLOR":
        raise InputError(f"{path} is DICOM with a palette of colours: export it as grey or RGB")
    count = options["number_of_frames"] = int(options["number_of_frames"])
    samples = options["rows"] * options["columns"] * options["samples_per_pixel"]
    if options["photometric_interpretation"] == "YBR_FULL_422":
        samples = samples * 2 // 3
    needed, held = count * samples * options["bits_allocated"] // 8, min(size, file.size - start)
    if syntax.is_encapsulated:
        held = _index_fragments(file, start, options) * MOST_CODEC_RATIO
    elif held - needed > 1 + MOST_PADDING * needed / max(count, 1):
        raise InputError(f"{path} holds more pixels than its header says")
    if not 0 < count <= needed <= held:
        raise InputError(f"{path} is truncated: it ends before its pixels do")
    return Pixels(start, str(syntax), options)


def _index_fragments(file: Any, start: int, options: dict[str, Any]) -> int:
    """Their bytes, or 0 if they are cut. Without an index, each frame is sought from the first."""
    file.seek(start)
    parse_basic_offsets(file)
    count, starts = parse_fragments(file)
    if count < max(options["number_of_frames"], 1):
        return 0
    file.seek(starts[-1] + ITEM_HEADER_BYTES // 2)
    end = starts[-1] + ITEM_HEADER_BYTES + int.from_bytes(file.read(4), "little")
    if count == options["number_of_frames"]:
        lengths = np.diff([*starts, end]) - ITEM_HEADER_BYTES
        options["extended_offsets"] = [each - starts[0] for each in starts], lengths.tolist()
    return end - starts[0] if end <= file.size else 0


def _frames(name: str, dataset: Any, count: int) -> Iterator[Frame]:
    instance = _whole(dataset, "InstanceNumber")
    shared = _numbers([dataset]) | _in_groups(dataset.get("SharedFunctionalGroupsSequence") or ())
    own = list(dataset.get("PerFrameFunctionalGroupsSequence") or ())
    for number in range(count):
        facts = defaultdict(tuple, shared | _in_groups(own[number : number + 1]))
        (slope,), (intercept,) = facts["RescaleSlope"] or (1,), facts["RescaleIntercept"] or (0,)
        yield Frame(
            name,
            number,
            instance,
            facts["ImagePositionPatient"],
            facts["ImageOrientationPatient"],
            facts["PixelSpacing"],
            facts["SpacingBetweenSlices"] or facts["SliceThickness"],
            (slope or 1, intercept),
        )


def _in_groups(groups: Iterable[Any]) -> dict[str, Numbers]:
    return _numbers(
        item for group in groups for tag in GROUPS & group.keys() for item in group[tag].value
    )


def _numbers(holders: Iterable[Any]) -> dict[str, Numbers]:
    found = {}
    for holder in holders:
        for tag in COUNTS.keys() & holder.keys():
            if (element := holder[tag]).is_empty:
                continue
            values = tuple(map(float, element.value if element.VM > 1 else [element.value]))
            if len(values) != COUNTS[tag] or not all(abs(each) < LONGEST for each in values):
                raise ValueError(f"its {element.keyword} is damaged")
            found[element.keyword] = values
    return found


def _whole(dataset: Any, key: str) -> int | None:
    return None if (value := dataset.get(key)) in (None, "") else int(value)
