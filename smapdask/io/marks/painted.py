"""A folder of a few painted slices, each numbered by its z in the scan's file."""

import re
from pathlib import Path

import numpy as np

from smapdask.config.options import MOST_CLASSES
from smapdask.errors import InputError
from smapdask.geometry import Box
from smapdask.io.formats import open_volume
from smapdask.io.kinds import format_by_suffix
from smapdask.io.marks.sparse import SparseMarks, check_size
from smapdask.volume import Volume

PREVIEW_PLANES = 3


def read_painted(folder: Path, scan: Volume, crop: Box) -> SparseMarks | None:
    """None for a folder with every slice, which is an ordinary image, or with none."""
    files = sorted(
        file
        for file in folder.iterdir()
        if format_by_suffix(file.suffix) in ("tiff", "png") and not file.name.startswith(".")
    )
    is_full = len(files) >= scan.shape[0] or len(files) == crop.shape[0]
    if not files or (is_full and len(files) > PREVIEW_PLANES):
        return None
    depths = _depths(files)
    if len(files) == scan.shape[0]:  # they may be numbered from 1
        depths = np.argsort(np.argsort(depths)).tolist()
    runs = []
    for file, z in zip(files, depths, strict=True):
        if z >= scan.shape[0]:
            raise InputError(f"{file} is numbered {z}, and the last slice is {scan.shape[0] - 1}")
        runs.append(_runs(*_marks(file, z, scan, crop)))
        check_size(sum(map(len, runs)))
    return SparseMarks.ranked(scan.shape, np.concatenate(runs))


def _depths(files: list[Path]) -> list[int]:
    """The number after a z, or else the one that varies from name to name, or else the last."""
    numbers = [
        re.findall(r"(?<![a-z])z[-_ =]?([0-9]+)", file.stem.lower())
        or re.findall("[0-9]+", file.stem)
        for file in files
    ]
    for file, own in zip(files, numbers, strict=True):
        if not own:
            raise InputError(f"{file} has no slice number in its name: call it z0012.tif or so")
    columns = [list(map(int, column)) for column in zip(*numbers, strict=False)]
    varying = [column for column in columns if len(set(column)) > 1] or columns[-1:]
    if len(varying) > 1 or len(set(varying[0])) < len(files) or len(set(map(len, numbers))) > 1:
        raise InputError(
            f"the names in {files[0].parent} do not give each painted slice one z of its own: "
            "call them z0012.tif and so on"
        )
    return varying[0]


def _marks(file: Path, z: int, scan: Volume, crop: Box) -> tuple[np.ndarray, Box]:
    """The marks of a slice, and where they lie."""
    painted = open_volume(file)
    boxes = [Box.at((z, *box.start[1:]), (1, *box.shape[1:])) for box in (scan.whole, crop)]
    if not (box := next((box for box in boxes if box.shape == painted.shape), None)):
        raise InputError(f"{file} has the shape {painted.shape}, and a slice {boxes[0].shape}")
    if painted.channels > 1:
        raise InputError(f"{file} is in colour: paint with the numbers 1, 2, ...")
    marks = painted.read(painted.whole)[0, 0]
    if len(np.unique(marks)) > MOST_CLASSES + 1:  # so it is the scan's own slice, painted over
        changes = (scan.read(box)[:, 0] != marks) & (marks == marks)
        changed = changes[changes.sum(axis=(1, 2)).argmin()]
        marks = np.where(changed, marks, 0)
        if len(np.unique(marks)) > MOST_CLASSES + 1:
            raise InputError(
                f"{file} is neither marks on zeros nor slice {z} painted over: "
                "keep its type and contrast, and paint with a hard pencil"
            )
    return marks, box


def _runs(marks: np.ndarray, box: Box) -> np.ndarray:
    padded, (z, top, left) = np.pad(marks, ((0, 0), (1, 1))), box.start
    y, x = np.nonzero(padded[:, 1:] != padded[:, :-1])
    # Each row ends in a zero, so a mark's next change is in its own row.
    starts = np.flatnonzero(values := padded[y, x + 1])
    ends = x[starts] + left, x[starts + 1] + left
    return np.column_stack([np.full(len(starts), z), y[starts] + top, *ends, values[starts]])
