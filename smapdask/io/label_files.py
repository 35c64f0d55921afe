"""Labels as one TIFF or NIfTI file. The same labels always give the same bytes."""

import gzip
import itertools
import math
import shutil
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from smapdask.geometry import Box, triple
from smapdask.io.ome_labels import class_colour
from smapdask.io.readers.anatomy import SIGNS
from smapdask.io.units import METERS, ratio
from smapdask.volume import Affine, Volume

MOST_TIFF_BYTES = 2**32 - 2**25  # the rest of a plain TIFF's 4 GB is for its directory
MOST_NIFTI1_EDGE = 32767
NIFTI_UNITS = {"micrometer": "micron", "millimeter": "mm", "meter": "meter"}
IMAGEJ_UNITS = {"micrometer": "micron", "nanometer": "nm", "millimeter": "mm", "centimeter": "cm"}
COPIES = 3  # a block, its decoded chunks, and their compressed bytes


def export_labels(labels: Volume, path: Path, names: tuple[str, ...], most_bytes: int) -> None:
    """Write a local .tif, .tiff, .nii or .nii.gz.

    A .nii.gz is first laid out in a temporary file beside it, of one byte a voxel: gzip needs
    the planes in order, and a layer of chunks may not fit in memory.
    """
    if path.name.lower().endswith(".gz"):
        with tempfile.TemporaryFile(dir=path.parent) as plain, path.open("wb") as file:
            _fill(plain, _start_nifti(plain, labels, len(names)), labels, most_bytes)
            plain.seek(0)
            with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0) as packed:
                shutil.copyfileobj(plain, packed, 1 << 20)
        return
    with path.open("w+b") as file:
        is_nifti = path.suffix.lower() == ".nii"
        start = (
            _start_nifti(file, labels, len(names)) if is_nifti else _start_tiff(file, labels, names)
        )
        _fill(file, start, labels, most_bytes)


def _fill(file: IO[bytes], start: int, labels: Volume, most_bytes: int) -> None:
    """Put the voxels in place, in blocks of whole chunks that are as wide as memory allows."""
    shape, block = labels.shape, list(labels.read_unit)
    for axis in (2, 1):
        fitting = max(most_bytes // COPIES // math.prod(block), 1)
        block[axis] = min(block[axis] * fitting, shape[axis])
    for corner in itertools.product(*map(range, (0, 0, 0), shape, block)):
        box = Box(triple(corner), triple(np.minimum(np.add(corner, block), shape)))
        values = np.ascontiguousarray(labels.read(box)[0], np.uint8)
        runs = values.reshape(len(values), 1, -1) if block[2] == shape[2] else values
        for z, y in np.ndindex(runs.shape[:2]):
            file.seek(start + ((corner[0] + z) * shape[1] + corner[1] + y) * shape[2] + corner[2])
            file.write(runs[z, y].data)
        del values, runs


def _start_tiff(file: IO[bytes], labels: Volume, names: tuple[str, ...]) -> int:
    """An empty ImageJ stack, and where its voxels start. Past 4 GB it has one directory entry."""
    import tifffile

    steps, unit = np.array(labels.level.spacing), labels.unit
    x, y, z = 0 - (labels.origin / steps)[::-1]  # ImageJ counts the origin in voxels
    metadata: dict[str, Any] = {
        "axes": "ZYX",
        "Info": "".join(f"class {label} = {name}\n" for label, name in enumerate(names, start=1)),
    }
    if unit and steps.min() < 1e-4:  # TIFF holds pixels a unit as a fraction of 32-bit numbers
        steps, unit = steps * ratio(unit, "nanometer"), "nanometer"
    if labels.spacing:
        metadata |= {"spacing": steps[0], "unit": IMAGEJ_UNITS.get(unit or "", unit or "pixel")}
    if any(labels.origin):
        metadata |= {"xorigin": x, "yorigin": y, "zorigin": z}
    colours = np.zeros((3, 256), np.uint16)
    for label in range(1, len(names) + 1):
        colours[:, label] = np.multiply(class_colour(label), 257)
    with tifffile.TiffWriter(file, imagej=True) as tiff:
        where = tiff.write(
            shape=labels.shape,
            dtype=np.uint8,
            colormap=colours,
            resolution=(1 / steps[2], 1 / steps[1]),
            metadata=metadata,
            truncate=math.prod(labels.shape) > MOST_TIFF_BYTES,
            returnoffset=True,
        )
    assert where
    return where[0]


def _start_nifti(file: IO[bytes], labels: Volume, classes: int) -> int:
    import nibabel

    is_large = max(labels.shape) > MOST_NIFTI1_EDGE
    header: Any = (
        nibabel.Nifti2Header(endianness="<") if is_large else nibabel.Nifti1Header(endianness="<")
    )
    header.set_data_dtype(np.uint8)
    header.set_data_shape(labels.shape[::-1][: 3 if "z" in labels.axes else 2])
    header.set_intent("label")
    header["cal_max"] = classes
    scale = 1.0
    if labels.viewers_ignore_unit and labels.unit not in (None, "millimeter"):
        # ITK would convert the labels' lengths but not the image's, and draw them apart.
        header["descrip"] = f"lengths in {labels.unit}"
    elif unit := labels.unit:
        if unit not in NIFTI_UNITS:
            unit = "micrometer" if METERS[unit] < 1e-6 else "millimeter"
        scale = ratio(labels.unit or unit, unit)
        header.set_xyzt_units(NIFTI_UNITS[unit])
    upright = np.diag([*labels.level.spacing[::-1], 1])
    upright[:3, 3] = labels.origin[::-1]
    # ITK lays an image without directions towards left, posterior and superior.
    sform, qform = labels.affines or [Affine(np.diag([*SIGNS["lps"], 1]) @ upright)] * 2
    rescale = np.diag([scale, scale, scale, 1])
    header.set_sform(rescale @ sform.matrix, sform.space)
    header.set_qform(rescale @ qform.matrix, qform.space)
    if not qform.space:
        header["pixdim"][1:4] = np.multiply(labels.level.spacing[::-1], scale)
    header.write_to(file)
    return int(header["vox_offset"])
