"""`smapdask preview`."""

from json import dumps
from typing import Any

from smapdask.api import preview
from smapdask.cli import display
from smapdask.cli.classes_table import log_warnings, print_classes


def main(input: str, folder: str, json: bool, **options: Any) -> None:
    with display.progress_bars() as progress:
        found = preview(input, folder, progress=progress, **options)
    summary, files = found.summary, found.files()
    log_warnings(summary["warnings"], json)
    if json:
        return print(dumps(files | summary))
    print_classes(summary)
    print(f"This is a preview. {summary['scope']}")
    print(f"Report: {files['report']}")
    print(f"Planes to paint on, for --scribbles: {files['planes']}")
    print(f"Model, for --model: {files['model']}")
