"""The table that closes a run."""

import math
import sys
from typing import Any

from rich import box
from rich.table import Table

from smapdask.cli.display import console, numbers
from smapdask.report.checks import findings
from smapdask.report.units import percentages
from smapdask.report.wording import followed
from smapdask.result import Result
from smapdask.series import Series


def log_warnings(warnings: list[str], is_json: bool) -> None:
    """On standard error, unless a person sees them above the table."""
    for warning in warnings if is_json or not sys.stdout.isatty() else ():
        console(stderr=True).print(f"Warning: {warning}")


def print_result(result: Result | Series) -> None:
    (_print_times if isinstance(result, Series) else print_classes)(result.summary())
    print(f"Written to {result.path}")
    print(f"Report: {result.files()['report']}")


def print_classes(summary: dict[str, Any]) -> None:
    rows = []
    for k, name in enumerate(summary["names"]):
        label = str(k + 1) if name == f"class {k + 1}" else f"{k + 1} {name}"
        share, low, high = percentages(summary["fractions"][k], summary["intervals"][k])
        greys = (
            numbers(math.nan if value is None else value for value in summary[key][k])
            for key in ("means", "spreads")
        )
        rows.append([label, f"{share}%", f"{low}-{high}%", f"{summary['voxels'][k]:,}", *greys])
    _print_table(summary, ["Class", "Fraction", "Interval", "Voxels", "Mean", "Spread"], rows)
    for line in (*findings(summary), *followed(summary)):
        print(line)


def _print_times(summary: dict[str, Any]) -> None:
    rows = [
        [str(time), *(f"{percentages(*each)[0]}%" for each in zip(*point, strict=True))]
        for time, point in enumerate(zip(summary["fractions"], summary["intervals"], strict=True))
    ]
    _print_table(summary, ["Time", *summary["names"]], rows)


def _print_table(summary: dict[str, Any], headings: list[str], rows: list[list[str]]) -> None:
    """Warnings come first, so that whoever copies the numbers has read them."""
    for warning in summary["warnings"]:
        console().print(f"Warning: {warning}", style="bold yellow")
    table = Table(box=box.SIMPLE_HEAD)
    for heading in headings:
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console().print(table)
