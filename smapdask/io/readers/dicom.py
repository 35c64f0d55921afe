"""DICOM: a series of files with any names, or one file of many frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.appearance import Appearance, rescaled, rescaled_type
from smapdask.io.readers.dicom_codecs import decoder_of
from smapdask.io.readers.dicom_geometry import in_order, placed
from smapdask.io.readers.dicom_headers import Frame, Header, Pixels, header_of
from smapdask.io.readers.files import choose_from, opened
from smapdask.io.readers.planes import AXES, PlaneStack
from smapdask.volume import Volume

DECODED_COPIES = 2  # of a frame, which pydicom makes on its way


class DicomPlanes(PlaneStack):
    """Frames that are decoded without parsing their headers again.

    A plane's place is its number in its file, and the index of its slope and intercept.
    """

    def __init__(
        self, folder: Path, pixels: dict[str, Pixels], times: list[list[Frame]], channel: int | None
    ) -> None:
        names = {name: index for index, name in enumerate(pixels)}
        rescales: dict[tuple[float, ...], int] = {}
        table = [
            [(names[f.name], f.number, rescales.setdefault(f.rescale, len(rescales))) for f in time]
            for time in times
        ]
        super().__init__(folder, list(names), np.array(table)[:, None])
        self.pixels = {folder / name: each for name, each in pixels.items()}
        self.rescales, middle = list(rescales), times[0][len(times[0]) // 2]
        self.layout, options = pixels[middle.name].layout, pixels[middle.name].options
        for path, each in self.pixels.items():
            self.check_layout(path, each.layout)
        self.dtype = _value_type(list(pixels.values()), self.rescales)
        self.pixel_bytes = options["samples_per_pixel"] * self.dtype.itemsize
        appearance, size = Appearance(self.dtype), (options["rows"], options["columns"])
        if options["samples_per_pixel"] > 1:
            appearance = Appearance.of_rgb(self.dtype, self.spread(), channel)
        self.describe(size, size, appearance)

    def working_bytes(self, wanted: int) -> int:
        frame = self.shape[-2] * self.shape[-1] * self.pixel_bytes
        return super().working_bytes(wanted) + DECODED_COPIES * frame

    def stored(
        self, path: Path, places: list[list[int]], y: slice, x: slice
    ) -> Iterator[np.ndarray]:
        offset, syntax, options = pixels = self.pixels[path]
        with opened(path) as file:
            for number, rescale in places:
                file.seek(offset)
                plane = decoder_of(syntax).as_array(file, index=number, **options)[0]
                plane = np.atleast_3d(plane)[y, x].transpose(2, 0, 1)
                if options["photometric_interpretation"] == "MONOCHROME1":  # the least is white
                    plane = sum(_stored_range(pixels)) - plane
                yield rescaled(plane, self.dtype, *self.rescales[rescale])


def _stored_range(pixels: Pixels) -> tuple[int, int]:
    bits = min(pixels.options.get("bits_stored") or 64, pixels.options["bits_allocated"])
    least = -(1 << bits - 1) if pixels.options.get("pixel_representation") else 0
    return least, least + (1 << bits) - 1


def _value_type(files: list[Pixels], rescales: list[tuple[float, ...]]) -> np.dtype:
    if files[0].options["pixel_keyword"] != "PixelData":
        return np.dtype(f"f{files[0].options['bits_allocated'] // 8}")
    leasts, mosts = zip(*map(_stored_range, files), strict=True)
    return rescaled_type(min(leasts), max(mosts), rescales)


def open_path(path: Path, options: ReadOptions) -> Volume:
    return _open(path, path.parent, [path.name], options)


def open_slices(folder: Path, names: Sequence[str], options: ReadOptions) -> Volume:
    return _open(folder, folder, names, options)


def _open(where: Path, folder: Path, names: Sequence[str], options: ReadOptions) -> Volume:
    headers = [header for name in names if (header := header_of(folder, name))]
    if not headers:
        raise InputError(
            f"{where} holds DICOM without images, such as an index or a report: "
            "give the folder that the slices themselves are in"
        )
    series = _chosen(where, headers, options.dataset)
    times = in_order(where, [frame for header in series for frame in header.frames])
    pixels = {header.frames[0].name: header.pixels for header in series}
    planes = DicomPlanes(folder, pixels, times, options.channel)
    planes.check_slice(0)
    volume = Volume(planes, AXES if len(times[0]) > 1 else "tc_yx")
    volume = replace(volume, sources=tuple(planes.pixels))
    return placed(volume, where, times[0], options)


def _chosen(where: Path, headers: list[Header], dataset: str | None) -> list[Header]:
    """Series go by their numbers, as their descriptions may name a person."""
    by_uid = defaultdict(list)
    for header in [each for each in headers if not each.is_localizer] or headers:
        by_uid[header.series].append(header)
    every = [
        by_uid[key] for key in sorted(by_uid, key=lambda k: (by_uid[k][0].series_number or 0, k))
    ]
    numbers = [files[0].series_number for files in every]
    are_distinct = None not in numbers and len(set(numbers)) == len(numbers)
    series = dict(zip(map(str, numbers if are_distinct else range(len(every))), every, strict=True))
    if dataset in series or (dataset is None and len(series) == 1):
        return series[dataset or min(series)]
    listed = [
        "{} (a series of {} x {rows} x {columns})".format(
            number, sum(len(each.frames) for each in files), **files[0].pixels.options
        )
        for number, files in series.items()
    ]
    raise choose_from(where, listed, dataset)
