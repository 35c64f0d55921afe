"""MRC and CCP4 maps, gzipped or not. The header says which of z, y and x each stored axis is."""

from pathlib import Path
from typing import Any

import numpy as np
from mrcfile import utils
from mrcfile.dtypes import HEADER_DTYPE

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.contiguous import Contiguous, head_of
from smapdask.io.units import Ruler, measured, tidy
from smapdask.volume import Volume

IMOD_STAMP = 1146047817
IMOD_FIELDS_OFFSET = 152


def open_path(path: Path, options: ReadOptions) -> Volume:
    head, stream = head_of(path, HEADER_DTYPE.itemsize)
    header = _header(path, head)
    stored = utils.data_dtype_from_header(header)
    # The standard's bytes are signed. IMOD has a flag for that, and older programs ignore it.
    stamp, flags = np.frombuffer(head, header.mode.dtype, 2, IMOD_FIELDS_OFFSET)
    if header.mode == 0 and (not flags & 1 if stamp == IMOD_STAMP else header.dmax > 127):
        stored = np.dtype(np.uint8)
    shape = utils.data_shape_from_header(header)
    order = ["xyz"[int(header[field]) - 1] for field in ("maps", "mapr", "mapc")]
    array = Contiguous(path, len(head) + int(header.nsymbt), shape, stored, stream)
    rulers = {}
    for axis, first in zip(order, (header.nzstart, header.nystart, header.nxstart), strict=True):
        if (intervals := int(header[f"m{axis}"])) > 0:
            step = tidy(np.float32(tidy(header.cella[axis][()]) / intervals))
            start = header.origin[axis][()] if any(header.origin.item()) else int(first) * step
            rulers[axis] = Ruler(step, "angstrom", start)
    axes = "".join(["t", *order][-len(shape) :])
    return measured(Volume(array, axes, viewers_ignore_unit=True), rulers, options)


def _header(path: Path, head: bytes) -> Any:
    """Many microscopes leave out the stamps for the format and the byte order."""
    for order in "<>" if len(head) == HEADER_DTYPE.itemsize else "":
        fields = np.frombuffer(head, HEADER_DTYPE.newbyteorder(order))
        header = fields.reshape(()).view(np.recarray)
        if sorted((header.mapc, header.mapr, header.maps)) == [1, 2, 3] and header.nsymbt >= 0:
            return header
    raise InputError(f"{path} has no MRC header")
