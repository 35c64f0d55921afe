"""The small files beside the labels."""

import json
from pathlib import Path

from smapdask.io.layout import MODEL, SUMMARY, TRACES
from smapdask.result import Result

TRACES_VERSION = 1


def write_documents(result: Result, folder: Path) -> None:
    (folder / MODEL).write_text(result.model.to_json())
    (folder / SUMMARY).write_text(json.dumps(result.summary(), indent=1) + "\n")
    if result.traces:
        traces = {"version": TRACES_VERSION, "chains": result.traces}
        (folder / TRACES).write_text(json.dumps(traces) + "\n")
