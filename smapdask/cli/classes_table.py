"""The table that closes a run."""

from rich import box
from rich.table import Table

from smapdask.cli.display import console, numbers
from smapdask.result import Result

FINDINGS = {
    "non_finite_voxels": "  NaN or infinite: {:,}",
    "padding_voxels": "  padding of one exact value: {:,}",
    "cylinder": "  outside a cylinder of radius {0[radius]:.1f} voxels",
    "saturated_voxels": "Saturated: {:,} voxels",
    "hot_voxels": "Hot pixels, replaced by their neighbours' median: {:,}",
    "drift": "Drift from slice to slice, corrected: {:.1%} of the grey range",
    "shading": "Shading, corrected: {:.1%} of the grey range",
}


def print_classes(result: Result) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in ("Class", "Fraction", "Voxels", "Mean", "Spread"):
        table.add_column(heading, justify="right", overflow="fold")
    columns = result.fractions, result.counts[1:], result.means, result.spreads
    for index, (fraction, voxels, mean, spread) in enumerate(zip(*columns, strict=True)):
        name = f"{index + 1} {result.names[index]}" if result.model.names else str(index + 1)
        table.add_row(name, f"{fraction:.3%}", f"{voxels:,}", numbers(mean), numbers(spread))
    console().print(table)
    if result.counts[0]:
        print(f"Left out, with label 0: {result.counts[0]:,} voxels")
    for key, line in FINDINGS.items():
        if result.findings.get(key):
            print(line.format(result.findings[key]))
    if result.unfit >= 0.0005:
        print(f"Voxels that fit no class: {result.unfit:.2%}")
    print(f"Written to {result.path}")
