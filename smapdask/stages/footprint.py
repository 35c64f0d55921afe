"""The memory and scratch space that the stages need, before anything is known of the values."""

import math
from typing import NamedTuple

from smapdask.options import Options
from smapdask.stages.scan import Scan

HALO = 20
COPY_BYTES = 256 << 20
USUAL_CLASSES = 6  # when they are still to be counted; more only make the blocks smaller


class Footprint(NamedTuple):
    """Attributes:
    task: Bytes that the heaviest task holds, for each voxel of its block and halo.
    waiting: Bytes of that task's input, for each voxel.
    read: The least that a task needs to decode its source.
    calibration: Bytes, whatever the size of the volume.
    """

    task: float
    waiting: float
    read: int
    calibration: int


def of(scan: Scan, options: Options) -> Footprint:
    return Footprint(8, scan.image.voxel_bytes, 0, 300_000_000)


def scratch_bytes(scan: Scan, options: Options, on_cluster: bool) -> int:
    return math.prod(scan.image.shape)
