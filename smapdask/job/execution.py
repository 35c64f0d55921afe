"""Finds workers and storage for a job, runs or resumes it, and publishes its result."""

import hashlib
import shutil
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from smapdask.cluster.connection import check_workers, connect, worker_memory
from smapdask.errors import InputError, LostWork, size_text
from smapdask.io.destination import check_destination, publish
from smapdask.io.places import is_remote, place, remove, stamp, temporary_folder
from smapdask.io.workspace import Workspace, building
from smapdask.job.outputs import Outputs, detached, reopened
from smapdask.job.plan import Plan, make_plan
from smapdask.job.steps import Job, Request
from smapdask.result import Result
from smapdask.runtime.checkpoint import CHECKPOINT_VERSION, Checkpoint
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch


def execute(request: Request, output: Path | None, progress: Progress) -> Result:
    options = request.options
    if output:
        check_destination(output, request.sources, options.overwrite)
    with ExitStack() as stack:
        scratch = place(options.scratch) if options.scratch else None
        inputs = stamp(request.sources) if output else ""
        workspace = output and stack.enter_context(building(output, _key(request, inputs), scratch))
        with connect(options.scheduler, options.cluster, progress) as client:
            execution = Execution(request, client, progress)
            if not (output and workspace):
                return execution.without_output(scratch)
            result = execution.resuming(workspace)
        if stamp(request.sources) != inputs:
            workspace.clear()
            raise InputError("the input changed while it was read: run again when it is complete")
        workspace.confirm()
        remove(workspace.scratch)
        check_destination(output, (), options.overwrite)  # hours may have passed
        publish(workspace.output, output.resolve())
    return reopened(result, output.absolute())


def _key(request: Request, inputs: str) -> str | None:
    """It names all that decides the result. Arrays that are not files have no such name."""
    if not all(read.volume.sources for read in request.scan.reads()):
        return None
    options, model = request.options, request.saved and request.saved.to_json()
    parts = CHECKPOINT_VERSION, inputs, request.recipe, model, options.chunks, options.scratch
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Execution:
    request: Request
    client: Any
    progress: Progress

    def without_output(self, scratch: Path | None) -> Result:
        plan, image = self._plan(), self.request.scan.image
        outputs = Outputs(image, self.request.options.probabilities)
        kept = plan.scratch_bytes + outputs.most_bytes(self.request.options.classes)
        if not self.client and kept <= plan.spare_bytes:
            return Job(self._runner(plan, None, Checkpoint()), self.request, outputs.create).run()
        # Dask arrays derived from the labels can outlive the result, so only exit is safe.
        folder = temporary_folder(scratch or Path(tempfile.gettempdir()))
        try:
            self._check_storage(plan, folder)
            self._check_workers(folder)
            outputs = Outputs(image, outputs.probabilities, folder / "result")
            runner = self._runner(plan, folder / "scratch", Checkpoint())
            return Job(runner, self.request, outputs.create).run()
        finally:
            remove(folder / "scratch")

    def resuming(self, workspace: Workspace) -> Result:
        self._check_workers(workspace.checkpoint.parent, workspace.scratch.parent)
        if workspace.is_resumed:
            self.progress.note("Resuming the run that was stopped.")
            try:
                return self._build(workspace)
            except LostWork as error:
                self.progress.note(f"Starting again from the beginning: {error}.")
                workspace.clear()
        return self._build(workspace)

    def _build(self, workspace: Workspace) -> Result:
        checkpoint, plan = Checkpoint(workspace.checkpoint), self._plan()
        self._check_storage(plan, workspace.scratch, workspace.is_resumed)
        # A resumed run keeps its blocks, whatever its workers are now.
        own = plan.task_bytes, plan.threads, plan.holds_scan
        task_bytes, fewest_blocks, holds_scan = first = checkpoint.remembered(lambda: own)
        if first != own:
            plan = self._plan_as_before(task_bytes, holds_scan)
        runner = self._runner(plan, workspace.scratch, checkpoint, fewest_blocks)
        return checkpoint.remembered(partial(self._label_and_store, runner, workspace))

    def _label_and_store(self, runner: Runner, workspace: Workspace) -> Result:
        scan, options = self.request.scan, self.request.options
        outputs = Outputs(scan.image, options.probabilities, workspace.output, workspace.scratch)
        result = Job(runner, self.request, outputs.create).run()
        outputs.store(runner, result)
        return detached(result)

    def _plan(self, task_bytes: int | None = None) -> Plan:
        scan, options = self.request.scan, self.request.options
        threads = worker_threads(self.client, options.workers)
        worker_bytes = self.client and worker_memory(self.client)
        return make_plan(scan, options, threads, worker_bytes, task_bytes)

    def _plan_as_before(self, task_bytes: int, holds_scan: bool) -> Plan:
        with suppress(InputError):
            plan = self._plan(task_bytes)
            if plan.holds_scan or not holds_scan:
                return replace(plan, holds_scan=holds_scan)
        raise LostWork("the stopped run's blocks do not fit in this much memory")

    def _runner(
        self, plan: Plan, scratch: Path | None, checkpoint: Checkpoint, fewest_blocks: int = 0
    ) -> Runner:
        return Runner(
            workers=plan.threads,
            edge=self.request.options.chunks,
            client=self.client,
            scratch=Scratch(scratch, checkpoint.next_name),
            progress=self.progress,
            task_bytes=plan.task_bytes,
            window_bytes=plan.window_bytes,
            fewest_blocks=fewest_blocks,
            holds_scan=plan.holds_scan,
            checkpoint=checkpoint,
        )

    def _check_storage(self, plan: Plan, scratch: Path, is_resumed: bool = False) -> None:
        if not is_remote(scratch):
            try:
                scratch.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot write {scratch}: {error.strerror}") from error
            free = shutil.disk_usage(scratch).free
            if free < plan.scratch_bytes and not is_resumed:
                raise InputError(
                    f"this run needs {size_text(plan.scratch_bytes)} of scratch space, and only "
                    f"{size_text(free)} is free: name a larger disk with --scratch"
                )

    def _check_workers(self, *folders: Path) -> None:
        for folder in dict.fromkeys(folders) if self.client else ():
            check_workers(self.client, self.request.sources, folder)
