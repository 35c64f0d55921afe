"""The workers of a cluster that can do a run. Others are left alone, and get none of its tasks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from smapdask.cluster import worker_probe as remote
from smapdask.cluster.tls_errors import keep_tls_errors_apart
from smapdask.errors import InputError
from smapdask.io.locks import repeating
from smapdask.io.places import remove, write_whole
from smapdask.runtime.machine import PLANNED_THREADS
from smapdask.runtime.progress import Progress

INPUTS_CHECKED = 4
LOOK_SECONDS = 1


class Crew:
    """Grants a Dask resource of the run's own to each worker that passes its check.

    Attributes:
        resources: What a task asks for, to be given only to those.
        members: For each: its host, its threads, its memory limit or 0, and what the host allows.
        problems: Why the others were left out.
    """

    def __init__(self, client: Any, name: str, needs: remote.Needs, progress: Progress) -> None:
        self.client, self.name, self.needs, self.progress = client, name, needs, progress
        self.resources = {name: 1}
        self.members: dict[str, tuple[str, int, int, int]] = {}
        self.problems: dict[str, str] = {}
        self._planned = client.get_metadata(PLANNED_THREADS, 1)
        self._told: set[str] = set()
        while not (self.members or self.problems):
            if not client.nthreads():
                progress.note(f"Waiting for a worker to join {client.scheduler.address}.")
                client.submit(int, pure=False).result()  # an adaptive cluster starts one for this
            self._examine_newcomers()
        if not self.members:
            raise InputError(next(iter(self.problems.values())))
        hosts = Counter(host for host, count, *_ in self.members.values() for _ in range(count))
        # Workers without a limit share their host's memory.
        self.thread_bytes = min(
            limit // threads if limit else allowed // hosts[host]
            for host, threads, limit, allowed in self.members.values()
        )

    def threads(self) -> int:
        """On a cluster that `connect` started, jobs that are still in the queue count too."""
        return max(self.present(), self._planned)

    def present(self) -> int:
        """The threads that have joined. Without any, a task must still wait for the next."""
        return max(sum(threads for _, threads, _, _ in self.members.values()), 1)

    def look(self) -> None:
        with suppress(Exception):  # a lost scheduler fails the run's own calls
            self._examine_newcomers()
        for who in self.problems.keys() - self._told:
            self._told.add(who)
            self.progress.note(f"Warning: {self.problems[who]}. It gets no tasks of this run.")

    def _examine_newcomers(self) -> None:
        present = self.client.nthreads().keys()
        members = {who: facts for who, facts in self.members.items() if who in present}
        new = list(present - members.keys() - self.problems.keys())
        # Dask sends arguments by reference, so the needs go as a plain tuple.
        question = remote.examine, self.name, tuple(self.needs)
        answers = self.client.run(*question, workers=new, on_error="return") if new else {}
        for who, answer in answers.items():
            if isinstance(answer, tuple):
                members[who] = answer
            elif not isinstance(answer, OSError):  # or it has just left
                cause = f"needs the same Python and Dask as here: {answer!r}"
                self.problems[who] = f"the worker {who} {answer if type(answer) is str else cause}"
        if admitted := list(members.keys() & answers):
            self.client.run_on_scheduler(remote.offer_waiting_tasks, admitted)
        self.members = members


@contextmanager
def enlisted(
    client: Any, inputs: Sequence[Path], folders: Iterable[Path], progress: Progress
) -> Iterator[Crew | None]:
    """The workers that run this code, read the `inputs` and share the `folders`, as they join."""
    if not client:
        yield None
        return
    name, version = f"smapdask-{uuid4().hex}", remote.installed()
    if problem := client.run_on_scheduler(remote.version_problem, version):
        raise InputError(f"the scheduler {problem}")
    if client.scheduler.address.startswith("tls://"):
        keep_tls_errors_apart()
        client.run_on_scheduler(keep_tls_errors_apart)
    few = [*inputs[: INPUTS_CHECKED // 2], *inputs[-INPUTS_CHECKED // 2 :]]
    sizes = {str(path.absolute()): path.stat().st_size if path.is_file() else None for path in few}
    probes = {folder.absolute() / f".{name}" for folder in folders}
    with ExitStack() as stack:
        for probe in probes:
            write_whole(probe, b"")
            stack.callback(remove, probe)
        crew = Crew(client, name, remote.Needs(version, sizes, list(map(str, probes))), progress)
        crew.look()
        with repeating(crew.look, LOOK_SECONDS):
            yield crew
