"""The page of charts for a measured phase."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from smapdask.geometry import Level
from smapdask.measure.interfaces import spanned_axes
from smapdask.measure.scatter import FEWEST_TRUSTED
from smapdask.report import repeat, wording
from smapdask.report.chart import INK, Axis, Curve, chart
from smapdask.report.figures import colour
from smapdask.report.templating import render
from smapdask.report.units import Units

Chart = tuple[str, Markup, str]  # with its heading and its caption
HEADROOM = 1.08


def measured_page(summary: dict[str, Any], level: Level) -> str:
    units, tint = Units.of(level, summary["unit"]), colour(max(summary["labels"][0], 1))
    recipe = summary["recipe"] | summary["inputs"]
    charts = [
        *_thickness(summary, units, tint),
        *_sizes(summary, units, tint),
        *_scatter(summary, units, tint),
    ]
    return render(
        "measured.html",
        summary=summary,
        title=f"{summary['phase']} in {repeat.title(recipe)}",
        size=wording.size(level, units),
        units=units,
        tint=tint,
        axes=spanned_axes(level)[::-1],
        charts=charts,
        command=repeat.command(recipe, "measured-again", "measure"),
    )


def _thickness(summary: dict[str, Any], units: Units, tint: str) -> Iterator[Chart]:
    if not (found := summary.get("thickness")) or found["mean"] is None:
        return
    edges = np.array(found["histogram"]["edges"])
    shares = 100 * np.array(found["histogram"]["voxels"]) / summary["voxels"]
    top = HEADROOM * shares.max()
    mean = Curve(np.full(2, found["mean"]), np.array([0, top]), INK, "dashed")
    across = Axis(f"Local thickness ({units.symbol()})", 0, HEADROOM * edges[-1])
    drawn = chart(
        across, Axis("Share of the phase (%)", 0, top), [*_bars(edges, shares, tint), mean]
    )
    caption = "The diameter of the largest ball in the phase that holds a voxel. Dashed: the mean."
    yield "Local thickness", drawn, caption


def _sizes(summary: dict[str, Any], units: Units, tint: str) -> Iterator[Chart]:
    if not summary.get("objects"):
        return
    sizes = summary["sizes"]
    edges = np.log10(sizes["edges"])
    by_volume, by_number = (100 * np.divide(sizes[k], sum(sizes[k])) for k in ("voxels", "objects"))
    curves = [*_bars(edges, by_volume, tint), _bars(edges, by_number, INK)[1]]
    across = _decades(f"Equivalent diameter ({units.symbol()})", edges)
    up = Axis("Share (%)", 0, HEADROOM * max(*by_volume, *by_number))
    caption = f"Tinted: by {units.bulk}. Dark line: by number. Cut objects count as they are seen."
    yield "Sizes of the objects", chart(across, up, curves), caption


def _scatter(summary: dict[str, Any], units: Units, tint: str) -> Iterator[Chart]:
    scatter = summary.get("scatter", {})
    if not (boxes := [each for each in scatter.get("boxes", ()) if each["deviation"]]):
        return
    edges, means, spreads = np.array([(b["edge"], b["mean"], b["deviation"]) for b in boxes]).T
    x, y = np.log10(edges), np.log10(100 * spreads)
    across = _decades(f"Edge of a box ({units.symbol()})", [*x, np.log10(scatter["specimen_edge"])])

    low, high = 100 * (means - spreads).clip(0), 100 * (means + spreads).clip(max=1)
    whole = np.array([across.low, across.high]), np.full(2, 100 * summary["fraction"])
    curves = [Curve(*whole, INK, "dashed")]
    curves += [Curve(x, end, tint, style) for end in (low, high) for style in ("line", "dots")]
    caption = "The boxes' mean, plus and minus their standard deviation. Dashed: the specimen."
    up = Axis("Fraction (%)", 0, min(HEADROOM * high.max(), 100))
    yield "The fraction in boxes", chart(across, up, curves), caption

    curves, caption = (
        [Curve(x, y, tint), Curve(x, y, tint, "dots")],
        "Among the boxes of each size.",
    )
    if scatter["error"]:
        end = np.log10([scatter["specimen_edge"], 100 * scatter["error"]])
        last = max(n for n, each in enumerate(boxes) if each["boxes"] >= FEWEST_TRUSTED)
        x, y = np.append(x, end[0]), np.append(y, end[1])
        curves.append(Curve(x[[last, -1]], y[[last, -1]], INK, "dashed"))
        caption += " Dashed: carried on to the size of the specimen."
    yield (
        "Is the specimen large enough?",
        chart(across, _decades("Standard deviation (points)", y), curves),
        caption,
    )


def _bars(edges: np.ndarray, heights: np.ndarray, tint: str) -> list[Curve]:
    x, y = edges.repeat(2), np.pad(heights.repeat(2), 1)
    return [Curve(x, y, tint, "area"), Curve(x, y, tint)]


def _decades(title: str, logarithms: Any) -> Axis:
    low = np.floor(min(logarithms))
    return Axis(title, low, max(np.ceil(max(logarithms)), low + 1), is_log=True)
