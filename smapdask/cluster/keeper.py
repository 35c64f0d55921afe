"""Keeps a cluster's jobs running: replaces those that end, and says why one could not start."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from uuid import uuid4

from smapdask.cluster.jobs import Job, QueueJob
from smapdask.runtime.progress import Progress

POLL_SECONDS = 0.1
QUEUE_POLL_SECONDS = (2, 60)  # at first, and at most: a queue's controller is shared
SHORT_LIFE_SECONDS = 120
MOST_SHORT_LIVES = 3
STOP_SECONDS = 5


@dataclass(eq=False)
class Slot:
    """A place for one job at a time."""

    make: Callable[[str], Job]
    job: Job
    name: str
    short_lives: int
    noticed: float
    next_look: float = 0
    joined: float | None = None
    workers: int = 0


class Keeper(threading.Thread):
    """Attributes:
    makers: For each slot, what makes a job from its name.
    worker_names: Gives the names of the workers that the scheduler has.
    give_up: Called when no job is left, since tasks would then wait for ever.
    failure: Why the last job was lost, once none is left.
    """

    def __init__(
        self,
        makers: Sequence[Callable[[str], Job]],
        worker_names: Callable[[], list[str]],
        give_up: Callable[[], None],
        progress: Progress,
    ) -> None:
        super().__init__(name="smapdask-keeper", daemon=True)
        self.makers, self.worker_names = makers, worker_names
        self.give_up, self.progress = give_up, progress
        self.slots: list[Slot] = []
        self.failure: str | None = None
        self.ready, self.stopping = threading.Event(), threading.Event()
        self._lost = ""

    def run(self) -> None:
        try:
            for make in self.makers:
                if not self.stopping.is_set():
                    self._submit(make, 0)
            while self.slots and not self.stopping.wait(POLL_SECONDS):
                self._look()
        except Exception as error:
            self._lost = str(error)
        if not self.stopping.is_set():
            self.failure = self._lost
            if self.ready.is_set():
                self.give_up()
            self.ready.set()

    def stop(self) -> None:
        self.stopping.set()
        self.join()
        deadline = time.monotonic() + STOP_SECONDS
        for slot in self.slots:
            slot.job.stop(max(deadline - time.monotonic(), 0) if slot.workers else 0)

    def _submit(self, make: Callable[[str], Job], short_lives: int) -> None:
        job = make(name := f"smapdask_{uuid4().hex[:10]}")
        try:
            job.start()
        except OSError as error:
            self._lose(str(error))
        else:
            self.slots.append(Slot(make, job, name, short_lives, time.monotonic()))

    def _look(self) -> None:
        now = time.monotonic()
        present = Counter(name.partition("-")[0] for name in self.worker_names())  # NAME-PROCESS
        for slot in list(self.slots):
            slot.workers = present[slot.name]
            if slot.workers:
                slot.joined, slot.noticed, slot.next_look = slot.joined or now, now, now
            elif now >= slot.next_look and not self.stopping.is_set():
                if isinstance(slot.job, QueueJob):
                    least, most = QUEUE_POLL_SECONDS
                    slot.next_look = now + min(max((now - slot.noticed) / 4, least), most)
                if slot.job.has_ended():
                    self._replace(slot)
        # One job from a queue is enough to begin. Others start in seconds, so all are awaited.
        full = [slot.workers >= slot.job.processes for slot in self.slots]
        if any(full) and (all(full) or isinstance(self.slots[0].job, QueueJob)):
            self.ready.set()

    def _replace(self, slot: Slot) -> None:
        self.slots.remove(slot)
        what = slot.job.description
        if slot.joined is None:
            return self._lose(f"{what} ended before joining the cluster: {_last_words(slot.job)}")
        short = slot.noticed - slot.joined < SHORT_LIFE_SECONDS
        short_lives = slot.short_lives + 1 if short else 0
        if short_lives == MOST_SHORT_LIVES:
            return self._lose(f"{what} left at once, {short_lives} times: {_last_words(slot.job)}")
        self.progress.note(f"Replacing {what}, which ended.")
        self._submit(slot.make, short_lives)

    def _lose(self, why: str) -> None:
        if len(self.makers) > 1 and why != self._lost:
            self.progress.note(f"Warning: {why}")
        self._lost = why


def _last_words(job: Job) -> str:
    if not job.log.exists():
        return f"it left no log. Do the nodes mount {job.log.parent}?"
    lines = job.log.read_text(errors="replace").strip().splitlines()
    told = [line for line in lines if " - INFO - " not in line] or lines
    return " ".join(line.strip() for line in told[-2:]) or "its log is empty"
