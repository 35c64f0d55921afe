"""Finds workers and storage for any job over blocks, runs or resumes it, and publishes it."""

import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from smapdask.cluster.connection import connect
from smapdask.cluster.crew import enlisted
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
from smapdask.runtime.held import Held
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch
from smapdask.volume import Volume


@dataclass(frozen=True)
class Work[Value]:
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
        create = partial(
            outputs.create,
            runner,
            scan.image,
            options.probabilities,
            path,
            ome_version=options.ome_version,
        )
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


def perform[Value](work: Work[Value], output: Path | None, progress: Progress) -> Value:
    """What `work.run` returns. The files that it wrote have moved to `output` by then."""
    options = work.options
    scratch = resolved(place(options.scratch)) if options.scratch else None
    if not output:
        return _without_output(work, scratch or Path(tempfile.gettempdir()), progress)
    check_destination(output, work.sources, options.overwrite, scratch)
    inputs = stamp(work.sources)
    are_files = all(volume.sources for volume in work.inputs)  # or they cannot be known again
    key = repr((inputs, work.identity, options.chunks, options.scratch)) if are_files else None
    with building(output, installed(), key, scratch, progress.note) as workspace:
        folders = workspace.checkpoint.parent, workspace.scratch.parent
        with (
            connect(options.scheduler, options.cluster, progress) as client,
            enlisted(client, work.sources, folders, progress) as crew,
        ):
            value = _resuming(work, Runner(crew=crew, progress=progress), workspace)
        if stamp(work.sources) != inputs:
            workspace.clear()
            raise InputError("the input changed while it was read: run again when it is complete")
        workspace.confirm()
        check_destination(output, (), options.overwrite)  # hours may have passed
        publish(workspace.output, resolved(output))
    return value


def _without_output[Value](work: Work[Value], scratch: Path, progress: Progress) -> Value:
    runner, options = Runner(progress=progress), work.options
    with connect(options.scheduler, options.cluster, progress) as client, ExitStack() as stack:
        plan = None if client else _plan(work, runner)
        if plan and plan.scratch_bytes + work.kept_bytes <= plan.spare_bytes:
            return work.run(_planned(work, runner, plan, None), None)
        # Dask arrays derived from the result can outlive it, so only exit is safe.
        folder = temporary_folder(scratch)
        stack.callback(remove, folder / "scratch")
        crew = stack.enter_context(enlisted(client, work.sources, [folder], progress))
        _check_space(plan := _plan(work, runner := replace(runner, crew=crew)), folder)
        make_folder(folder / "result")
        return work.run(_planned(work, runner, plan, folder / "scratch"), folder / "result")


def _resuming[Value](work: Work[Value], runner: Runner, workspace: Workspace) -> Value:
    try:
        try:
            return _build(work, runner, workspace)
        except Damaged as error:
            runner.progress.note(f"Starting again, and keeping what is intact: {error}.")
            return _build(work, runner, workspace, is_mending=True)
    except LostWork as error:
        runner.progress.note(f"Starting again from the beginning: {error}.")
        workspace.clear()
    return _build(work, runner, workspace)


def _build[Value](
    work: Work[Value], runner: Runner, space: Workspace, is_mending: bool = False
) -> Value:
    plan, checkpoint = _plan(work, runner), Checkpoint(space.checkpoint, space.output, is_mending)
    if not space.checkpoint.exists():
        _check_space(plan, space.scratch)
    # A resumed run keeps its blocks, whatever its workers are now.
    if (first := checkpoint.remembered(lambda: plan)) != plan:
        with suppress(InputError):
            plan = _plan(work, runner, first.task_bytes)
        if plan.task_bytes != first.task_bytes or first.holds_scan > plan.holds_scan:
            raise LostWork("the stopped run's blocks do not fit in this much memory")
        plan = replace(plan, holds_scan=first.holds_scan)
    runner = replace(runner, checkpoint=checkpoint, fewest_blocks=first.threads)
    make_folder(folder_of(space.output))
    value = work.run(_planned(work, runner, plan, space.scratch), space.output)
    checkpoint.confirm()
    seal(space.output, checkpoint.written)
    return value


def _plan[Value](work: Work[Value], runner: Runner, task_bytes: int | None = None) -> Plan:
    threads = worker_threads(runner.crew, work.options.workers)
    return work.plan(threads, runner.crew and runner.crew.thread_bytes, task_bytes)


def _planned[Value](work: Work[Value], runner: Runner, plan: Plan, scratch: Path | None) -> Runner:
    present = runner.crew.present() / plan.threads if runner.crew else 1
    return replace(
        runner,
        workers=plan.threads,
        edge=work.options.chunks,
        scratch=Scratch(scratch, runner.checkpoint.next_name),
        task_bytes=plan.task_bytes,
        window_bytes=plan.window_bytes,
        holds_scan=plan.holds_scan,
        held=Held(int(plan.held_bytes * min(present, 1))),
    )


def _check_space(plan: Plan, scratch: Path) -> None:
    try:
        make_folder(scratch)
    except OSError as error:
        raise InputError(f"cannot write {scratch}: {error.strerror}") from error
    if not is_remote(scratch) and (free := shutil.disk_usage(scratch).free) < plan.scratch_bytes:
        raise InputError(
            f"this run needs {size_text(plan.scratch_bytes)} of scratch space, and only "
            f"{size_text(free)} is free: name a larger disk with --scratch"
        )
