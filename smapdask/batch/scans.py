"""Finds the scans of a pipeline, among whatever else its wildcards match."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from smapdask.batch.patterns import Fields
from smapdask.batch.pipeline import Pipeline
from smapdask.io.layout import SUMMARY, folder_of

# What copying tools call a file until it is whole, and what desktops leave behind.
NOT_SCANS = re.compile(
    r".*(\.(part|partial|filepart|tmp|crdownload)|~)|thumbs\.db|desktop\.ini|lost\+found", re.I
)


class State(StrEnum):
    NEW = "new"
    SEGMENTED = "segmented"
    FINISHED = "finished"
    WAITING = "waiting"
    OUTDATED = "outdated"
    FAILED = "failed"


@dataclass(eq=False)
class Item:
    """One scan of the series, and how it stands.

    Attributes:
        path: None once the scan has been taken away, and only its result is left.
        guides: Its mask, scribbles and model.
        replace: Whether its result may be replaced.
    """

    label: str
    fields: Fields
    path: Path | None
    output: Path
    guides: dict[str, Path]
    state: State = State.NEW
    reason: str = ""
    replace: bool = False

    @classmethod
    def of(cls, pipeline: Pipeline, fields: Fields, path: Path | None) -> Item:
        guides = {key: template.at(fields) for key, template in pipeline.guides.items()}
        return cls(pipeline.label(fields), fields, path, pipeline.output.at(fields), guides)

    @property
    def inputs(self) -> dict[str, Path]:
        return ({"scan": self.path} if self.path else {}) | self.guides

    def mark(self, state: State, reason: str = "") -> None:
        self.state, self.reason = state, reason


def is_complete(output: Path) -> bool:
    return (folder_of(output) / SUMMARY).exists() and output.exists()


def page_of(table: Path | None) -> Path | None:
    return table and table.with_suffix(".html")


def in_order(item: Item) -> list[str | int]:
    """scan2 comes before scan10."""
    parts = re.split(r"([0-9]+)", item.label)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def find_scans(pipeline: Pipeline) -> list[Item]:
    matched = {path for glob in pipeline.inputs for path in glob.matches()}
    paths = {path for path in matched if _is_scan(pipeline, path)}
    by_output = defaultdict(list)
    for path in sorted(paths, key=str):
        item = Item.of(pipeline, Fields.of(path), path)
        by_output[item.output].append(item)
    for output, rivals in by_output.items():
        for item in rivals if len(rivals) > 1 else ():
            other = rivals[item is rivals[0]]
            fix = "rename or exclude one, or put {folder} in output"
            item.mark(State.FAILED, f"{item.path} and {other.path} both give {output}: {fix}")
    return sorted((item for rivals in by_output.values() for item in rivals), key=in_order)


def _is_scan(pipeline: Pipeline, path: Path) -> bool:
    if NOT_SCANS.fullmatch(path.name) or any(map(path.match, pipeline.exclude)):
        return False
    if path in (pipeline.table, page_of(pipeline.table), pipeline.series_model, pipeline.file):
        return False
    if pipeline.output.at(Fields.of(path)) == path and not is_complete(path):
        return True  # `segment` will refuse it, which is better than passing over it
    ours = (pipeline.output, *pipeline.guides.values())
    if pipeline.output.used and any(each.used and each.root.is_relative_to(path) for each in ours):
        return False  # the folder of all results, or of all masks
    return not any(template.covers(path) for template in ours)
