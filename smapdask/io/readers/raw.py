"""Bare voxels, whose shape and type the user gives."""

from pathlib import Path

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.arrays import axes_of
from smapdask.io.readers.contiguous import Contiguous, head_of
from smapdask.volume import Volume

HEADER_SUFFIXES = (".mhd", ".nhdr", ".hdr")


def open_path(path: Path, options: ReadOptions) -> Volume:
    if not (options.shape and options.dtype):
        headers = (path.with_suffix(suffix) for suffix in HEADER_SUFFIXES)
        otherwise = next((f", or open {each.name}" for each in headers if each.is_file()), "")
        raise InputError(f"{path} is raw: give --shape Z,Y,X and --dtype{otherwise}")
    stream = head_of(path, 0)[1]
    array = Contiguous(path, 0, options.shape, np.dtype(options.dtype), stream, slack=0)
    return Volume(array, axes_of(array.shape, options))
