"""Fills the HTML templates."""

from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from smapdask.report.units import figure


def render(name: str, *values: dict[str, Any], **more: Any) -> str:
    return _environment().get_template(name).render(*values, **more)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("smapdask.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is rendered once
    )
    environment.filters |= {"figure": figure, "share": "{:.3%}".format, "count": "{:,}".format}
    style = files(__package__).joinpath("templates/report.css").read_text("utf-8")
    environment.globals["style"] = Markup(style)
    return environment
