"""napari's points CSV: a row for each point, with its voxel and its `class`."""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Triple
from smapdask.io.marks.sparse import SparseMarks, check_size
from smapdask.io.places import write_whole

CLASS = "class"
AXIS = re.compile(r"axis[-_ ]?(\d+)")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def write_points(path: Path, voxels: np.ndarray) -> None:
    """From rows of a position and a mark, as napari would save them."""
    heading = ["index", *(f"axis-{axis}" for axis in range(voxels.shape[1] - 1)), CLASS]
    rows: list[list[Any]] = [heading, *([index, *row] for index, row in enumerate(voxels.tolist()))]
    write_whole(path, "".join(",".join(map(str, row)) + "\n" for row in rows).encode())


def read_points(
    path: Path, shape: Triple, time: object = None, names: Sequence[str] | None = None
) -> SparseMarks:
    """Positions are the file's voxels. Words are ordered as in `names`, or else alphabetically."""
    sites, marks = [], []
    for row in _rows(path, shape):
        if len(row.cells) < 5 or row.voxel(-5, math.inf) == (time if type(time) is int else 0):
            z = row.voxel(-4, shape[0]) if len(row.cells) > 3 else 0
            sites.append((z, row.voxel(-3, shape[1]), row.voxel(-2, shape[2])))
            marks.append(row.mark())
            check_size(len(sites))
    spellings = {mark.casefold(): mark for mark in reversed(marks) if isinstance(mark, str)}
    if spellings and not all(isinstance(mark, str) for mark in marks):
        raise InputError(f"the {CLASS} column of {path} holds both numbers and words")
    given = [name.casefold() for name in names or ()]
    words = given if sorted(given) == sorted(spellings) else sorted(spellings)
    values = [words.index(m.casefold()) + 1 if isinstance(m, str) else m for m in marks]
    z, y, x = np.reshape(sites, (-1, 3)).T
    runs = np.column_stack([z, y, x, x + 1, values])
    return SparseMarks.ranked(
        shape, runs[runs[:, 4] != 0], tuple(map(spellings.__getitem__, words))
    )


class _Row:
    """The cells of one point: its position, then its class."""

    def __init__(self, where: str, cells: list[str], separator: str) -> None:
        self.where, self.cells, self.separator = where, cells, separator

    def voxel(self, index: int, size: float) -> int:
        if not -0.5 <= (position := self._number(self.cells[index])) <= size - 0.5:
            self.refuse(
                f"{position:g} is outside the image, which has {size} voxels along that axis: "
                "give positions in voxels, in z, y, x order"
            )
        return int(min(position + 0.5, size - 1))

    def mark(self) -> float | str:
        if (text := self.cells[-1]).lower() in ("", "nan"):
            self.refuse(f"the point has no {CLASS}")
        return self._number(text) if NUMBER.fullmatch(text) else text

    def _number(self, text: str) -> float:
        if self.separator == "," and THOUSANDS.fullmatch(text):
            self.refuse(f"the comma in {text!r} may mark decimals or thousands: leave it out")
        if not (NUMBER.fullmatch(text) and math.isfinite(value := float(text.replace(",", ".")))):
            self.refuse(f"{text[:40]!r} is not a number")
        return value

    def refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self.where}: {cause}")


def _rows(path: Path, shape: Triple) -> Iterator[_Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        separator, heading, above = _heading(path, file)
        axes = sorted(
            (int(m[1]), i) for i, name in enumerate(heading) if (m := AXIS.fullmatch(name))
        )
        columns = [i for _, i in axes] or [heading.index(a) for a in "tzyx" if a in heading]
        if not 2 + (shape[0] > 1) <= len(columns) <= 4:
            wanted = "axis-0, axis-1 and axis-2" if shape[0] > 1 else "axis-0 and axis-1"
            raise InputError(f"{path} needs the columns {wanted}, as napari saves its points")
        columns.append(heading.index(CLASS))
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            cells, where = [c.strip() for c in cells], f"line {above + reader.line_num} of {path}"
            if not any(cells):
                continue
            if len(cells) <= max(columns) or any(cells[len(heading) :]):
                raise InputError(f"{where} has {len(cells)} cells, and the heading {len(heading)}")
            yield _Row(where, [cells[i] for i in columns], separator)


def _heading(path: Path, lines: Iterator[str]) -> tuple[str, list[str], int]:
    """The separator, the columns' names and the number of their line. A title may come first."""
    for number, line in enumerate(itertools.islice(lines, 20), start=1):
        separator = max(",;\t|", key=line.count)
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if CLASS in (names := [cell.strip().lower() for cell in cells]):
            while not names[-1]:
                names.pop()
            return separator, names, number
    raise InputError(f"{path} has no {CLASS} column: add one that says what each point marks")
