"""The options that say how to read an image."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from smapdask.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """See `smapdask.open_volume` for what each one means."""

    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    channel_axis: int | None = None
    channel: int | None = None
    time: int | None = None
    dataset: str | None = None
    crop: Any = None
    shape: Any = None
    dtype: Any = None

    def __post_init__(self) -> None:
        self._whole("channel_axis", -4, 3)
        if self.spacing is not None:
            object.__setattr__(self, "spacing", _voxel_size(self.spacing))

    def for_reading(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(ReadOptions)}

    def _whole(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if value is None and getattr(type(self), name) is None:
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
