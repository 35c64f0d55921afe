"""Which voxels are the phase and which lie outside the specimen, and how many there are of each."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Box, Triple, triple
from smapdask.runtime.blocks import Patch, Read
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

SHORT_EDGE = 64  # that of the smallest blocks


@dataclass(frozen=True)
class Phase:
    """The voxels with any of `labels`. Those labelled `outside` are no part of the specimen."""

    labels: tuple[int, ...]
    outside: int | None = None

    def holds(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(reduce(np.logical_or, (values == each for each in self.labels)))

    def excludes(self, values: np.ndarray) -> np.ndarray:
        if self.outside is None:
            return np.zeros(values.shape, bool)
        return np.ascontiguousarray(values == self.outside)


@dataclass(frozen=True)
class Census:
    """The voxels of the phase and of the specimen, the specimen's box, and the range of labels."""

    voxels: int
    valid: int
    box: Box
    lowest: int
    highest: int

    def __add__(self, other: Census) -> Census:
        return Census(
            self.voxels + other.voxels,
            self.valid + other.valid,
            Box(
                triple(map(min, self.box.start, other.box.start)),
                triple(map(max, self.box.stop, other.box.stop)),
            ),
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
        )


def padded_size(shape: Triple, padding: Triple) -> float:
    """Of a block's array, for each of the block's voxels. It is large for a thin image."""
    return float(np.prod(1 + padding / np.minimum(shape, SHORT_EDGE)))


def take_census(runner: Runner, labels: Volume, phase: Phase) -> Census:
    grid = runner.grid(labels.shape, voxel_bytes=2 * labels.voxel_bytes + 3)
    function = partial(_count, phase, Box(labels.shape, (0, 0, 0)))
    return runner.map_blocks("Counting voxels", function, grid, [Read(labels)])


def _count(phase: Phase, nowhere: Box, core: Box, patch: Patch) -> tuple[list[np.ndarray], Census]:
    values = patch.values[0]
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == np.rint(values))).all():
        raise InputError("labels are whole numbers, and this image has others: segment it first")
    excluded = phase.excludes(values)
    valid = values.size - np.count_nonzero(excluded)
    box = core if valid else nowhere
    if 0 < valid < values.size:
        across = np.logical_and.reduce(excluded)
        empty = excluded.all(axis=(1, 2)), across.all(axis=1), across.all(axis=0)
        ends = np.array([np.flatnonzero(~along)[[0, -1]] for along in empty]).T + core.start
        box = Box(triple(ends[0]), triple(ends[1] + 1))
    voxels = np.count_nonzero(phase.holds(values))
    return [], Census(int(voxels), int(valid), box, int(values.min()), int(values.max()))
