"""Planes in the pages of TIFF files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.io.places import is_remote
from smapdask.io.readers.files import opened
from smapdask.io.readers.planes import PlaneStack
from smapdask.io.readers.tiff_pages import (
    PlainPixels,
    appearance_of,
    check_stored,
    is_plain,
    layout_of,
    open_tiff,
    page_at,
    piece_of,
    stored_pixels,
)


class TiffPlanes(PlaneStack):
    """Pages that are found without walking their chain.

    A plane's place is the offset of its page's directory, or 0 for the file's first, and how many
    planes lie between that page's pixels and its own.

    Args:
        key: A page that all must be like.
        are_slices: Whether each file must hold one plane only.
    """

    def __init__(
        self,
        folder: Path,
        names: Sequence[str],
        table: np.ndarray,
        key: Any,
        channel: int | None,
        are_slices: bool = False,
    ) -> None:
        super().__init__(folder, names, table)
        self.layout, self.are_slices = layout_of(key), are_slices
        self._plain: dict[tuple[Path, int], PlainPixels] = {}
        self.pixel_bytes = key.samplesperpixel * key.dtype.itemsize
        size = key.imagelength, key.imagewidth
        self.describe(size, piece_of(key), appearance_of(key, self.spread(), channel))
        self.read_once = is_remote(folder) or not is_plain(key)

    def stored(
        self, path: Path, places: list[list[int]], y: slice, x: slice
    ) -> Iterator[np.ndarray]:
        # Each band of rows comes back to the file, and parsing takes longer than a band's bytes.
        if all((path, offset) in self._plain for offset, _ in places):
            with opened(path) as file:
                for offset, later_planes in places:
                    yield self._plain[path, offset].read(file, y, x, later_planes)
            return
        with open_tiff(path) as tiff:
            if self.are_slices:
                check_one_plane(path, tiff)
            page, at = None, None
            for offset, later_planes in places:
                if offset != at:
                    page, at = page_at(tiff, offset), offset
                    self.check_layout(path, layout_of(page))
                    check_stored(path, page)
                    if is_plain(page):
                        self._plain[path, offset] = PlainPixels.of(page)
                yield stored_pixels(page, y, x, later_planes)


def check_one_plane(path: Path, tiff: Any) -> None:
    stacked = (tiff.imagej_metadata or {}).get("images", 1) > 1
    if stacked or any(not other.is_reduced for other in tiff.pages[1:2]):
        raise InputError(
            f"{path} is a stack, not a slice: give the path of one file, "
            "or pass --channel-axis 0 if each is a channel"
        )
