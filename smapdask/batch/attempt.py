"""Segments one scan of a series, and records how that ended."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import smapdask
from smapdask.batch.arrival import GROWING, snapshot
from smapdask.batch.fingerprints import Fingerprint
from smapdask.batch.records import NO_RESULT, Record, identity
from smapdask.batch.scans import Item, State, is_complete
from smapdask.batch.standing import Standing
from smapdask.config.options import Options
from smapdask.errors import InputError
from smapdask.io.locks import Taken
from smapdask.io.scan_files import open_scan
from smapdask.runtime.progress import Progress


def open_inputs(item: Item, watched: str | None, options: Options) -> dict[str, Sequence[Path]]:
    """The files of each input. If one cannot be opened, the item is marked instead."""
    try:
        for role, path in item.inputs.items():
            if not path.exists():
                raise InputError(f"its {role} {path} does not exist")
        images = {role: item.inputs.get(role) for role in ("scan", "mask", "scribbles")}
        scan, mask, scribbles = images.values()
        volumes = zip(images, open_scan(scan, mask, scribbles, options), strict=True)
        return {role: volume.sources for role, volume in volumes if volume}
    except Exception as error:
        mark_error(item, error, snapshot(item) != watched)
        return {}


def attempt(item: Item, watched: str | None, standing: Standing, progress: Progress) -> None:
    """`watched` is how its files looked when they were found to be whole, perhaps hours ago."""
    if snapshot(item) != watched:
        return item.mark(State.WAITING, GROWING)
    if not (sources := open_inputs(item, watched, standing.pipeline.options)):
        return
    record, inputs = _begin(item, standing), item.inputs
    try:
        record.inputs = {key: Fingerprint.of(inputs[key], sources.get(key, ())) for key in inputs}
        standing.records.save(item.label, record)
        result = smapdask.segment(item.path, progress=progress, **_arguments(item, standing))
    except KeyboardInterrupt:  # or a time limit, which is no fault of the scan's
        if record.inputs:
            standing.records.save(item.label, replace(record, tries=0))
        raise
    except Exception as error:  # whatever one scan raises, the others are still wanted
        untouched = all(mark.is_untouched(inputs[role]) for role, mark in record.inputs.items())
        mark_error(item, error, snapshot(item) != watched or not untouched)
        record.result = NO_RESULT
    else:
        _conclude(item, record, standing)
        for warning in result.warnings:
            progress.note(f"Warning: {warning}")
    if record.inputs:
        standing.known[item.label] = record = replace(record, tries=0)
        standing.records.save(item.label, record)


def _conclude(item: Item, record: Record, standing: Standing) -> None:
    if not all(mark.renewed(item.inputs[role]) for role, mark in record.inputs.items()):
        record.replaces, record.premature = identity(item.output), True
        return item.mark(State.WAITING, GROWING)
    if standing.model and not standing.model.identity:
        standing.model.take_from(item.output)
    record.result, record.replaces, record.premature = identity(item.output), None, False
    item.mark(State.SEGMENTED)


def mark_error(item: Item, error: Exception, has_changed: bool) -> None:
    if isinstance(error.__cause__, Taken):
        item.mark(State.WAITING, str(error))
    elif has_changed:
        item.mark(State.WAITING, GROWING)
    else:
        expected = isinstance(error, InputError | OSError)
        item.mark(State.FAILED, " ".join((str(error) if expected else repr(error)).split()))


def _begin(item: Item, standing: Standing) -> Record:
    record = Record(item.fields, standing.options, tries=1)
    record.replaces = identity(item.output) if item.replace and is_complete(item.output) else None
    if earlier := standing.known.get(item.label):
        record.tries += earlier.tries if earlier.result is None else 0
        record.premature = earlier.premature and earlier.replaces == record.replaces
    return record


def _arguments(item: Item, standing: Standing) -> dict[str, Any]:
    pipeline, model = standing.pipeline, standing.model
    arguments = {
        each.name: getattr(pipeline.options, each.name) for each in fields(pipeline.options)
    }
    arguments |= {"mask": pipeline.mask_keyword} if pipeline.mask_keyword else {}
    arguments |= {"model": model.path} if model and model.identity else {}
    # The series' cluster is the active one.
    arguments |= {"scheduler": None, "cluster": None, "overwrite": item.replace}
    return arguments | item.guides | {"output": item.output}
