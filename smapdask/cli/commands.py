"""What each command does, given its parsed arguments."""

import math
from json import dumps
from pathlib import Path
from typing import Any

import smapdask
from smapdask.cli import display
from smapdask.options import Options


def segment(input: str, json: bool, **options: Any) -> None:
    with display.progress_bars() as progress:
        result = smapdask.segment(input, progress=progress, **options)
    for warning in result.warnings:
        progress.note(f"Warning: {warning}")
    if json:
        print(dumps(result.files() | result.summary()))
    else:
        display.print_classes(result)


def inspect(input: str, json: bool, **overrides: Any) -> None:
    Options(**overrides)
    volume = smapdask.open_volume(input, **overrides)
    facts = {
        "shape": volume.shape,
        "channels": volume.channels,
        "dtype": volume.dtype.name,
        "spacing": volume.spacing,
        "unit": volume.unit,
        "bytes": math.prod(volume.shape) * volume.voxel_bytes,
    }
    if json:
        print(dumps(facts))
    else:
        display.print_facts(facts)


def demo(folder: str) -> None:
    from smapdask.cli import demo

    with display.progress_bars() as progress:
        result, wrong, wrong_by_threshold = demo.run(Path(folder), progress)
    display.print_classes(result)
    print(f"Error: {wrong:.2%} of the voxels; the best plain thresholds: {wrong_by_threshold:.2%}.")
