"""The files of a measured phase."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.geometry import Level
from smapdask.io.layout import REPORT
from smapdask.report.tables import as_csv

MEASURED = "measured.json"
OBJECTS = "objects.csv"
THICKNESS = "thickness.csv"
BOXES = "boxes.csv"
MAP = "{}.ome.zarr"
ROWS_AT_ONCE = 4096


def write_objects(path: Path, tables: Iterator[dict[str, np.ndarray]]) -> None:
    """One format for many rows is four times as fast as the csv module or NumPy's `savetxt`."""
    with path.open("wb") as file:
        for number, columns in enumerate(tables):
            if not number:
                file.write(as_csv([list(columns)]).encode())
            line = b",".join(itertools.starmap(_format, columns.items())) + b"\r\n"
            for start in range(0, len(columns["object"]), ROWS_AT_ONCE):
                parts = [each[start : start + ROWS_AT_ONCE].tolist() for each in columns.values()]
                cells = tuple(itertools.chain.from_iterable(zip(*parts, strict=True)))
                file.write(line * len(parts[0]) % cells)


def _format(name: str, values: np.ndarray) -> bytes:
    """A centroid may lie far from the origin."""
    return b"%d" if values.dtype.kind == "i" else b"%.10g" if "centroid" in name else b"%.7g"


def write_documents(summary: dict[str, Any], level: Level, folder: Path) -> None:
    from smapdask.report.measured_page import measured_page

    texts = {MEASURED: json.dumps(summary, indent=1) + "\n", REPORT: measured_page(summary, level)}
    if "thickness" in summary:
        edges, voxels = (summary["thickness"]["histogram"][key] for key in ("edges", "voxels"))
        rows = (
            [float(f"{low:.10g}"), float(f"{high:.10g}"), count, count / summary["voxels"]]
            for (low, high), count in zip(itertools.pairwise(edges), voxels, strict=True)
        )
        texts[THICKNESS] = as_csv([["thickness_from", "thickness_to", "voxels", "share"], *rows])
    if "scatter" in summary:
        keys = ["edge", "boxes", "mean", "deviation"]
        boxes = ([*each["shape"], *map(each.get, keys)] for each in summary["scatter"]["boxes"])
        texts[BOXES] = as_csv([["voxels_z", "voxels_y", "voxels_x", *keys], *boxes])
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode(errors="replace"))
