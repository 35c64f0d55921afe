"""Workers on SSH hosts or in a batch queue. Dask starts and stops them; this adds what it lacks.

`SSHCluster` takes no options for OpenSSH, and fails if one host is down. `adapt` does not notice
a job that ends before it joins, and never gives up on jobs that keep ending.
"""

import asyncio
import logging
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Client, Scheduler, SpecCluster
from distributed.deploy import ProcessInterface
from distributed.deploy.utils import nprocesses_nthreads

from smapdask.cluster.file import LOOPBACK, ClusterFile
from smapdask.errors import InputError
from smapdask.io.locks import repeating
from smapdask.runtime.machine import PLANNED_THREADS
from smapdask.runtime.progress import Progress

DEATH_TIMEOUT = 60
STOP_SECONDS = 5
POLL_SECONDS = 0.2
QUEUE_POLL_SECONDS = (2, 60)  # at first, and at most: a queue's controller is shared
SHORT_LIFE_SECONDS = 120
MOST_SHORT_LIVES = 3
VARIABLE = re.compile(r"(\$\w+|\$\{\w+\})")
OURS = ("jobs", "scheduler-options", "shared-temp-directory", "log-directory", "name")


def shell_path(text: str) -> str:
    """One word for a node's shell, which expands `~` and `$NAME` and runs nothing."""
    parts = VARIABLE.split(re.sub(r"^~(?=/|$)", "$HOME", text))
    return "".join(f'"{p}"' if i % 2 else shlex.quote(p) for i, p in enumerate(parts) if p)


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class Watched:
    """What `Jobs` needs of a job: a name and a log of its own, and when it was seen."""

    def prepare(self, scheduler: str, file: ClusterFile, folder: Path) -> dict[str, Any]:
        """Returns the options, as words for a shell: dask-jobqueue quotes nothing."""
        self.worker_name, self.joined, self.seen = f"smapdask_{uuid4().hex[:10]}", 0.0, time.time()
        self.log = (file.folder("log-directory") or folder) / f"{self.worker_name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.config = f"DASK_CONFIG={shlex.quote(str(folder / 'dask.yaml'))}"
        options = {k.replace("-", "_"): v for k, v in file.values.items() if k not in OURS}
        options |= {k: shell_path(options[k]) for k in {"python", "local_directory"} & {*options}}
        # Left alone, a worker listens on every interface, and its status page has no password.
        words = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        if f"//{LOOPBACK}:" in scheduler and "interface" not in options:
            words += ["--host", LOOPBACK]
        options["worker_extra_args"] = [*words, *options.get("worker_extra_args", ())]
        return {"python": shlex.quote(sys.executable), "death_timeout": DEATH_TIMEOUT} | options

    def last_words(self) -> str:
        if not self.log.exists():
            return f"it left no log. Do the nodes mount {self.log.parent}?"
        lines = self.log.read_text(errors="replace").strip().splitlines()
        told = [line for line in lines if " - INFO - " not in line] or lines
        return " ".join(line.strip() for line in told[-2:]) or "its log is empty"


