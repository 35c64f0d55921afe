"""`smapdask segment`."""

from json import dumps
from typing import Any

import smapdask
from smapdask.cli import display
from smapdask.cli.classes_table import log_warnings, print_result


def main(input: str, json: bool, **options: Any) -> None:
    with display.progress_bars() as progress:
        result = smapdask.segment(input, progress=progress, **options)
    log_warnings(result.warnings, json)
    if json:
        print(dumps(result.files() | result.summary()))
    else:
        print_result(result)
