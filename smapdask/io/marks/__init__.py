"""Scribbles that are far smaller than their scan: napari's points, and a few painted slices."""

from typing import Any

from smapdask.config.read_options import ReadOptions
from smapdask.errors import reading
from smapdask.geometry import Box
from smapdask.io.formats import is_path
from smapdask.io.marks.painted import read_painted
from smapdask.io.marks.points import read_points
from smapdask.io.marks.sparse import SparseMarks
from smapdask.io.places import place
from smapdask.volume import Volume


def open_marks(source: Any, whole: Volume, crop: Box, options: ReadOptions) -> Volume | None:
    """Those in the `crop`, as a volume of its shape. None if `source` is an ordinary image."""
    if not is_path(source):
        return None
    path = place(source).absolute()
    marks: SparseMarks | None = None
    with reading(path):
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            marks = read_points(path, whole.shape, options.time, getattr(options, "names", None))
        elif path.is_dir():
            marks = read_painted(path, whole, crop)
    return Volume(marks.within(crop), "zyx", sources=(path,)) if marks else None
