"""The HTML report, and the short form that a notebook shows."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import Any

import jinja2
from markupsafe import Markup

from smapdask.measure.pictures import Picture, View, grey_window
from smapdask.report import figures, wording
from smapdask.report.checks import checks
from smapdask.report.contents import Contents
from smapdask.report.panels import panels
from smapdask.report.units import Units, figure, percentages

MOST_HISTOGRAMS = 4
MOST_INTERFACES = 28


def report_page(contents: Contents) -> str:
    summary, model = contents.summary, contents.model
    shared, window = _shared(contents, contents.exhibits.pictures), grey_window(model)
    units, others = shared["units"], set(range(len(model.grey_scales))) - {window.channel}
    channels = sorted([window.channel, *sorted(others)[: MOST_HISTOGRAMS - 1]])
    touching = [each for each in summary["interfaces"] if each["area"]]
    steps, shown_at = _steps([picture.view for picture in contents.exhibits.pictures])
    return _template("report.html").render(
        shared,
        title=PurePath(str(summary["recipe"].get("input", ""))).name,
        model=model,
        window=window,
        interfaces=sorted(touching, key=lambda each: -each["area"])[:MOST_INTERFACES],
        more_interfaces=len(touching) > MOST_INTERFACES,
        histograms=[figures.histogram(contents, channel) for channel in channels],
        profile=len(contents.profiles) > 1 and figures.profile(contents, units),
        steps=steps,
        shown_at=shown_at,
        evidence=list(_evidence(contents, window.channel)),
        style=Markup(files(__package__).joinpath("templates/report.css").read_text("utf-8")),
        checks=checks(contents),
        methods=wording.methods(contents, units),
        command=wording.command(summary["recipe"]),
    )


def notebook_fragment(contents: Contents) -> str:
    """The phases and the middle planes. Its styles are all inline, so none can leak."""
    middles = [
        picture
        for picture in contents.exhibits.pictures
        if picture.view.position == contents.level.shape[picture.view.axis] // 2
        and not picture.view.is_detail
    ]
    return _template("notebook.html").render(_shared(contents, middles))


def _steps(views: list[View]) -> tuple[int, dict[View, str]]:
    """How many positions there are, and the CSS classes of those at which each view shows."""
    planes = {a: sorted({v.position for v in views if v.axis == a}) for a in range(3)}
    steps, classes = max(map(len, planes.values())), {}
    for view in views:
        own = planes[view.axis]
        chosen = [own[(2 * step + 1) * len(own) // (2 * steps)] for step in range(steps)]
        classes[view] = " ".join(f"step{n}" for n, at in enumerate(chosen) if at == view.position)
    return steps, classes


def _evidence(contents: Contents, channel: int) -> Iterator[tuple[str, Markup, str]]:
    """The heading, chart and caption of each check that has something to draw."""
    if len(changes := contents.summary["changes"]) > 1:
        yield "Passes", figures.convergence(changes), "Dashed: the tolerance."
    if contents.has_jumped or contents.summary["class_count"]:
        caption = "One line a chain. A phase and its blurred edges often take several Gaussians."
        yield "The sampler's chains", figures.chains(contents), caption
    uneven, shape = contents.exhibits.uneven, contents.level.shape
    if uneven and uneven.drift is not None:
        yield "Drift taken out", figures.drift(uneven.drift[channel]), "At the median grey."
    if uneven and uneven.shading is not None:
        caption = "At the median grey, through the centre. Solid: x. Dashed: y."
        caption += " Dotted: z." * (shape[0] > 1)
        yield "Shading taken out", figures.shading(uneven.shading[channel], shape), caption


def _shared(contents: Contents, pictures: list[Picture]) -> dict[str, Any]:
    summary = contents.summary
    units = Units.of(contents.level, summary["unit"])
    phases = [
        {key: summary[f"{key}s"][k] for key in ("name", "fraction", "voxel", "volume", "surface")}
        | {"means": summary["means"][k], "spreads": summary["spreads"][k]}
        | {"colour": figures.colour(k + 1), "percent": percentages(fraction, interval)}
        for k, (fraction, interval) in enumerate(
            zip(summary["fractions"], summary["intervals"], strict=True)
        )
    ]
    return {
        "summary": summary,
        "units": units,
        "size": wording.size(contents, units),
        "phases": phases,
        "panels": panels(pictures, contents.level, units, contents.model.classes),
    }


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("smapdask.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is rendered once
    )
    environment.filters |= {"figure": figure, "share": "{:.3%}".format, "count": "{:,}".format}
    return environment.get_template(name)
