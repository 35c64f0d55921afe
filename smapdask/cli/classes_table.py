"""The table that closes a run."""

from rich import box
from rich.table import Table

from smapdask.cli.display import console, numbers
from smapdask.report.checks import findings
from smapdask.report.units import percentages
from smapdask.result import Result


def print_warnings(warnings: list[str]) -> None:
    """Above a table, so that whoever copies its numbers has read them."""
    for warning in warnings:
        console().print(f"Warning: {warning}", style="bold yellow")


def print_classes(result: Result) -> None:
    table, summary = Table(box=box.SIMPLE_HEAD), result.summary()
    for heading in ("Class", "Fraction", "Interval", "Voxels", "Mean", "Spread"):
        table.add_column(heading, justify="right", overflow="fold")
    for k in range(result.classes):
        name = f"{k + 1} {result.names[k]}" if result.model.names else str(k + 1)
        share, low, high = percentages(summary["fractions"][k], summary["intervals"][k])
        greys = numbers(result.means[k]), numbers(result.spreads[k])
        table.add_row(name, f"{share}%", f"{low}-{high}%", f"{result.counts[k + 1]:,}", *greys)
    print_warnings(result.warnings)
    console().print(table)
    for line in findings(summary):
        print(line)
    print(f"Written to {result.path}")
    print(f"Report: {result.files()['report']}")
