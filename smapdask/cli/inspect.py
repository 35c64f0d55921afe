"""`smapdask inspect`."""

import math
from json import dumps
from typing import Any

from smapdask.cli.display import numbers
from smapdask.config.options import Options, mask_keyword
from smapdask.errors import size_text
from smapdask.io.scan_files import open_scan
from smapdask.job.plan import make_plan
from smapdask.runtime.machine import worker_threads
from smapdask.scanner.scan import Scan


def main(input: str, json: bool, mask: str | None, scribbles: str | None, **given: Any) -> None:
    given.pop("model")
    options = Options(**given)
    scan = Scan(*open_scan(input, None if mask_keyword(mask) else mask, scribbles, options))
    volume, plan = scan.image, make_plan(scan, options, worker_threads(None, options.workers))
    facts = {
        "shape": volume.shape,
        "channels": volume.channels,
        "dtype": volume.dtype.name,
        "spacing": volume.spacing,
        "unit": volume.unit,
        "bytes": math.prod(volume.shape) * volume.voxel_bytes,
        "memory_bytes": plan.memory_bytes,
        "scratch_bytes": plan.scratch_bytes,
        "workers": plan.threads,
        "notes": volume.notes,
        "findings": volume.findings,
    }
    print(dumps(facts) if json else _text(facts))


def _text(facts: dict[str, Any]) -> str:
    spacing = facts["spacing"] and f"{numbers(facts['spacing'], ' x ')} {facts['unit'] or ''}"
    rows = {
        "Shape (z, y, x)": " x ".join(map(str, facts["shape"])),
        "Channels": facts["channels"],
        "Type": facts["dtype"],
        "Voxel size": spacing or "unknown",
        "Uncompressed": size_text(facts["bytes"]),
        "Memory": f"at most {size_text(facts['memory_bytes'])}, with --workers {facts['workers']}",
        "Scratch disk": f"about {size_text(facts['scratch_bytes'])}",
    }
    table = (f"{name:17}{value}" for name, value in rows.items())
    return "\n".join([*table, *facts["findings"], *facts["notes"]])
