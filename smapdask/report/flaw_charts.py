"""For each flaw that was corrected, what the classes left unexplained before and after."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from smapdask.report.chart import Axis, Curve, chart
from smapdask.report.contents import Contents
from smapdask.report.figures import PALE
from smapdask.scanner.flaws import FLAWS

CAPTION = "Offsets from each phase's grey, along the worst line. Pale: before. Dark: after."


def flaw_charts(contents: Contents, channel: int) -> Iterator[tuple[str, Markup, str]]:
    """The heading, chart and caption of each."""
    if not (brightness := contents.exhibits.uneven):
        return
    for term in brightness.terms[channel]:
        if term.profile:
            title, positions, before, after = term.profile
            offsets = np.array([before, after]) * brightness.scales[channel].step
            reach = 1.1 * np.nanmax(np.abs(offsets))
            curves = [Curve(positions, offsets[0], PALE), Curve(positions, offsets[1])]
            across, up = (
                Axis(title, positions[0], positions[-1]),
                Axis("Grey offset", -reach, reach),
            )
            yield FLAWS[term.flaw].title, chart(across, up, curves), CAPTION
