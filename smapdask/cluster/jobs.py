"""Ways to start `dask worker`: as a process here, through SSH, or in a batch queue."""

import asyncio
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from dask.system import CPU_COUNT
from distributed.deploy.utils import nprocesses_nthreads
from distributed.system import MEMORY_LIMIT

from smapdask.cluster.file import LOOPBACK, ClusterFile
from smapdask.errors import InputError

DEATH_TIMEOUT = 60
VARIABLE = re.compile(r"(\$\w+|\$\{\w+\})")
OURS = ("jobs", "scheduler-options", "shared-temp-directory", "log-directory", "name")


@dataclass(frozen=True)
class Launch:
    """What every job of a cluster is given.

    Attributes:
        config: Dask's configuration for the workers, which names their TLS files.
    """

    file: ClusterFile
    scheduler: str
    config: Path
    logs: Path

    @property
    def listening(self) -> list[str]:
        """Left alone, a worker listens on every interface, and its status page has no password."""
        words = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        alone = f"//{LOOPBACK}:" in self.scheduler and "interface" not in self.file.values
        return [*words, "--host", LOOPBACK] if alone else words


def shell_path(text: str) -> str:
    """One word for a node's shell, which expands `~` and `$NAME` and runs nothing."""
    parts = VARIABLE.split(re.sub(r"^~(?=/|$)", "$HOME", text))
    return "".join(f'"{p}"' if i % 2 else shlex.quote(p) for i, p in enumerate(parts) if p)


class ProcessJob:
    """Workers on this machine, or on `host` for as long as its SSH session lasts."""

    def __init__(self, launch: Launch, name: str, host: str | None) -> None:
        self.log = launch.logs / f"{name}.log"
        self.description = f"the workers on {host or 'this machine'}"
        values = launch.file.values
        # Only a local cluster knows its machine. On a host, Dask takes all cores and memory.
        cores = values.get("cores", None if host else CPU_COUNT)
        memory = values.get("memory", None if host else MEMORY_LIMIT)
        self.processes = values.get("processes", nprocesses_nthreads(cores or 1)[0])
        words: list[Any] = ["-m", "distributed.cli.dask_worker", launch.scheduler, "--name", name]
        words += ["--nworkers", self.processes, *launch.listening]
        words += ["--death-timeout", values.get("death-timeout", DEATH_TIMEOUT)]
        words += ["--nthreads", max(cores // self.processes, 1)] if cores else []
        words += ["--memory-limit", memory // self.processes] if memory else []
        words += ["--interface", values["interface"]] if "interface" in values else []
        python = shell_path(values["python"]) if "python" in values else shlex.quote(sys.executable)
        line = f"exec env DASK_CONFIG={shlex.quote(str(launch.config))} {python} "
        line += shlex.join(map(str, words))
        if "local-directory" in values:
            line += f" --local-directory {shell_path(values['local-directory'])}"
        ssh = ["ssh", *values.get("ssh-options", ()), "-o", "BatchMode=yes"]
        ssh += ["-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=60"]
        self.command = [*ssh, "--", host, line] if host else ["sh", "-c", line]

    def start(self) -> None:
        with self.log.open("ab") as log:
            # In a session of its own, Ctrl-C reaches it only through `stop`.
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def stop(self, patience: float) -> None:
        """Dismissed workers get `patience` seconds to tidy up."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        if not self.has_ended():
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class QueueJob:
    """One job of SLURM or PBS, written and submitted by dask-jobqueue."""

    def __init__(self, launch: Launch, name: str) -> None:
        try:
            # Its import would make Ctrl-C exit with status 0, and fails outside the main thread.
            with patch("signal.signal"):
                from dask_jobqueue.pbs import PBSJob
                from dask_jobqueue.slurm import SLURMJob
        except ImportError as error:
            raise InputError(
                f"{launch.file.path} needs the jobqueue extra: pip install '.[jobqueue]' in a clone"
            ) from error

        self.kind, values = launch.file.kind, launch.file.values
        self.log = launch.logs / f"{name}.log"
        if re.search(r'["\\\n]', log := str(self.log)):
            raise InputError(f"a job cannot log to {log!r}: choose another log-directory")
        directives = [f'-o "{log.replace("%", "%%")}"']
        if self.kind == "pbs":
            directives = [f'-o "{log}"', "-j oe"]
        # dask-jobqueue joins these with spaces, and quotes nothing.
        options: dict[str, Any] = {k.replace("-", "_"): values[k] for k in values if k not in OURS}
        options |= {
            key: shell_path(options[key]) for key in {"python", "local_directory"} & {*options}
        }
        options.setdefault("python", shlex.quote(sys.executable))
        for key, first in (
            ("job_extra_directives", directives),
            ("worker_extra_args", launch.listening),
            ("job_script_prologue", [f"export DASK_CONFIG={shlex.quote(str(launch.config))}"]),
        ):
            options[key] = [*first, *options.get(key, ())]
        build = SLURMJob if self.kind == "slurm" else PBSJob
        self.job = build(launch.scheduler, name, job_name=values.get("name", "smapdask"), **options)
        self.processes = self.job.worker_processes

    @property
    def description(self) -> str:
        return f"{self.kind.upper()} job {self.job.job_id}"

    def start(self) -> None:
        try:
            asyncio.run(self.job.start())
        except RuntimeError as error:
            said = str(error).rpartition("stderr:")[2].strip()
            raise OSError(f"{self.job.submit_command} refused the job: {said}") from error

    def has_ended(self) -> bool:
        """A queue that does not answer has not said so."""
        ask = ["squeue", "-h", "-o", "%T", "-j"] if self.kind == "slurm" else ["qstat"]
        english = os.environ | {"LC_ALL": "C"}
        said = subprocess.run([*ask, self.job.job_id], capture_output=True, text=True, env=english)
        if said.returncode:
            return bool(re.search("Invalid job id|Unknown Job Id|Job has finished", said.stderr))
        return not said.stdout.strip() or " C " in said.stdout  # Torque lists completed jobs

    def stop(self, patience: float) -> None:
        asyncio.run(self.job.close())


Job = ProcessJob | QueueJob
