"""The HTML report, and the short form that a notebook shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from smapdask.fit.rivals import Rival
from smapdask.measure.pictures import Picture, View, grey_ranges
from smapdask.report import figures, repeat, wording
from smapdask.report.checks import checks
from smapdask.report.contents import Contents
from smapdask.report.flaw_charts import flaw_charts
from smapdask.report.panels import Panel, panels
from smapdask.report.templating import render
from smapdask.report.units import Units, percentages

MOST_INTERFACES = 28


def report_page(contents: Contents) -> str:
    summary, model, exhibits = contents.summary, contents.model, contents.exhibits
    shared, ranges = _shared(contents, exhibits.pictures), grey_ranges(model)
    units, is_preview = shared["units"], "sampled_voxels" in summary
    touching = [each for each in summary.get("interfaces", ()) if each["area"]]
    steps, shown_at = _steps([picture.view for picture in exhibits.pictures])
    recipe = summary["recipe"] | summary["inputs"]
    rare = panels(list(exhibits.rare.values()), contents.level, units)
    return render(
        "report.html",
        shared,
        title=repeat.title(recipe),
        is_preview=is_preview,
        left_out=wording.left_out(summary),
        remarks=wording.followed(summary),
        model=model,
        noise=_noise(contents),
        window=ranges[0],
        interfaces=sorted(touching, key=lambda each: -each["area"])[:MOST_INTERFACES],
        more_interfaces=len(touching) > MOST_INTERFACES,
        histograms=[figures.histogram(contents, channel) for channel in range(len(ranges))],
        profile=len(contents.profiles) > 1 and figures.profile(contents, units),
        steps=steps,
        shown_at=shown_at,
        rivals=_rivals(contents, units),
        rare=list(zip(exhibits.rare, rare, strict=True)),
        channels=sorted(zip(ranges, _channels(contents, units), strict=False)),
        evidence=list(_evidence(contents, ranges[0].channel)),
        checks=checks(contents),
        methods=wording.methods(contents, units),
        references=wording.references(contents),
        command=repeat.command(recipe, "phases.ome.zarr" if is_preview else "repeated.ome.zarr"),
        python=repeat.python(recipe),
    )


def notebook_fragment(contents: Contents) -> str:
    """The phases and the middle planes. Its styles are all inline, so none can leak."""
    middles = [
        picture
        for picture in contents.exhibits.pictures
        if picture.view.position == contents.level.shape[picture.view.axis] // 2
        and not picture.view.is_detail
    ]
    return render("notebook.html", _shared(contents, middles))


def _noise(contents: Contents) -> list[float]:
    """The median over the voxels, in each channel. A rare or textured phase has far more."""
    if not (boundary := contents.model.boundary):
        return []
    shares = np.array(contents.summary["fractions"])
    return [
        np.quantile(own, 0.5, weights=shares, method="inverted_cdf") for own in boundary.noise.T
    ]


def _rivals(contents: Contents, units: Units) -> list[tuple[Rival, Panel]]:
    """Each count of classes that was compared, from the fewest."""
    rivals = sorted(contents.exhibits.rivals, key=lambda rival: rival.classes)
    pictures = [
        Picture(View(0, False, (range(1), *map(range, r.labels.shape))), r.greys[None], r.labels)
        for r in rivals
    ]
    return (
        list(zip(rivals, panels(pictures, contents.level, units), strict=True))
        if rivals[1:]
        else []
    )


def _channels(contents: Contents, units: Units) -> list[Panel]:
    """One plane in each channel, if there are several."""
    pictures = [
        Picture(view, greys[index:], labels)
        for view, greys, labels in contents.exhibits.pictures
        for index in range(len(greys) * (len(greys) > 1))
    ]
    return panels(pictures, contents.level, units)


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
    yield from flaw_charts(contents, channel)


def _shared(contents: Contents, pictures: list[Picture]) -> dict[str, Any]:
    summary = contents.summary
    units = Units.of(contents.level, summary["unit"])
    keys = ("name", "fraction", "voxel", "volume", "surface", "specific_surface", "mean", "spread")
    phases = [
        {key: summary[f"{key}s"][k] for key in keys if f"{key}s" in summary}
        | {"colour": figures.colour(k + 1), "percent": percentages(fraction, interval)}
        for k, (fraction, interval) in enumerate(
            zip(summary["fractions"], summary["intervals"], strict=True)
        )
    ]
    return {
        "summary": summary,
        "units": units,
        "size": wording.size(contents.level, units),
        "phases": phases,
        "panels": panels(pictures, contents.level, units),
    }
