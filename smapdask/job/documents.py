"""The small files beside the labels."""

import json
from pathlib import Path

from smapdask.io import layout
from smapdask.report import tables
from smapdask.result import Result

TRACES_VERSION = 1


def write_documents(result: Result, folder: Path) -> None:
    contents = result.contents()
    texts = {
        layout.MODEL: result.model.to_json(),
        layout.SUMMARY: json.dumps(contents.summary, indent=1) + "\n",
        layout.PHASES: tables.phases_csv(contents),
        layout.INTERFACES: tables.interfaces_csv(contents),
        layout.PROFILES: tables.profiles_csv(contents),
        layout.REPORT: result.report(),
    }
    if result.traces:
        texts[layout.TRACES] = (
            json.dumps({"version": TRACES_VERSION, "chains": result.traces}) + "\n"
        )
    for name, text in texts.items():
        # A file's name need not be valid Unicode.
        (folder / name).write_bytes(text.encode(errors="replace"))
