"""Every option and its default, shared by the command and the API."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from smapdask.errors import InputError

METHODS = ("smap", "rjmcmc")
PRESETS = ("default", "paper")
MOST_CLASSES = 32


@dataclass(frozen=True)
class Options:
    """See `smapdask.segment` for what each one means."""

    classes: int | None = None
    method: str = "smap"
    preset: str = "default"
    names: tuple[str, ...] | None = None
    whole_chain: bool = False
    probabilities: bool = False
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    channel_axis: int | None = None
    chunks: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    seed: int = 0
    overwrite: bool = False

    def __post_init__(self) -> None:
        self._whole("classes", 1, MOST_CLASSES)
        self._whole("chunks", 1, 1 << 16)
        self._whole("workers", 1, 1 << 12)
        self._whole("seed", 0, 2**63 - 1)
        self._whole("channel_axis", -4, 3)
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
        if self.spacing is not None:
            object.__setattr__(self, "spacing", _voxel_size(self.spacing))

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

    def _whole(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if value is None and getattr(Options, name) is None:
            return
        if isinstance(value, bool) or not (
            isinstance(value, Integral) and least <= int(value) <= most
        ):
            raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
        object.__setattr__(self, name, int(value))


def _voxel_size(spacing: Any) -> tuple[float, ...]:
    steps = tuple(spacing) if hasattr(spacing, "__iter__") else (spacing,)
    if not steps or not all(
        isinstance(step, Real) and 0 < float(step) < math.inf for step in steps
    ):
        raise InputError(f"spacing must be positive numbers in z, y, x order, not {spacing!r}")
    return tuple(map(float, steps))
