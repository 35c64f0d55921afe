"""Finds workers and storage for any job over blocks, runs or resumes it, and publishes it."""

import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from smapdask.cluster.connection import connect
from smapdask.cluster.crew import Crew, enlisted
from smapdask.cluster.worker_probe import installed
from smapdask.config.options import MOST_CLASSES, Options
from smapdask.errors import Damaged, InputError, LostWork, size_text
from smapdask.io.checksums import seal
from smapdask.io.destination import check_destination, publish
from smapdask.io.layout import folder_of
from smapdask.io.places import (
    is_remote,
    make_folder,
    place,
    remove,
    resolved,
    stamp,
    temporary_folder,
)
from smapdask.io.workspace import Workspace, building
from smapdask.job import outputs
from smapdask.job.plan import Plan, make_plan
from smapdask.job.steps import Job, Request
from smapdask.result import Result
from smapdask.runtime.checkpoint import Checkpoint
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch
from smapdask.volume import Volume

Value = TypeVar("Value")


@dataclass(frozen=True)
class Work(Generic[Value]):
    """A job, as far as running it is concerned.

    Attributes:
        identity: Its `repr` names all that decides the result, beside the inputs' files.
        plan: From the threads, a cluster's memory a thread, and a stopped run's `task_bytes`.
        run: Writes the result at the path that it is given, or keeps it in memory for None.
        kept_bytes: What it keeps in memory then.
    """

    options: Options
    inputs: Sequence[Volume]
    identity: object
    plan: Callable[[int, int | None, int | None], Plan]
    run: Callable[[Runner, Path | None], Value]
    kept_bytes: int = 0

    @property
    def sources(self) -> list[Path]:
        return [path for volume in self.inputs for path in volume.sources]


def execute(request: Request, output: Path | None, progress: Progress) -> Result:
    """Segment."""
    scan, options = request.scan, request.options

    def run(runner: Runner, path: Path | None) -> Result:
        create = partial(outputs.create, runner, scan.image, options.probabilities, path)
        result = Job(runner, request, create).run()
        if output and path:
            outputs.store(runner, result, path)
        return result

    voxel_bytes = 1 + 4 * (options.classes or MOST_CLASSES) * options.probabilities
    inputs, kept = [read.volume for read in scan.reads()], math.prod(scan.image.shape) * voxel_bytes
    identity = request.recipe, request.saved and request.saved.to_json()
    work = Work(options, inputs, identity, partial(make_plan, scan, options), run, kept)
    result = perform(work, output, progress)
    return outputs.reopened(result, output.absolute()) if output else result


def perform(work: Work[Value], output: Path | None, progress: Progress) -> Value:
    """What `work.run` returns. The files that it wrote have moved to `output` by then."""
    options = work.options
    scratch = resolved(place(options.scratch)) if options.scratch else None
    if not output:
        with connect(options.scheduler, options.cluster, progress) as client:
            return _without_output(work, client, scratch, progress)
    check_destination(output, work.sources, options.overwrite, scratch)
    inputs = stamp(work.sources)
    # Arrays that are not files cannot be known again.
    are_files = all(volume.sources for volume in work.inputs)
    key = repr((inputs, work.identity, options.chunks, options.scratch)) if are_files else None
    with building(output, installed(), key, scratch, progress.note) as workspace:
        folders = workspace.checkpoint.parent, workspace.scratch.parent
        with (
            connect(options.scheduler, options.cluster, progress) as client,
            enlisted(client, work.sources, folders, progress) as crew,
        ):
            value = Execution(work, crew, progress).resuming(workspace)
        if stamp(work.sources) != inputs:
            workspace.clear()
            raise InputError("the input changed while it was read: run again when it is complete")
        workspace.confirm()
        check_destination(output, (), options.overwrite)  # hours may have passed
        publish(workspace.output, resolved(output))
    return value


def _without_output(
    work: Work[Value], client: object, scratch: Path | None, progress: Progress
) -> Value:
    if not client:
        execution = Execution(work, None, progress)
        plan = execution.plan()
        if plan.scratch_bytes + work.kept_bytes <= plan.spare_bytes:
            return work.run(execution.runner(plan, None, Checkpoint()), None)
    # Dask arrays derived from the result can outlive it, so only exit is safe.
    folder = temporary_folder(scratch or Path(tempfile.gettempdir()))
    with ExitStack() as stack:
        stack.callback(remove, folder / "scratch")
        crew = stack.enter_context(enlisted(client, work.sources, [folder], progress))
        execution = Execution(work, crew, progress)
        _check_space(plan := execution.plan(), folder)
        runner = execution.runner(plan, folder / "scratch", Checkpoint())
        return work.run(runner, _made(folder / "result"))


@dataclass(frozen=True)
class Execution(Generic[Value]):
    """A job with its workers."""

    work: Work[Value]
    crew: Crew | None
    progress: Progress

    def resuming(self, workspace: Workspace) -> Value:
        try:
            try:
                return self._build(workspace)
            except Damaged as error:
                self.progress.note(f"Starting again, and keeping what is intact: {error}.")
                return self._build(workspace, is_mending=True)
        except LostWork as error:
            self.progress.note(f"Starting again from the beginning: {error}.")
            workspace.clear()
        return self._build(workspace)

    def _build(self, workspace: Workspace, is_mending: bool = False) -> Value:
        plan = self.plan()
        if not workspace.checkpoint.exists():
            _check_space(plan, workspace.scratch)
        checkpoint = Checkpoint(workspace.checkpoint, folder_of(workspace.output), is_mending)
        # A resumed run keeps its blocks, whatever its workers are now.
        own = plan.task_bytes, plan.threads, plan.holds_scan
        task_bytes, fewest_blocks, holds_scan = first = checkpoint.remembered(lambda: own)
        if first != own:
            plan = self._plan_as_before(task_bytes, holds_scan)
        runner = self.runner(plan, workspace.scratch, checkpoint)
        _made(folder_of(workspace.output))
        value = self.work.run(replace(runner, fewest_blocks=fewest_blocks), workspace.output)
        checkpoint.confirm()
        seal(workspace.output, checkpoint.written)
        return value

    def plan(self, task_bytes: int | None = None) -> Plan:
        if self.crew:
            return self.work.plan(self.crew.threads(), self.crew.thread_bytes, task_bytes)
        return self.work.plan(worker_threads(None, self.work.options.workers), None, task_bytes)

    def _plan_as_before(self, task_bytes: int, holds_scan: bool) -> Plan:
        with suppress(InputError):
            plan = self.plan(task_bytes)
            if plan.holds_scan or not holds_scan:
                return replace(plan, holds_scan=holds_scan)
        raise LostWork("the stopped run's blocks do not fit in this much memory")

    def runner(self, plan: Plan, scratch: Path | None, checkpoint: Checkpoint) -> Runner:
        return Runner(
            workers=plan.threads,
            edge=self.work.options.chunks,
            crew=self.crew,
            scratch=Scratch(scratch, checkpoint.next_name),
            progress=self.progress,
            task_bytes=plan.task_bytes,
            window_bytes=plan.window_bytes,
            holds_scan=plan.holds_scan,
            checkpoint=checkpoint,
        )


def _made(folder: Path) -> Path:
    try:
        make_folder(folder)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from error
    return folder


def _check_space(plan: Plan, scratch: Path) -> None:
    if not is_remote(scratch):
        free = shutil.disk_usage(_made(scratch)).free
        if free < plan.scratch_bytes:
            raise InputError(
                f"this run needs {size_text(plan.scratch_bytes)} of scratch space, and only "
                f"{size_text(free)} is free: name a larger disk with --scratch"
            )
