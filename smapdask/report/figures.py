"""The charts of the report."""

import math

import numpy as np
from markupsafe import Markup
from scipy.special import ndtr

from smapdask.io.ome_labels import class_colour
from smapdask.report.chart import INK, Axis, Curve, chart
from smapdask.report.contents import Contents
from smapdask.report.units import Units

BINS = 128
TAIL = 5e-4  # of each class, left beyond the ends of the histogram
MOST_POINTS = 400
PALE = "#9aa4b1"
STYLES = ("line", "dashed", "dots")


def colour(label: int) -> str:
    return "#" + bytes(class_colour(label)).hex()


def histogram(contents: Contents, channel: int) -> tuple[Markup, Markup]:
    """On a linear and a logarithmic axis: all voxels, each class's, and its fitted density."""
    model, counts = contents.model, contents.exhibits.histograms[channel]
    cuts = _bin_cuts(counts)
    below = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))[:, cuts.clip(0, counts.shape[1])]
    shares = 100 * np.diff(below) / counts.sum()
    edges = model.grey_scales[channel].decode(cuts - 0.5)
    steps, middles = edges.repeat(2)[1:-1], (edges[1:] + edges[:-1]) / 2
    curves = [Curve(steps, shares.sum(axis=0).repeat(2), PALE, "area")]
    for k, (mixture, share) in enumerate(
        zip(model.mixtures, contents.summary["fractions"], strict=True)
    ):
        spreads = np.sqrt(mixture.covariances[:, channel, channel])
        fitted = np.diff(
            ndtr((edges[:, None] - mixture.means[:, channel]) / spreads) @ mixture.weights
        )
        curves.append(Curve(steps, shares[k].repeat(2), colour(k + 1), "area"))
        curves.append(Curve(middles, 100 * share * fitted, colour(k + 1)))
    title = "Grey value" + f", channel {channel}" * (len(model.grey_scales) > 1)
    across, top = Axis(title, edges[0], edges[-1]), curves[0].y.max()
    least = math.log10(shares.max(axis=1)[counts.any(axis=1)].min()) - 2.5
    logs = [each._replace(y=np.log10(each.y + 1e-300)) for each in curves]
    logs = [
        c._replace(y=np.where(c.y < least, np.nan, c.y)) if c.style == "line" else c for c in logs
    ]
    return (
        chart(across, Axis("Voxels (%)", 0, 1.08 * top), curves),
        chart(across, Axis("Voxels (%)", least, math.log10(2 * top), is_log=True), logs),
    )


def _bin_cuts(counts: np.ndarray) -> np.ndarray:
    """Each bin holds as many teeth as the next, if the histogram is a comb."""
    counts = counts[counts.any(axis=1)]
    shares = counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
    first, last = (shares > TAIL).argmax(axis=1).min(), (shares >= 1 - TAIL).argmax(axis=1).max()
    gaps = np.diff(np.flatnonzero(counts[:, first : last + 1].any(axis=0)))
    tooth = gaps[gaps <= np.median(gaps) + 1].mean() if len(gaps) > BINS / 8 else 1
    width = tooth * math.ceil((last + 1 - first) / tooth / BINS)
    return np.rint(np.arange(first - 2 * width - tooth // 2, last + 3 * width, width)).astype(int)


def profile(contents: Contents, units: Units) -> Markup:
    depth, step = len(contents.profiles), contents.level.spacing[0]
    starts = np.arange(0, depth, math.ceil(depth / MOST_POINTS))
    counts = np.add.reduceat(contents.profiles, starts)
    first = contents.summary["offset"][0]
    z = first + (starts + np.append(starts[1:], depth) - 1) / 2
    with np.errstate(invalid="ignore"):
        shares = 100 * counts / counts.sum(axis=1, keepdims=True)
    curves = [Curve(z * step, row, colour(k + 1)) for k, row in enumerate(shares.T)]
    up = Axis("Fraction (%)", 0, min(1.15 * np.nanmax(shares), 100))
    across = Axis(f"z ({units.symbol()})", first * step, (first + depth - 1) * step)
    return chart(across, up, curves)


def convergence(changes: list[float]) -> Markup:
    passes, y = np.arange(1.0, len(changes) + 1), np.array(changes)
    ends = np.array([0.5, len(changes) + 0.5])
    curves = [
        Curve(ends, np.ones(2), PALE, "dashed"),
        Curve(passes, y),
        Curve(passes, y, INK, "dots"),
    ]
    up = Axis("Change in the means", 0, 1.15 * max(1, *changes))
    return chart(Axis("Pass", ends[0], ends[1], is_whole=True), up, curves)


def chains(contents: Contents) -> Markup:
    """The number of Gaussians in each chain, set a little apart so that all can be seen."""
    counts = [np.array(trace["k"]) for trace in contents.traces]
    curves = [
        Curve(
            np.arange(1.0, len(k) + 1),
            k + 0.05 * (i - (len(counts) - 1) / 2),
            (INK, PALE)[i % 2],
            STYLES[i // 2 % 2],
        )
        for i, k in enumerate(counts)
    ]
    across = Axis("Iteration", 1, max(map(len, counts)), is_whole=True)
    return chart(across, Axis("Gaussians", 0, max(map(max, counts)) + 1, is_whole=True), curves)
