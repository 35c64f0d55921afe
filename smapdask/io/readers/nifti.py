"""NIfTI-1 and NIfTI-2: single files, gzipped or not, and .hdr with .img.

The voxels stay in the file's order: its i, j and k are x, y and z.
"""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.anatomy import with_affines
from smapdask.io.readers.contiguous import Contiguous, head_of
from smapdask.io.readers.files import named_file
from smapdask.io.units import Ruler, measured
from smapdask.volume import Affine, Volume

UNITS = {1: "meter", 2: "millimeter", 3: "micrometer"}
DESCRIBED_UNIT = re.compile(rb"lengths in ([a-z]+)")  # as in the labels of an MRC or NRRD file
_QUIET = logging.Logger(__name__, logging.CRITICAL + 1)  # nibabel logs what it also raises


def open_path(path: Path, options: ReadOptions) -> Volume:
    head, stream = head_of(path, nibabel.Nifti2Header.sizeof_hdr)
    is_second = nibabel.Nifti2Header.may_contain_header(head)
    if not (is_second or nibabel.Nifti1Header.may_contain_header(head)):
        raise InputError(f"{path} has no NIfTI header")
    kind: Any = nibabel.Nifti2Header if is_second else nibabel.Nifti1Header
    header = kind(head[: kind.sizeof_hdr], check=False)
    header.check_fix(_QUIET)
    data, offset = path, header.get_data_offset()
    if path.suffix.lower() == ".hdr":
        data = named_file(path, path.stem + (".img" if path.suffix.islower() else ".IMG"))
    else:
        offset = offset or kind.single_vox_offset
    shape, stored = header.get_data_shape()[::-1], header.get_data_dtype()
    axes = "__ctzyx"[-len(shape) :]
    if any(size > 1 for size in shape[:-5]):
        raise InputError(f"{path} has more than five axes: {shape[::-1]}")
    slope, intercept = header.get_slope_inter()
    rescale = None if (slope or 1, intercept or 0) == (1, 0) else (slope, intercept or 0)
    if stored.names:  # RGB and RGBA
        shape, axes = (*shape, len(stored.names)), axes.replace("c", "_") + "c"
        stored, rescale = np.dtype(np.uint8), None
    if options.channel_axis is not None and "c" not in axes:
        if options.channel_axis not in (3, -1) or "t" not in axes:
            raise InputError(f"in {path}, only the fourth axis can hold channels: --channel-axis 3")
        axes = axes.replace("t", "c")
    array = Contiguous(data, offset, shape, stored, stream, rescale=rescale)
    return _placed(Volume(array, axes, sources=(path, data)), header, options)


@np.errstate(all="ignore")
def _placed(volume: Volume, header: Any, options: ReadOptions) -> Volume:
    best = header.get_best_affine()
    affines = [
        Affine(best if matrix is None else matrix, int(space))
        for matrix, space in (header.get_sform(coded=True), header.get_qform(coded=True))
    ]
    lengths, steps = np.linalg.norm(best[:3, :3], axis=0), header["pixdim"][1:4]
    if not all(
        np.isfinite(each.matrix).all() and each.matrix[:3, :3].any(axis=0).all() for each in affines
    ):
        affines = []
    elif not np.allclose(lengths, steps, rtol=1e-3, atol=0):
        steps = lengths.astype(np.float32)  # viewers go by the affine
    unit = UNITS.get(int(header["xyzt_units"]) & 7)
    described = not unit and DESCRIBED_UNIT.fullmatch(header["descrip"].item())
    unit = described[1].decode() if described else unit
    rulers = {axis: Ruler(step, unit) for axis, step in zip("xyz", steps, strict=True)}
    volume = replace(measured(volume, rulers, options), viewers_ignore_unit=bool(described))
    return with_affines(volume, tuple(affines))
