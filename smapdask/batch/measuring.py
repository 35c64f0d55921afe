"""The `measure` key of a pipeline file: one phase of each result, and its columns in the table."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from smapdask.config.measure_options import MeasureOptions
from smapdask.config.options import Options
from smapdask.config.settings import Setting
from smapdask.errors import InputError
from smapdask.io.layout import SUMMARY, folder_of
from smapdask.job.measuring_request import digest_of
from smapdask.measurement import measure
from smapdask.report import series
from smapdask.report.measured_files import MEASURED
from smapdask.report.tables import as_csv
from smapdask.runtime.progress import Progress

MEASURE_KEYS = tuple(each.name for each in fields(MeasureOptions))
MEASURED_SUFFIX = ".measured"
SHARED_OPTIONS = ("chunks", "workers", "memory", "scratch")  # the series' cluster is the active one
# By each column's heading, where its value is in the summary.
COLUMNS: dict[str, tuple[str | int, ...]] = {
    "measured_phase": ("phase",),
    "objects": ("objects",),
    "open_fraction": ("open_fraction",),
    "closed_fraction": ("closed_fraction",),
    "largest_share": ("largest_share",),
    **{f"percolates_{name}": ("percolates", axis) for axis, name in enumerate("zyx")},
    "thickness_mean": ("thickness", "mean"),
    "thickness_spread": ("thickness", "spread"),
    "unit": ("unit",),
    "size_error": ("scatter", "error"),
    "measured_warnings": ("warnings",),
}


@dataclass(frozen=True)
class Measuring:
    """What is `asked` of each result, and the `options` of the run that segments them."""

    asked: MeasureOptions
    options: Options

    @classmethod
    def parse(cls, setting: Setting, options: Options) -> Measuring:
        given = {key: ",".join(each.texts()) for key, each in setting.section(MEASURE_KEYS).items()}
        if "phase" not in given:
            setting.refuse("needs the key phase")
        try:
            asked = MeasureOptions(**given)  # type: ignore[arg-type]
        except InputError as error:
            setting.refuse(f"is wrong: {error}")
        for word in asked.phase if options.names else ():
            if not (word.isdecimal() or word in (options.names or ())):
                setting.refuse(f"asks for the phase {word}, which is not among segment.names")
        return cls(asked, options)

    def standing(self, output: Path) -> dict[str, Any] | None:
        """The summary beside a result, if it was measured of that result, and as is asked now."""
        try:
            summary = json.loads((measured_of(output) / MEASURED).read_bytes())
            segmented = json.loads((folder_of(output) / SUMMARY).read_bytes())
            made = summary["recipe"] | {"input": None}, summary["result"]
        except FileNotFoundError, ValueError, KeyError:
            return None
        recipe = json.loads(json.dumps(self.asked.given())) | {"input": None}
        return summary if made == (recipe, digest_of(segmented)) else None

    def run(self, output: Path, progress: Progress) -> dict[str, Any]:
        """What it replaces can be measured again at any time, so that needs no `overwrite`."""
        options = asdict(self.asked) | {key: getattr(self.options, key) for key in SHARED_OPTIONS}
        found = measure(
            output, output=measured_of(output), overwrite=True, progress=progress, **options
        )
        for warning in found.warnings:
            progress.note(f"Warning: {warning}")
        return found.summary()


def measured_of(output: Path) -> Path:
    return output.with_name(output.name + MEASURED_SUFFIX)


def table_csv(points: Sequence[series.Point], measured: Sequence[dict[str, Any] | None]) -> str:
    """The series' table, with more columns in the rows of the measured phase."""
    rows = (
        row + _cells(summary, label)
        for point, summary in zip(points, measured, strict=True)
        for label, row in enumerate(point.rows(), start=1)
    )
    return as_csv([("scan", *series.COLUMNS, *COLUMNS), *rows])


def _cells(summary: dict[str, Any] | None, label: int) -> list[Any]:
    if not (summary and label in summary["labels"]):
        return [None] * len(COLUMNS)
    return [_cell(summary, keys) for keys in COLUMNS.values()]


def _cell(value: Any, keys: Sequence[str | int]) -> Any:
    for key in keys:
        if isinstance(value, dict) and key not in value:
            return None
        value = value[key]
    return " ".join(value) if isinstance(value, list) else value
