"""The CSV files."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from smapdask.report.contents import Contents
from smapdask.report.units import Units

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """None is an empty cell. Text that a spreadsheet would run gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(FORMULA_STARTS) else c for c in row]
        for row in rows
    )
    return text.getvalue()


def phases_csv(contents: Contents) -> str:
    summary, channels = contents.summary, len(contents.model.grey_scales)
    suffixes = [f"_{c}" for c in range(channels)] if channels > 1 else [""]
    columns = {
        "class": range(1, summary["classes"] + 1),
        "name": summary["names"],
        "fraction": summary["fractions"],
        "fraction_low": [low for low, _ in summary["intervals"]],
        "fraction_high": [high for _, high in summary["intervals"]],
        "voxels": summary["voxels"],
        "volume": summary["volumes"],
        "surface": summary["surfaces"],
    }
    for name in ("mean", "spread"):
        for c, suffix in enumerate(suffixes):
            columns[name + suffix] = [values[c] for values in summary[f"{name}s"]]
    unit = _unit(contents)
    return as_csv(
        [[*columns, "unit"], *([*row, unit] for row in zip(*columns.values(), strict=True))]
    )


def interfaces_csv(contents: Contents) -> str:
    names, unit = contents.summary["names"], _unit(contents)
    heading = ["class_a", "class_b", "name_a", "name_b", "area", "area_per_volume", "unit"]
    rows = []
    for each in contents.summary["interfaces"]:
        a, b = each["classes"]
        rows.append([a, b, names[a - 1], names[b - 1], each["area"], each["area_per_volume"], unit])
    return as_csv([heading, *rows])


def profiles_csv(contents: Contents) -> str:
    classes, step = contents.model.classes, contents.level.spacing[0]
    heading = ["slice", "z", "voxels", *(f"fraction_{k + 1}" for k in range(classes))]
    totals, shares = contents.profiles.sum(axis=1), np.round(contents.slice_fractions, 10)
    rows = (
        [z, float(f"{z * step:.12g}"), total, *(row if total else [None] * classes)]
        for z, (total, row) in enumerate(zip(totals.tolist(), shares.tolist(), strict=True))
    )
    return as_csv([heading, *rows])


def _unit(contents: Contents) -> str:
    return Units.of(contents.level, contents.summary["unit"]).name
