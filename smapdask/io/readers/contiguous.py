"""Voxels that lie end to end in a file, plain or as one compressed stream."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.io.lazy import LazyArray, sizes_of
from smapdask.io.places import is_remote
from smapdask.io.readers.files import opened
from smapdask.io.readers.streams import MOST_RATIO, STATE_BYTES, Stream

PIECE_BYTES = 2 << 20
SHORT_ROW_BYTES = 256


class Contiguous(LazyArray):
    """The last axis varies fastest. Ranges are read, as mapped pages would count as memory.

    Args:
        offset: Of the first voxel: in the file, or in what its `stream` decodes to.
        slack: How many bytes may follow the voxels. By default less than a row, so that a
            header with a wrong size is refused rather than read askew.
        rescale: The slope and the intercept that make values of the stored numbers.
    """

    def __init__(
        self,
        path: Path,
        offset: int,
        shape: Sequence[int],
        stored: np.dtype,
        stream: Stream | None = None,
        slack: int | None = None,
        rescale: tuple[float, float] | None = None,
    ) -> None:
        self.path, self.offset, self.stream, self.rescale = path, int(offset), stream, rescale
        self.shape, self.stored = tuple(map(int, shape)), stored
        if len(self.shape) < 2 or min(self.shape) < 1 or offset < 0:
            raise InputError(f"{path} holds no 2D or 3D image: it has the shape {self.shape}")
        self.dtype = np.result_type(stored, np.float32) if rescale else stored.newbyteorder("=")
        self.strides = [math.prod(self.shape[i + 1 :]) * stored.itemsize for i in range(self.ndim)]
        self.end = self.offset + self.shape[0] * self.strides[0]
        self.slack = self.strides[-2] - 1 if slack is None else slack
        # Whole rows are read along this axis. Short ones, such as a pixel's channels, are joined.
        self.row_axis = max(sum(stride > SHORT_ROW_BYTES for stride in self.strides) - 1, 0)
        self.chunks = (1,) * (self.row_axis + 1) + self.shape[self.row_axis + 1 :]
        self.in_order = stream is not None
        self.read_once = self.in_order or is_remote(path)
        self._check_size()

    def _check_size(self) -> None:
        size = self.path.stat().st_size
        wanted = f"{' x '.join(map(str, self.shape))} {self.stored.name} need {self.end:,}"
        if self.end > (size * MOST_RATIO if self.stream else size):
            raise InputError(f"{self.path} is truncated: it has {size:,} bytes, and {wanted}")
        if not self.stream and size > self.end + self.slack:
            raise InputError(f"{self.path} is too long: it has {size:,} bytes, and {wanted}")

    def working_bytes(self, wanted: int) -> int:
        return 4 * max(PIECE_BYTES, self.strides[self.row_axis]) + self.in_order * STATE_BYTES

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        values = np.empty(sizes_of(box), self.dtype)
        axis, row_bytes = self.row_axis, self.strides[self.row_axis]
        rows, most = box[axis], max(PIECE_BYTES // row_bytes, 1)
        buffer = np.empty(min(most, values.shape[axis]) * row_bytes, np.uint8)
        with opened(self.path) as file:
            for outer in np.ndindex(values.shape[:axis]):
                steps = zip(outer, box, self.strides, strict=False)
                base = self.offset + sum((at + span.start) * stride for at, span, stride in steps)
                for first in range(rows.start, rows.stop, most):
                    count = min(most, rows.stop - first)
                    piece = buffer[: count * row_bytes]
                    self._read_into(file, base + first * row_bytes, piece.data)
                    band = piece.view(self.stored).reshape(count, *self.shape[axis + 1 :])
                    values[outer][first - rows.start :][:count] = band[:, *box[axis + 1 :]]
        if self.rescale:
            with np.errstate(all="ignore"):  # what overflows is left out, as other infinities are
                values *= self.rescale[0]
                values += self.rescale[1]
        return values

    def _read_into(self, file: Any, offset: int, target: memoryview) -> None:
        if self.stream:
            self.stream.read_into(file, offset, target, self.end, self.slack)
            return
        file.seek(offset)
        if file.readinto(target) != len(target):
            raise EOFError("it is truncated")


def head_of(path: Path, count: int) -> tuple[bytes, Stream | None]:
    """The first bytes of a file that may be gzipped as a whole, and its stream if it is."""
    with opened(path) as file:
        if path.suffix.lower() != ".gz":
            return file.read(count), None
        return Stream().head(file, count), Stream()
