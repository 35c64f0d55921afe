"""The table of fractions: a row for each class of each scan whose result stands."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smapdask.batch.scans import Item, State
from smapdask.errors import InputError, reading
from smapdask.io.layout import SUMMARY, folder_of
from smapdask.io.places import write_whole
from smapdask.report.tables import as_csv

COLUMNS = (
    "scan",
    "class",
    "name",
    "fraction",
    "fraction_low",
    "fraction_high",
    "voxels",
    "warnings",
)


class Table:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._summaries: dict[Item, dict[str, Any]] = {}
        with reading(path):
            self._written = path.read_bytes() if path and path.exists() else b""
        heading = self._written.decode("utf-8-sig", "replace").splitlines()[:1]
        if heading not in ([], [",".join(COLUMNS)]):
            raise InputError(
                f"{path} has other columns than smapdask writes, so it is not replaced: "
                "move it away, or name another table"
            )

    def read_results(self, items: Sequence[Item]) -> None:
        for item in items:
            if item.state in (State.FINISHED, State.SEGMENTED) and item not in self._summaries:
                try:
                    with reading(file := folder_of(item.output) / SUMMARY):
                        summary = json.loads(file.read_bytes())
                        _rows(item, summary)
                    self._summaries[item] = summary
                except InputError as error:
                    item.mark(State.FAILED, str(error))

    def summary(self, item: Item) -> dict[str, Any] | None:
        return self._summaries.get(item)

    def write(self, items: Sequence[Item]) -> None:
        self.read_results(items)
        if not self.path:
            return
        listed = (item for item in items if item in self._summaries)
        text = as_csv([COLUMNS, *(row for i in listed for row in _rows(i, self._summaries[i]))])
        # Excel needs the byte-order mark to show accents; scripts trip over it.
        content = text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")
        if content != self._written:
            write_whole(self.path, content)
            self._written = content


def _rows(item: Item, summary: dict[str, Any]) -> list[list[Any]]:
    intervals = summary.get("intervals") or [(None, None)] * summary["classes"]
    unchecked = item.reason if item.state is State.FINISHED else ""
    warnings = " ".join([*summary["warnings"], unchecked]).strip()
    classes = zip(summary["names"], summary["fractions"], intervals, summary["voxels"], strict=True)
    return [
        [item.label, label, name, fraction, *interval, voxels, warnings]
        for label, (name, fraction, interval, voxels) in enumerate(classes, start=1)
    ]
