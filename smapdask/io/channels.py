"""One image from a file, or a series of slices, for each channel."""

import itertools
from dataclasses import replace

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Box, triple
from smapdask.io.lazy import LazyArray, sizes_of, working_bytes
from smapdask.io.selection import part_of, size_along
from smapdask.volume import Volume

MOST_CHANNELS = 64


class Channels(LazyArray):
    """(t, c, z, y, x) of volumes of one shape, whose channels follow each other."""

    read_once = True

    def __init__(self, parts: list[Volume]) -> None:
        self.parts = parts
        self.starts = [0, *itertools.accumulate(part.channels for part in parts)]
        self.shape = size_along(parts[0], "t"), self.starts[-1], *parts[0].shape
        self.dtype = np.result_type(*(part.dtype for part in parts))
        self.chunks = 1, 1, *triple(np.max([part.read_unit for part in parts], axis=0))
        self.in_order = any(getattr(part.array, "in_order", False) for part in parts)

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        t, c, *spans = box
        values = np.empty(sizes_of(box), self.dtype)
        place = Box.at(triple(span.start for span in spans), values.shape[2:])
        for part, start, stop in zip(self.parts, self.starts, self.starts[1:], strict=False):
            first, last = max(start, c.start), min(stop, c.stop)
            for time in range(t.start, t.stop) if first < last else ():
                chosen = {"t": range(time, time + 1), "c": range(first - start, last - start)}
                target = values[time - t.start, first - c.start : last - c.start]
                target[:] = part_of(part, chosen).read(place)
        return values

    def working_bytes(self, wanted: int) -> int:
        shares = ((part, -(-wanted * part.channels // self.shape[1])) for part in self.parts)
        return max(share + working_bytes(part.array, share) for part, share in shares)


def as_channels(parts: dict[str, Volume]) -> Volume:
    """`parts` are by name, in the order of the channels. The first with a voxel size gives it."""
    volumes = list(parts.values())
    known = next((name for name, part in parts.items() if part.spacing), next(iter(parts)))
    for name, part in parts.items():
        if difference := _difference(part, parts[known]):
            raise InputError(f"{name} and {known} cannot be channels of one image: {difference}")
    return replace(
        parts[known],
        array=Channels(volumes),
        axes="tczyx" if "z" in parts[known].axes else "tc_yx",
        sources=tuple(dict.fromkeys(source for part in volumes for source in part.sources)),
        notes=tuple(dict.fromkeys(note for part in volumes for note in part.notes)),
        findings=tuple(dict.fromkeys(found for part in volumes for found in part.findings)),
    )


def check_count(channels: int, name: str) -> None:
    if channels > MOST_CHANNELS:
        raise InputError(
            f"{name} has {channels} channels, and the limit is {MOST_CHANNELS}: "
            "choose one with --channel"
        )


def _difference(part: Volume, first: Volume) -> str | None:
    if part.shape != first.shape:
        return f"their shapes are {part.shape} and {first.shape}"
    if size_along(part, "t") != size_along(first, "t"):
        return "they differ in their number of time points"
    if part.spacing and not np.allclose(part.spacing, first.level.spacing, rtol=1e-3, atol=0):
        return f"their voxel sizes are {part.spacing} and {first.spacing}"
    if part.affine is not None and first.affine is not None:
        corners = np.array(list(itertools.product(*((0, n) for n in part.shape[::-1]), [1]))).T
        if np.abs((part.affine - first.affine) @ corners).max() > min(first.level.spacing) / 2:
            return "by their affines, they do not lie on the same voxels"
    return None
