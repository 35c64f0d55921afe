"""What follows from the objects' sums: their sizes and shapes, and how the phase is connected."""

import math
from dataclasses import dataclass, field

import numpy as np

from smapdask.geometry import Box, Level, Spacing
from smapdask.kernels.pieces import CUT, START, STOP, SUMS, SURFACE, TOUCHES, VOXELS
from smapdask.measure.interfaces import spanned_axes, voxel_measure
from smapdask.measure.pieces import surface_unit

BALL = {1: 1.0, 2: math.pi / 4, 3: math.pi / 6}  # by dimensions: the volume at a diameter of 1
SIZE_CLASSES = 45  # each holds twice as many voxels as the one before


def equivalent_diameter(voxels: np.ndarray, level: Level) -> np.ndarray:
    dimensions = len(spanned_axes(level))
    return (voxels * voxel_measure(level) / BALL[dimensions]) ** (1 / dimensions)


def touches_face(rows: np.ndarray, level: Level) -> np.ndarray:
    touches = (rows[:, START:STOP] == 0) | (rows[:, STOP:TOUCHES] == level.shape)
    return touches[:, spanned_axes(level)].any(axis=1)


@dataclass(frozen=True)
class Describer:
    """Turns the kernel's sums into the columns of the table."""

    level: Level
    origin: Spacing
    area: float

    @classmethod
    def of(cls, level: Level, origin: Spacing) -> Describer:
        return cls(level, origin, surface_unit(level))

    def columns(self, rows: np.ndarray, first_number: int) -> dict[str, np.ndarray]:
        level, voxels, surface = self.level, rows[:, VOXELS], rows[:, SURFACE] * self.area
        volume, diameter = voxels * voxel_measure(level), equivalent_diameter(voxels, level)
        centroid = rows[:, SUMS:SURFACE] / voxels[:, None] * level.spacing + self.origin
        ball_surface = 2 * len(spanned_axes(level)) * volume / diameter
        return {
            "object": first_number + np.arange(len(rows)),
            "voxels": voxels,
            "volume": volume,
            "equivalent_diameter": diameter,
            **{f"centroid_{name}": centroid[:, axis] for axis, name in enumerate("zyx")},
            **{f"start_{name}": rows[:, START + axis] for axis, name in enumerate("zyx")},
            **{f"stop_{name}": rows[:, STOP + axis] for axis, name in enumerate("zyx")},
            "surface": surface,
            "cut_surface": rows[:, CUT] * self.area,
            # No shape has less surface than a ball, but the estimate for a few voxels may.
            "sphericity": np.minimum(ball_surface / surface, 1),
            "touches_face": touches_face(rows, level).astype(np.int64),
            "touches_outside": rows[:, TOUCHES],
        }


@dataclass
class Totals:
    """Sums over all objects.

    Attributes:
        largest: The voxels of the largest object, and `largest_number` its number.
        interface: With the other phases, in `surface_unit`.
        spanning: For each axis, the voxels in objects that reach both ends of the specimen.
        longest: For each axis, the most voxels that one object's box spans.
        size_counts, size_voxels: Of the objects with 2**n voxels or more, but not twice that.
    """

    objects: int = 0
    closed_objects: int = 0
    closed_voxels: int = 0
    largest: int = 0
    largest_number: int = 0
    interface: int = 0
    spanning: np.ndarray = field(default_factory=lambda: np.zeros(3, np.int64))
    longest: np.ndarray = field(default_factory=lambda: np.zeros(3, np.int64))
    size_counts: np.ndarray = field(default_factory=lambda: np.zeros(SIZE_CLASSES, np.int64))
    size_voxels: np.ndarray = field(default_factory=lambda: np.zeros(SIZE_CLASSES, np.int64))

    def add(self, rows: np.ndarray, level: Level, specimen: Box) -> None:
        voxels, lengths = rows[:, VOXELS], rows[:, STOP:TOUCHES] - rows[:, START:STOP]
        if voxels.max() > self.largest:
            self.largest = int(voxels.max())
            self.largest_number = self.objects + int(voxels.argmax()) + 1
        self.objects += len(rows)
        is_closed = ~touches_face(rows, level) & (rows[:, TOUCHES] == 0)
        self.closed_objects += int(is_closed.sum())
        self.closed_voxels += int(voxels[is_closed].sum())
        self.interface += int((rows[:, SURFACE] - rows[:, CUT]).sum())
        self.spanning += voxels @ ((lengths == specimen.shape) & (lengths > 1))
        self.longest = np.maximum(self.longest, lengths.max(axis=0))
        classes = np.frexp(voxels)[1] - 1
        np.add.at(self.size_counts, classes, 1)
        np.add.at(self.size_voxels, classes, voxels)
