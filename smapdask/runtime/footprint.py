"""The memory that the stages hold. `tests/test_memory.py` holds these figures to the truth.

Unless a name says otherwise they are bytes for each voxel of a block with its halo.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from smapdask.runtime.grid import thinness

if TYPE_CHECKING:
    from smapdask.scanner.scan import Scan

FLAG_BYTES = 9  # which voxels are valid or flawed, and the comparisons that tell
SHINE_BYTES = 16  # local means, and their weights
SEARCH_BYTES = 76  # regions, the weights of six blurs, and two candidates being weighed
CANDIDATE_BYTES = 28  # the regions, which stay for the doubts, and the labels
SAMPLE_SITES = 3_000_000  # with the gaps between its tiles
DEEP_BLOCK = 64


def input_bytes(scan: Scan) -> int:
    return sum(read.volume.voxel_bytes for read in scan.reads())


def encoding_bytes(scan: Scan) -> int:
    """To turn a block of input into grey codes."""
    image, corrections = scan.image, scan.corrections
    size, is_direct = image.dtype.itemsize, image.dtype in (np.uint8, np.uint16, np.float32)
    converting = size if is_direct else 4 + size if size <= 2 else 26
    is_flawed = scan.mask or corrections.padding or image.dtype.kind == "f"
    flags = FLAG_BYTES if is_flawed or corrections.outliers.limits else 2
    cleaning = image.voxel_bytes * bool(corrections.outliers.limits)
    cleaning += SHINE_BYTES * bool(corrections.shine)
    return input_bytes(scan) + 2 * image.channels + converting + flags + cleaning


def labelling_bytes(scan: Scan, classes: int, with_probabilities: bool) -> float:
    """For the finest level, from its input to its stored labels."""
    channels, depth = scan.image.channels, scan.image.shape[0]
    fields = 4 * classes + 8 if channels > 1 else 0
    # The sweeps and the boundary stage keep a few planes, which in a thin image are all of it.
    planes = (min(depth, 8) + 1) * (22 * classes + 12 * channels) / min(depth, DEEP_BLOCK)
    rest = input_bytes(scan) + 2 * channels + fields + planes + 4 + 9 * classes * with_probabilities
    return max(encoding_bytes(scan), rest)


def coarse_bytes(classes: int) -> int:
    return 6 * classes + 16


def chain_bytes(channels: int, classes: int) -> int:
    """A split lists its voxels, and a sweep tallies each class."""
    return 44 + 8 * channels + max(4 * classes, 8)


def calibration_total(scan: Scan, classes: int) -> int:
    """For the whole sample, however large the volume."""
    image = scan.image
    sites = min(1.2 * math.prod(image.shape) * thinness(image.shape), SAMPLE_SITES)
    states = (11 * classes + 14 * image.channels) * (1 + 1 / min(image.shape[0], 32))
    fields = 6 * classes * (image.channels > 1)
    features = min(11e6 * classes, 90e6)
    searching = sites * (SEARCH_BYTES + 16 * (image.channels - 1))
    calibrating = sites * (CANDIDATE_BYTES + states + fields) + features
    return int(sites * 5 * input_bytes(scan) + max(searching, calibrating))
