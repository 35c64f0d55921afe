"""Every option and its default, shared by the command and the API."""

from dataclasses import dataclass
from typing import Any

from smapdask.errors import InputError
from smapdask.read_options import ReadOptions

METHODS = ("smap", "rjmcmc")
PRESETS = ("default", "paper")
MOST_CLASSES = 32


@dataclass(frozen=True)
class Options(ReadOptions):
    """See `smapdask.segment` for what each one means."""

    classes: int | None = None
    method: str = "smap"
    preset: str = "default"
    names: tuple[str, ...] | None = None
    whole_chain: bool = False
    probabilities: bool = False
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
        self._whole("chunks", 1, 1 << 16)
        self._whole("workers", 1, 1 << 12)
        self._whole("seed", 0, 2**63 - 1)
        for name, choices in (("method", METHODS), ("preset", PRESETS)):
            if getattr(self, name) not in choices:
                raise InputError(
                    f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}"
                )
        if self.whole_chain and (self.method != "rjmcmc" or self.classes):
            raise InputError("--whole-chain needs --method rjmcmc, and finds --classes itself")
        if self.probabilities and self.method == "smap" and self.paper:
            raise InputError("SMAP as published has no probabilities: leave out --preset paper")
        if self.names is not None:
            self._take_names(self.names)

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    @property
    def jumps_on_whole_volume(self) -> bool:
        return self.whole_chain or (self.paper and self.method == "rjmcmc" and not self.classes)

    def _take_names(self, given: Any) -> None:
        names = tuple(
            str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)
        )
        if not all(names) or len(set(names)) < len(names) or not 0 < len(names) <= MOST_CLASSES:
            raise InputError(f"names must be 1 to {MOST_CLASSES} different words, not {given!r}")
        if self.whole_chain or self.classes not in (None, len(names)):
            raise InputError(
                f"there are {len(names)} names for {self.classes or 'unknown'} classes"
            )
        object.__setattr__(self, "names", names)
        object.__setattr__(self, "classes", len(names))
