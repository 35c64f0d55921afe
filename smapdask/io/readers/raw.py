"""Bare voxels, whose shape and type the user gives, or a header of the same name."""

from pathlib import Path

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.arrays import axes_of
from smapdask.io.formats import open_stored
from smapdask.io.readers.contiguous import Contiguous, head_of
from smapdask.io.readers.files import beside
from smapdask.volume import Volume

HEADER_SUFFIXES = (".mhd", ".nhdr", ".hdr", ".vgi")


def open_path(path: Path, options: ReadOptions) -> Volume:
    if not (options.shape and options.dtype):
        header = beside(path, [path.stem + suffix for suffix in HEADER_SUFFIXES])
        if header is None or options.shape or options.dtype:
            raise InputError(f"{path} is raw: give --shape Z,Y,X and --dtype")
        volume = open_stored(header, options)
        if path not in volume.sources:
            raise InputError(f"{path} is raw, and {header.name} is for another file")
        return volume
    stream = head_of(path, 0)[1]
    array = Contiguous(path, 0, options.shape, np.dtype(options.dtype), stream, slack=0)
    return Volume(array, axes_of(array.shape, options))
