"""Reads the file of `--cluster`: Dask's configuration, with a section that says where to run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_bytes

from smapdask.config.settings import Setting
from smapdask.errors import InputError

LOOPBACK = "127.0.0.1"
MOST_JOBS = 10_000
LEAST_MEMORY = 100 << 20

LOCAL = ("cores", "processes", "memory", "local-directory", "scheduler-options")
REMOTE = (*LOCAL, "python", "interface", "shared-temp-directory", "death-timeout")
QUEUE = (
    *REMOTE,
    *("jobs", "name", "queue", "account", "walltime", "shebang", "log-directory"),
    *("job-script-prologue", "job-extra-directives", "job-directives-skip"),
    *("worker-command", "worker-extra-args"),
)
KEYS = {
    "local": LOCAL,
    "ssh": (*REMOTE, "hosts", "ssh-options"),
    "slurm": (*QUEUE, "job-cpu", "job-mem"),
    "pbs": (*QUEUE, "resource-spec"),
}
COUNTS = ("cores", "processes", "jobs", "job-cpu", "death-timeout")
WORDS = ("name", "queue", "account", "walltime", "interface", "job-mem", "resource-spec")
LISTS = ("ssh-options", "job-extra-directives", "job-directives-skip", "worker-extra-args")
DASK_SECTIONS = ("distributed", "logging", "array", "optimization", "temporary-directory")
TLS_FILES = (
    "ca-file",
    *(f"{role}.{part}" for role in ("scheduler", "worker", "client") for part in ("cert", "key")),
)


@dataclass(frozen=True)
class ClusterFile:
    """A cluster's description, checked.

    Attributes:
        kind: A key of `KEYS`.
        values: Its section, by keys with hyphens.
        dask: The other sections.
    """

    path: Path
    kind: str
    values: dict[str, Any]
    dask: dict[str, Any]

    @classmethod
    def load(cls, name: str | Path) -> ClusterFile:
        path = Path(name).expanduser()
        top = Setting.load(path).section(("local", "ssh", "jobqueue", *DASK_SECTIONS))
        kinds: dict[str, Setting] = {kind: top[kind] for kind in ("local", "ssh") if kind in top}
        if "jobqueue" in top:
            kinds |= top["jobqueue"].section(("slurm", "pbs")) or top["jobqueue"].refuse("is empty")
        if len(kinds) > 1:
            raise InputError(f"{path} describes {' and '.join(kinds)}: keep one cluster in a file")
        if not kinds and "distributed" not in top:
            raise InputError(f"{path} describes no cluster: fill in local, ssh or jobqueue")
        kind = next(iter(kinds), "local")
        given = kinds[kind].section(KEYS[kind]) if kinds else {}
        for key in {"ssh": ("hosts",), "local": ()}.get(kind, ("cores", "memory")):
            if key not in given:
                kinds[kind].refuse(f"needs the key {key}")
        values = {key: _value(key, setting, kind) for key, setting in given.items()}
        if "cores" in values and values["cores"] % values.get("processes", 1):
            given["processes"].refuse(f"must divide the {values['cores']} cores evenly")
        if "distributed" in top:
            top["distributed"].section(None)
        config = _as_dask_needs({key: top[key].plain() for key in DASK_SECTIONS if key in top})
        return cls(path, kind, values, _with_tls_paths(config, path))

    def folder(self, key: str) -> Path | None:
        """A folder that this machine uses too. It is relative to the file."""
        if key not in self.values:
            return None
        expanded = dask.config.expand_environment_variables(self.values[key])
        return self.path.absolute().parent / Path(expanded).expanduser()


def _value(key: str, setting: Setting, kind: str) -> Any:
    if key in COUNTS:
        return setting.whole(1, MOST_JOBS)
    if key in LISTS:
        return setting.texts()
    if key in WORDS:
        return _word(setting)
    if key == "hosts":
        return [_word(host) for host in setting.items()] or setting.refuse("is empty")
    if key == "job-script-prologue":  # shell code, which may span lines
        return [str(line.plain()) for line in setting.items()]
    if key == "scheduler-options":
        return _scheduler_options(setting, kind)
    if key == "memory":
        text = setting.text()
        try:
            if (size := parse_bytes(text)) >= LEAST_MEMORY:
                return size
        except ValueError, OverflowError:
            pass
        setting.refuse(f"must be a size with its unit, such as 16GB, not {text!r}")
    return setting.text()


def _word(setting: Setting) -> str:
    """These go into directives and command lines as they are."""
    text = setting.text()
    if text.startswith("-") or not all(c.isalnum() or c in "_-.,:=+@/%[]" for c in text):
        setting.refuse(f"must be one word, without spaces, quotes or shell signs, not {text!r}")
    return text


def _scheduler_options(setting: Setting, kind: str) -> dict[str, Any]:
    known = ("port", "dashboard-address")
    reach = () if kind == "local" else ("host", "interface", "contact-address")
    given = setting.section((*known, *reach))
    options: dict[str, Any] = {
        key.replace("-", "_"): value.whole(0, 65535) if key == "port" else value.text()
        for key, value in given.items()
    }
    if "dashboard_address" in options:
        host, _, port = options["dashboard_address"].rpartition(":")
        if host not in ("", "localhost", LOOPBACK) or not port.isdigit():
            given["dashboard-address"].refuse(
                f"must be {LOOPBACK}:PORT, as the dashboard has no password: use an SSH tunnel"
            )
        options["dashboard_address"] = f"{LOOPBACK}:{port}"
    return options


def _as_dask_needs(value: Any) -> Any:
    """A blank would replace a whole section of Dask's defaults, and '0.8' would stay text."""
    if isinstance(value, dict):
        return {key: _as_dask_needs(each) for key, each in value.items() if each is not None}
    return dask.config.interpret_value(value) if isinstance(value, str) else value


def _with_tls_paths(config: dict[str, Any], path: Path) -> dict[str, Any]:
    keys = [f"distributed.comm.tls.{name}" for name in TLS_FILES]
    given = {key: file for key in keys if (file := dask.config.get(key, None, config))}
    for key in keys if given else ():
        if key not in given and not key.endswith(".key"):  # a certificate may hold its key
            raise InputError(f"{path} names some TLS files, but not {key}")
    for key, name in given.items():
        file = path.absolute().parent / Path(str(name)).expanduser()
        if not file.is_file():
            raise InputError(f"{path}: {key} names {file}, which does not exist")
        dask.config.set({key: str(file)}, config=config)
    return config
