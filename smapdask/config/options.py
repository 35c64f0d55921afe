"""Every option and its default, shared by the command and the API."""

import re
from dataclasses import dataclass, fields
from typing import Any

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError

METHODS = ("smap", "rjmcmc")
PRESETS = ("default", "paper")
OME_VERSIONS = ("0.5", "0.4")
MASK_KEYWORDS = ("cylinder", "none")
MOST_CLASSES = 32
ALL_TIMES = "all"
RUNNING = ("chunks", "workers", "memory", "scheduler", "cluster", "scratch", "overwrite")
SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


@dataclass(frozen=True)
class Options(ReadOptions):
    """See `smapdask.segment` for what each one means."""

    classes: int | None = None
    method: str = "smap"
    preset: str = "default"
    names: tuple[str, ...] | None = None
    margin: int | None = None
    whole_chain: bool = False
    probabilities: bool = False
    ome_version: str = OME_VERSIONS[0]
    chunks: int | None = None
    workers: int | None = None
    memory: int | str | None = None
    scheduler: str | None = None
    cluster: str | None = None
    scratch: str | None = None
    seed: int = 0
    overwrite: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("classes", 1, MOST_CLASSES)
        self._whole("margin", 0, 1000)
        self._whole("chunks", 1, 1 << 16)
        self._whole("workers", 1, 1 << 12)
        self._whole("seed", 0, 2**63 - 1)
        object.__setattr__(self, "ome_version", str(self.ome_version))
        for name, choices in (
            ("method", METHODS),
            ("preset", PRESETS),
            ("ome_version", OME_VERSIONS),
        ):
            if getattr(self, name) not in choices:
                raise InputError(
                    f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}"
                )
        if self.whole_chain and (self.method != "rjmcmc" or self.classes):
            raise InputError("--whole-chain needs --method rjmcmc, and finds --classes itself")
        if self.probabilities and self.method == "smap" and self.paper:
            raise InputError("SMAP as published has no probabilities: leave out --preset paper")
        if self.memory is not None:
            object.__setattr__(self, "memory", _bytes(self.memory))
        for name in ("cluster", "scratch"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        if self.names is not None:
            self._take_names(self.names)

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    @property
    def jumps_on_whole_volume(self) -> bool:
        return self.whole_chain or (self.paper and self.method == "rjmcmc" and not self.classes)

    def deciding(self) -> dict[str, Any]:
        """Those that the result depends on, and that are not at their defaults."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {
            name: value
            for name, value in values.items()
            if name not in RUNNING and value != getattr(Options, name)
        }

    def _take_names(self, given: Any) -> None:
        names = tuple(
            str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)
        )
        if not all(names) or not 0 < len(names) <= MOST_CLASSES:
            raise InputError(f"names must be 1 to {MOST_CLASSES} words, not {given!r}")
        if self.whole_chain or self.classes not in (None, len(names)):
            raise InputError(
                f"there are {len(names)} names for {self.classes or 'unknown'} classes"
            )
        object.__setattr__(self, "names", names)
        object.__setattr__(self, "classes", len(names))


def mask_keyword(mask: Any) -> str | None:
    """The word, if `mask` is one rather than a file or an array."""
    return mask if isinstance(mask, str) and mask in MASK_KEYWORDS else None


def _bytes(size: Any) -> int:
    is_number = isinstance(size, int | float) and not isinstance(size, bool)
    match = SIZE.fullmatch(f"{size:.0f}" if is_number else str(size).strip())
    if not match or not (match[2] or float(match[1]) >= 1e6) or not float(match[1]):
        raise InputError(f"memory must be a size with its unit, such as 2GB, not {size!r}")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