class SSHJob(Watched, ProcessInterface):
    """The workers on one host, for as long as its SSH session lasts."""

    def __init__(self, scheduler: str, name: Any, host: str, **context: Any) -> None:
        super().__init__()
        self.description, given = f"the workers on {host}", self.prepare(scheduler, **context)
        cores, memory = given.get("cores", 0), given.get("memory", 0)  # 0 takes all of the host's
        self.worker_processes = count = given.get("processes", nprocesses_nthreads(cores or 1)[0])
        flags = {key: given.get(key) for key in ("death_timeout", "interface", "local_directory")}
        flags |= {"nworkers": count, "nthreads": cores // count, "memory_limit": memory // count}
        words = [self.config, given["python"], "-m distributed.cli.dask_worker", scheduler]
        words += ["--name", self.worker_name, *given["worker_extra_args"]]
        words += [f"--{key.replace('_', '-')} {value}" for key, value in flags.items() if value]
        # Its input ends with the session, also when this process is killed. The session's whole
        # group is ended then, since `python` may be a wrapper that forks.
        line = f"exec 3<&0; (read _ <&3; kill 0) >/dev/null 2>&1 & exec env {' '.join(words)}"
        self.command = ["ssh", *given.get("ssh_options", ()), "-o", "BatchMode=yes"]
        self.command += ["-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=60"]
        self.command += ["--", host, f"exec sh -c {shlex.quote(line)}"]

    async def start(self) -> None:
        with self.log.open("ab") as log:  # in a session of its own, which Ctrl-C does not reach
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        await super().start()

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    async def close(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self.process.communicate, None, STOP_SECONDS)
        self.process.kill()
        await super().close()


class QueueJob(Watched):
    """Goes before dask-jobqueue's class for a job of SLURM or PBS."""

    job_id: str | None
    refusal, next_look = "", 0.0

    def __init__(self, scheduler: str, file: ClusterFile, folder: Path, **_: Any) -> None:
        self.kind, options = file.kind, self.prepare(scheduler, file, folder)
        if re.search(r'["\\\n]', log := str(self.log)):
            raise InputError(f"a job cannot log to {log!r}: choose another log-directory")
        directives = [f'-o "{log.replace("%", "%%")}"']
        if self.kind == "pbs":
            directives = [f'-o "{log}"', "-j oe"]
        options["job_extra_directives"] = [*directives, *options.get("job_extra_directives", ())]
        prologue = options.get("job_script_prologue", ())
        options["job_script_prologue"] = [f"export {self.config}", *prologue]
        options |= {"job_name": file.values.get("name", "smapdask"), "name": self.worker_name}
        super().__init__(**options, scheduler=scheduler)  # type: ignore[call-arg]

    @property
    def description(self) -> str:
        return f"{self.kind.upper()} job {self.job_id}" if self.job_id else f"a {self.kind} job"

    async def start(self) -> None:
        try:
            await super().start()  # type: ignore[misc]
        except (OSError, RuntimeError, ValueError) as error:
            self.refusal = f"it was refused: {str(error).rpartition('stderr:')[2].strip()}"
            await ProcessInterface.start(self)  # type: ignore[arg-type]

    async def close(self) -> None:
        await super().close()  # type: ignore[misc]
        await ProcessInterface.close(self)  # type: ignore[arg-type]

    def last_words(self) -> str:
        return self.refusal or super().last_words()

    def has_ended(self) -> bool:
        """A queue that does not answer has not said so."""
        if not self.job_id or (now := time.time()) < self.next_look:
            return not self.job_id
        self.next_look = now + sorted([(now - self.seen) / 4, *QUEUE_POLL_SECONDS])[1]
        ask = ["squeue", "-h", "-o", "%T", "-j"] if self.kind == "slurm" else ["qstat"]
        english = os.environ | {"LC_ALL": "C"}
        said = subprocess.run([*ask, self.job_id], capture_output=True, text=True, env=english)
        if said.returncode:
            return bool(re.search("Invalid job id|Unknown Job Id|Job has finished", said.stderr))
        return not said.stdout.strip() or " C " in said.stdout  # Torque lists completed jobs


def job_cluster(file: ClusterFile, scheduler: dict[str, Any], folder: Path) -> Any:
    """`folder` is private and shared with the nodes. It holds their `dask.yaml`."""
    context, quiet = {"file": file, "folder": folder}, logging.CRITICAL
    if file.kind == "ssh":
        hosts = [{"cls": SSHJob, "options": context | {"host": h}} for h in file.values["hosts"]]
        spec = {"cls": Scheduler, "options": scheduler}
        return SpecCluster(dict(enumerate(hosts)), spec, silence_logs=quiet)
    try:
        # Its import would make Ctrl-C exit with status 0, and fails outside the main thread.
        with replaced(signal, "signal", lambda *_: None):
            from dask_jobqueue import PBSCluster, SLURMCluster
    except ImportError as error:
        raise InputError("it needs the extra: pip install '.[jobqueue]' in a clone") from error
    kind = SLURMCluster if file.kind == "slurm" else PBSCluster
    job: Any = type("Job", (QueueJob, kind.job_cls), {})
    return kind(job_cls=job, scheduler_options=scheduler, silence_logs=quiet, **context)


class Jobs:
    """Has the cluster replace each job that ends, and says why one could not start."""

    def __init__(self, file: ClusterFile, client: Client, progress: Progress) -> None:
        self.file, self.client, self.progress = file, client, progress
        self.cluster: Any = client.cluster
        self.short_lives: Counter[Any] = Counter()
        self.failure = ""

    @contextmanager
    def kept_running(self) -> Iterator[None]:
        values = self.file.values
        count = len(values["hosts"]) if "hosts" in values else values.get("jobs", 1)
        self.client.set_metadata(PLANNED_THREADS, count * values.get("cores", 1))
        if self.file.kind != "ssh":
            self.progress.note(
                f"Waiting for the first of {count} jobs to start. "
                "A busy queue can take hours; Ctrl-C cancels the jobs."
            )
            self.cluster.scale(jobs=count)  # only now would Ctrl-C close the cluster
        # One job from a queue is enough to begin. Hosts start in seconds, so all are awaited.
        enough = all if self.file.kind == "ssh" else any
        while not (enough(ready := self._look()) and ready):
            if not self.cluster.worker_spec:
                raise InputError(f"cannot start the cluster of {self.file.path}: {self.failure}")
            time.sleep(POLL_SECONDS)
        try:
            with repeating(self._look, POLL_SECONDS):
                yield
        except BaseException as error:
            if not self.cluster.worker_spec and not isinstance(error, KeyboardInterrupt):
                raise OSError(f"no worker is left: {self.failure}") from error
            raise

    def _look(self) -> list[bool]:
        """For each job, whether all its workers have joined."""
        names = (str(worker.name) for worker in list(self.cluster.scheduler.workers.values()))
        present, ready = Counter(name.partition("-")[0] for name in names), []  # NAME-PROCESS
        for slot, job in list(self.cluster.workers.items()):
            if present[job.worker_name]:
                job.seen, job.joined = time.time(), job.joined or time.time()
            elif job.has_ended():
                self.cluster.sync(self._replace, slot, job)
            ready.append(present[job.worker_name] >= job.worker_processes)
        if not self.cluster.worker_spec:
            self.client.close()  # or its tasks would wait for ever
        return ready

    async def _replace(self, slot: Any, job: Any) -> None:
        is_short = job.seen - job.joined < SHORT_LIFE_SECONDS
        self.short_lives[slot] = self.short_lives[slot] + 1 if is_short else 0
        if job.joined and self.short_lives[slot] < MOST_SHORT_LIVES:
            self.progress.note(f"Replacing {job.description}, which ended.")
        else:
            how = "left at once, again" if job.joined else "ended before joining the cluster"
            before, self.failure = self.failure, f"{job.description} {how}: {job.last_words()}"
            del self.cluster.worker_spec[slot]
            if self.cluster.worker_spec and self.failure != before:
                self.progress.note(f"Warning: {self.failure}")
        await self.cluster.workers.pop(slot).close()
        await self.cluster  # which starts all that its specification lacks
