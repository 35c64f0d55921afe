"""Signed values that were saved as unsigned, so that -1 became the brightest grey."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from smapdask.geometry import Box, triple
from smapdask.io.lazy import Part, working_bytes
from smapdask.volume import Volume

# The centre and a tetrahedron around it, as shares of the shape: the cost is the same for any scan.
PLACES = np.array([(3, 3, 3), (2, 2, 2), (2, 4, 4), (4, 2, 4), (4, 4, 2)]) / 6
BOX_EDGE, BOX_VOXELS = 256, 2 * 256**2
MOST_STREAM_BYTES = 256 << 20  # about a second of gzip
MOST_WORKING_BYTES = 1 << 30  # the memory plan has not yet had its say on such huge chunks
NEAREST = 256  # voxels that are asked; a share of them is then known to about 0.03
LEAST_CROSSING = 0.75  # it is 1 in signed data, and the share of voxels on edges in unsigned data
MOST_IMBALANCE = 4  # between counts that a smooth histogram would make equal


class Signed(Part):
    """The bits of a whole unsigned array, read as signed numbers."""

    def __init__(self, unsigned: Any) -> None:
        super().__init__(unsigned, list(map(range, unsigned.shape)))
        self.dtype = _signed(self.dtype).newbyteorder("=")

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        values = super().read(box)
        return values.view(_signed(values.dtype))


def with_true_sign(image: Volume) -> Volume:
    """The image, read as signed if a small sample of it shows that it is."""
    array = image.array
    if image.dtype.kind != "u" or working_bytes(array, BOX_VOXELS) > MOST_WORKING_BYTES:
        return image
    if not _is_wrapped(_sample(image).view(_signed(image.dtype))):
        return image
    if isinstance(array, np.ndarray):
        array = array.view(_signed(array.dtype))
    else:
        array = array.astype(_signed(image.dtype)) if image.is_dask else Signed(array)
    found = f"Signed values were saved as {image.dtype.name}, and are read as {array.dtype.name}."
    return replace(image, array=array, findings=(*image.findings, found))


def _signed(unsigned: np.dtype) -> np.dtype:
    return np.dtype(unsigned.str.replace("u", "i"))


def _sample(image: Volume) -> np.ndarray:
    """(box, c, z, y, x). The boxes are flat and aligned, so that they cut few slices or chunks."""
    depth, *plane = image.shape
    if getattr(image.array, "in_order", False):  # all before a box must be decoded too
        depth = min(depth, MOST_STREAM_BYTES // (math.prod(plane) * image.voxel_bytes) + 1)
    face = np.minimum(plane, BOX_EDGE)
    shape = np.array([depth, *plane])
    edges = np.minimum([BOX_VOXELS // face.prod(), *face], shape)
    starts = np.unique(np.minimum(PLACES * shape // edges * edges, shape - edges), axis=0)
    return np.stack([image.read(Box.at(triple(start), edges)) for start in starts])


def _is_wrapped(values: np.ndarray) -> bool:
    """Whether greys pass smoothly from one end of the unsigned range to the other.

    Then voxels just below the top and just above 0 are alike: as many, and with the same
    neighbours. So the shares of their neighbours that lie across the wrap add up to 1.
    """
    is_negative = values < 0
    if is_negative.all() or not is_negative.any():
        return False
    # From the ends of the unsigned range. Clipping and padding pile up exactly on them, at 0.
    distance = np.where(is_negative, ~values, values)
    unclipped = distance[distance > 0]
    if unclipped.size < MOST_IMBALANCE * NEAREST:
        return False
    reach = np.partition(unclipped, NEAREST)[NEAREST]
    is_near = (distance > 0) & (distance <= reach)
    at_middle = np.count_nonzero(distance > np.iinfo(distance.dtype).max - reach)
    if MOST_IMBALANCE * at_middle > np.count_nonzero(is_near):  # as in noise over the whole range
        return False
    longest = 2 + int(np.argmax(values.shape[2:]))
    is_near, is_negative = (np.moveaxis(each, longest, -1) for each in (is_near, is_negative))
    crosses = is_negative[..., :-1] != is_negative[..., 1:]
    above, below = (crosses[(is_near & side)[..., :-1]] for side in (~is_negative, is_negative))
    if MOST_IMBALANCE * min(above.size, below.size) <= max(above.size, below.size):
        return False
    return bool(above.mean() + below.mean() >= LEAST_CROSSING)
