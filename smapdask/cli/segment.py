"""`smapdask segment`."""

import sys
from json import dumps
from typing import Any

import smapdask
from smapdask.cli import display
from smapdask.cli.classes_table import print_classes


def main(input: str, json: bool, **options: Any) -> None:
    with display.progress_bars() as progress:
        result = smapdask.segment(input, progress=progress, **options)
    if json or not sys.stdout.isatty():  # or nobody might see them
        for warning in result.warnings:
            progress.note(f"Warning: {warning}")
    if json:
        print(dumps(result.files() | result.summary()))
    else:
        print_classes(result)
