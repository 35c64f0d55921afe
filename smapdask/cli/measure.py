"""`smapdask measure`."""

from collections.abc import Iterator
from json import dumps
from typing import Any

from smapdask.cli import display
from smapdask.measurement import measure


def main(input: str, json: bool, **options: Any) -> None:
    with display.progress_bars() as progress:
        summary = measure(input, progress=progress, **options).summary()
    for warning in summary["warnings"]:
        progress.note(f"Warning: {warning}")
    display.console().print(dumps(summary) if json else "\n".join(_lines(summary)))


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    yield from summary["findings"]
    yield f"{summary['phase']}: {summary['fraction']:.2%} of the specimen"
    if (error := summary.get("scatter", {}).get("error")) is not None:
        yield f"Error from the specimen's finite size: {100 * error:.2g} points"
    if "objects" in summary:
        along = [axis for axis, does in zip("zyx", summary["percolates"], strict=True) if does]
        yield f"Open: {summary['open_fraction']:.2%}. Closed: {summary['closed_fraction']:.2%}"
        yield f"Objects: {summary['objects']:,}. The largest holds {summary['largest_share']:.1%}"
        yield f"Percolates along: {', '.join(along) or 'no axis'}"
    if (thickness := summary.get("thickness", {})).get("mean"):
        unit = summary["unit"] or ("unit of the voxel size" if summary["spacing"] else "voxel")
        yield f"Thickness ({unit}): mean {thickness['mean']:.4g}, spread {thickness['spread']:.3g}"
    if "table" in summary:
        yield f"Table: {summary['table']}"
    yield f"Report: {summary['report']}"
