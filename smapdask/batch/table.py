"""The table of fractions, and their page: all scans whose results stand."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smapdask.batch import measuring
from smapdask.batch.scans import Item, State, page_of
from smapdask.errors import InputError, reading
from smapdask.io.layout import SUMMARY, folder_of
from smapdask.io.places import UNFINISHED, is_remote, remove, write_whole
from smapdask.report.series import COLUMNS, PAGE_MARK, Point, series_csv, series_page


class Table:
    """Keeps the table and the page up to date.

    Attributes:
        page: None without a table, or if a file of the user's has that name.
        measured: With `measures`, the summary for each result; None until it is measured.
        locked: Those of the two that another program holds, as a spreadsheet does on Windows.
    """

    def __init__(
        self, path: Path | None, has_one_model: bool, measures: measuring.Measuring | None = None
    ) -> None:
        self.path, self.page, self.has_one_model = path, page_of(path), has_one_model
        self.measures, self.measured = measures, dict[Item, dict[str, Any] | None]()
        self.locked: dict[Path, None] = {}
        self._summaries: dict[Item, dict[str, Any]] = {}
        heading = _content(path).decode("utf-8-sig", "replace").splitlines()[:1]
        known = ([",".join(("scan", *COLUMNS, *more))] for more in ((), measuring.COLUMNS))
        if heading and heading not in known:
            raise InputError(
                f"{path} has other columns than smapdask writes, so it is not replaced: "
                "move it away, or name another table"
            )
        if (page := _content(self.page)) and PAGE_MARK.encode() not in page:
            self.page = None

    def read_results(self, items: Sequence[Item]) -> None:
        for item in items:
            if item.state in (State.FINISHED, State.SEGMENTED) and item not in self._summaries:
                try:
                    with reading(file := folder_of(item.output) / SUMMARY):
                        summary = json.loads(file.read_bytes())
                        _point(item, summary).rows()
                    self._summaries[item] = summary
                    if self.measures:
                        self.measured[item] = self.measures.standing(item.output)
                except InputError as error:
                    item.mark(State.FAILED, str(error))

    def summary(self, item: Item) -> dict[str, Any] | None:
        return self._summaries.get(item)

    def write(self, items: Sequence[Item]) -> None:
        self.read_results(items)
        if not self.path:
            return
        listed = [item for item in items if item in self._summaries]
        points = [_point(item, self._summaries[item]) for item in listed]
        measured = [self.measured.get(item) for item in listed]
        text = (
            measuring.table_csv(points, measured) if self.measures else series_csv("scan", points)
        )
        # Excel needs the byte-order mark to show accents; scripts trip over it.
        self._replace(self.path, text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))
        if self.page:
            page = series_page(self.path.stem, "Scan", points, self.has_one_model)
            self._replace(self.page, page.encode(errors="replace"))

    def _replace(self, path: Path, content: bytes) -> None:
        self.locked.pop(path, None)
        try:
            if content != _content(path):
                write_whole(path, content)
        except PermissionError:
            if is_remote(path) or not path.exists():
                raise
            remove(path.with_name(path.name + UNFINISHED))
            self.locked[path] = None


def _content(path: Path | None) -> bytes:
    with reading(path):
        return path.read_bytes() if path and path.exists() else b""


def _point(item: Item, summary: dict[str, Any]) -> Point:
    unchecked = [item.reason] if item.state is State.FINISHED and item.reason else []
    return Point(item.label, summary | {"warnings": [*summary["warnings"], *unchecked]})
