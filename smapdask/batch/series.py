"""One run of a pipeline: survey, segment what is new, and keep the table up to date."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from smapdask.batch.arrival import hold_back_unsettled
from smapdask.batch.attempt import attempt, mark_error, open_inputs
from smapdask.batch.pipeline import Pipeline
from smapdask.batch.records import Records
from smapdask.batch.scans import Item, State
from smapdask.batch.standing import Standing
from smapdask.batch.table import Table
from smapdask.cluster.connection import connect
from smapdask.errors import InputError
from smapdask.io.locks import Taken, locked
from smapdask.io.places import is_remote
from smapdask.runtime.progress import Progress

RUN_VERSION = 1
SUSPECT_TRIES = 2


@dataclass(frozen=True)
class Run:
    """How one run of a pipeline ended.

    Attributes:
        busy: Whether another run of the pipeline was at work, so that this one did nothing.
    """

    table: Table
    items: list[Item] = field(default_factory=list)
    dry_run: bool = False
    busy: bool = False

    @property
    def faults(self) -> list[Item]:
        return [item for item in self.items if item.state in (State.FAILED, State.OUTDATED)]

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON."""
        scans = [
            {
                "scan": item.label,
                "state": item.state.value,
                "reason": item.reason or None,
                "input": item.path and str(item.path),
                "output": str(item.output),
                "fractions": (self.table.summary(item) or {}).get("fractions"),
            }
            for item in self.items
        ]
        about = {"version": RUN_VERSION, "dry_run": self.dry_run, "busy": self.busy}
        files = {"table": self.table.path, "page": self.table.page}
        return about | {key: path and str(path) for key, path in files.items()} | {"scans": scans}


def run_pipeline(
    file: str | PathLike[str], dry_run: bool = False, progress: Progress | None = None
) -> Run:
    """Segment every new scan. A scan that fails does not raise, but is among the `faults`.

    Raises:
        InputError: For a wrong pipeline file, or a cluster that cannot be used.
    """
    pipeline, progress = Pipeline.load(Path(file).expanduser()), progress or Progress()
    standing = Standing(pipeline, Records(pipeline.output, read_only=dry_run))
    has_one_model = bool(pipeline.series_model or "model" in pipeline.guides)
    table = Table(pipeline.table, has_one_model, pipeline.measuring)
    with ExitStack() as stack:
        if not (dry_run or _claim(standing.records.folder, stack)):
            return Run(table, busy=True)
        items = standing.survey()
        unsure = [i for i in items if i.path and i.state in (State.NEW, State.OUTDATED)]
        watched = hold_back_unsettled(unsure, pipeline.settle)
        for item in unsure:  # no job should queue for hours, only to meet a corrupt scan
            if item.state is State.NEW:
                open_inputs(item, watched[item], pipeline.options)
        table.read_results(items)
        if dry_run:
            return Run(table, items, dry_run)
        table.write(items)
        if not ((new := _queue(items, standing)) or _unmeasured(table)):
            return Run(table, items)
        options = pipeline.options
        client = stack.enter_context(connect(options.scheduler, options.cluster, progress))
        if client:
            stack.enter_context(client.as_current())
        _measure(table, items, progress)
        for number, item in enumerate(new, start=1):
            progress.note(f"Segmenting {item.label} ({number} of {len(new)}).")
            attempt(item, watched[item], standing, progress)
            if item.state is State.SEGMENTED:
                standing.drop_former_names(standing.known[item.label], items)
            table.write(items)
            if item.state is not State.SEGMENTED:
                progress.note(f"{item.label}: {item.state}: {item.reason}")
            _measure(table, items, progress)
            if client and client.status != "running":
                raise OSError("the cluster was lost: the next run resumes")
    return Run(table, items)


def _unmeasured(table: Table) -> list[Item]:
    due = (item for item, found in table.measured.items() if not found)
    return [item for item in due if item.state in (State.FINISHED, State.SEGMENTED)]


def _measure(table: Table, items: list[Item], progress: Progress) -> None:
    for item in _unmeasured(table):
        assert table.measures
        progress.note(f"Measuring {item.label}.")
        try:
            table.measured[item] = table.measures.run(item.output, progress)
        except Exception as error:  # whatever one result raises, the others are still wanted
            mark_error(item, error, has_changed=False)
        table.write(items)


def _claim(folder: Path, stack: ExitStack) -> bool:
    try:
        if not is_remote(folder):
            folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(locked(folder))
    except Taken:
        return False
    except OSError as error:
        raise InputError(f"cannot write to {folder.parent.parent}: {error.strerror}") from error
    return True


def _queue(items: list[Item], standing: Standing) -> list[Item]:
    """A scan that has twice taken its run down with it goes last, so that the others get done."""
    new = [item for item in items if item.state is State.NEW]
    if standing.model and not standing.model.identity:
        return new  # the order decides which scan the model is fitted on
    tries = {label: record.tries for label, record in standing.known.items() if not record.result}
    return sorted(new, key=lambda item: tries.get(item.label, 0) >= SUSPECT_TRIES)
