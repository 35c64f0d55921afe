"""The table and the page of a series: fractions against time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from smapdask.report.chart import Axis, Curve, chart
from smapdask.report.figures import colour
from smapdask.report.panels import Panel
from smapdask.report.tables import as_csv
from smapdask.report.templating import render
from smapdask.report.units import percentages
from smapdask.report.wording import followed

COLUMNS = ("class", "name", "fraction", "fraction_low", "fraction_high", "voxels", "warnings")
PAGE_MARK = '<meta name="generator" content="smapdask">'


class Point(NamedTuple):
    """One scan or time point: what it is called, its summary, and perhaps its middle plane."""

    label: str | int
    summary: dict[str, Any]
    panel: Panel | None = None

    @property
    def classes(self) -> list[tuple[Any, ...]]:
        """The name, fraction, interval and voxels of each."""
        columns = (self.summary[key] for key in ("names", "fractions", "intervals", "voxels"))
        return list(zip(*columns, strict=True))

    def rows(self) -> list[list[Any]]:
        warnings = " ".join(self.summary["warnings"])
        return [
            [self.label, label, name, fraction, *interval, voxels, warnings]
            for label, (name, fraction, interval, voxels) in enumerate(self.classes, start=1)
        ]


def series_csv(heading: str, points: Sequence[Point]) -> str:
    return as_csv([(heading, *COLUMNS), *(row for point in points for row in point.rows())])


def series_page(title: str, heading: str, points: Sequence[Point], has_one_model: bool) -> str:
    """`heading` is what a point is, such as "Scan"."""
    names: Sequence[str] = max((point.summary["names"] for point in points), key=len, default=[])
    shares = np.full((len(names), 3, len(points)), np.nan)  # the fraction, then its interval
    for n, point in enumerate(points):
        for k, (_, fraction, interval, _) in enumerate(point.classes):
            shares[k, :, n] = 100 * np.array([fraction, *interval])
    first = int(not points or isinstance(points[0].label, str))
    steps = np.arange(len(points)) + float(first)
    across = Axis(
        heading + " number" * first, first - 0.2, first + len(points) - 0.8, is_whole=True
    )
    rows = [
        {
            "label": point.label,
            "number": n + first,
            "cells": [percentages(each[1], each[2]) for each in point.classes],
            "remarks": followed(point.summary),
            "warnings": point.summary["warnings"],
            "panel": point.panel,
        }
        for n, point in enumerate(points)
    ]
    phases = [
        {"name": name, "colour": colour(k + 1), "chart": _chart(across, steps, shares[k], k + 1)}
        for k, name in enumerate(names)
    ]
    facts = {"title": title, "heading": heading, "has_one_model": has_one_model}
    return render("series.html", facts, rows=rows, phases=phases, is_numbered=first)


def _chart(across: Axis, steps: np.ndarray, shares: np.ndarray, label: int) -> str:
    """Each phase on its own axis, so that a change of a point can be seen."""
    low, high = np.nanmin(shares), np.nanmax(shares)
    margin = (high - low) / 8 or 0.5
    up = Axis("Fraction (%)", max(low - margin, 0), min(high + margin, 100))
    bars = np.vstack([shares[1:], np.full(len(steps), np.nan)]).T.ravel()
    curves = [Curve(steps, shares[0], colour(label), style) for style in ("line", "dots large")]
    return chart(across, up, [Curve(steps.repeat(3), bars, colour(label), "range"), *curves])
