"""`smapdask inspect`."""

import math
from json import dumps
from typing import Any

from rich import filesize

import smapdask
from smapdask.cli import display
from smapdask.options import Options


def main(input: str, json: bool, **overrides: Any) -> None:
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
        _print(facts)


def _print(facts: dict[str, Any]) -> None:
    spacing = facts["spacing"] and display.numbers(facts["spacing"], " x ")
    print(f"Shape (z, y, x)  {' x '.join(map(str, facts['shape']))}")
    print(f"Channels         {facts['channels']}")
    print(f"Type             {facts['dtype']}")
    print(f"Voxel size       {spacing or 'unknown'} {facts['unit'] or ''}")
    print(f"Uncompressed     {filesize.decimal(facts['bytes'])}")
