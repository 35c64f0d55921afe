"""The options that say how to read an image. They end as plain values that JSON can hold."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from smapdask.errors import InputError

TIME_AS_SLICES = "slices"
MOST_INDEX = 2**31 - 1


@dataclass(frozen=True)
class ReadOptions:
    """See `smapdask.open_volume` for what each one means."""

    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    channel_axis: int | None = None
    channel: int | None = None
    time: Any = None
    dataset: str | None = None
    crop: Any = None
    shape: Any = None
    dtype: Any = None

    def __post_init__(self) -> None:
        self._whole("channel_axis", -5, 4)
        self._whole("channel", 0, MOST_INDEX)
        if self.time != TIME_AS_SLICES:
            self._whole("time", 0, MOST_INDEX)
        self._parse("spacing", _voxel_size, "positive numbers in z, y, x order")
        self._parse("dataset", _member, "a name or a number")
        self._parse("crop", _ranges, "ranges Z0:Z1,Y0:Y1,X0:X1 (in quotes in a YAML file)")
        self._parse("shape", _sizes, "whole numbers in z, y, x order, such as 200,512,512")
        self._parse("dtype", _number_type, "a type such as uint8, uint16, uint16be or float32")

    def for_reading(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(ReadOptions)}

    def _whole(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if value is None and getattr(type(self), name) is None:
            return
        if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,20}\s*", value):
            value = int(value)
        if isinstance(value, bool) or not (
            isinstance(value, Integral) and least <= int(value) <= most
        ):
            raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
        object.__setattr__(self, name, int(value))

    def _parse(self, name: str, parser: Callable[[Any], Any], expected: str) -> None:
        if (value := getattr(self, name)) is None:
            return
        try:
            object.__setattr__(self, name, parser(value))
        except TypeError, ValueError, SyntaxError, OverflowError:
            raise InputError(f"{name} must be {expected}, not {value!r}") from None


def _items(value: Any) -> list[Any]:
    """Of a sequence, of a lone value, or of text such as "1,2", "(1, 2)" and "1 x 2"."""
    if isinstance(value, str):
        return re.split(r"\s*[,x\u00d7]\s*|(?<!:)\s+(?!:)", value.strip("[]() "))
    return list(value) if hasattr(value, "__iter__") else [value]


def _integer(value: Any) -> int:
    return int(value) if isinstance(value, str) else operator.index(value)


def _voxel_size(spacing: Any) -> tuple[float, ...]:
    steps = tuple(map(float, _items(spacing)))
    if not steps or not all(0 < step < math.inf for step in steps):
        raise ValueError
    return steps


def _member(dataset: Any) -> str:
    return dataset if isinstance(dataset, str) and dataset else str(_integer(dataset))


def _ranges(crop: Any) -> tuple[tuple[int | None, ...], ...]:
    ranges = []
    for span in _items(crop):
        if isinstance(span, slice | range) and span.step in (None, 1):
            span = span.start, span.stop
        elif isinstance(span, str):
            span = [end.strip() or None for end in span.split(":")]
        start, stop = span
        ranges.append(tuple(end if end is None else _integer(end) for end in (start, stop)))
    if not 1 <= len(ranges) <= 3:
        raise ValueError
    return tuple(ranges)


def _sizes(shape: Any) -> tuple[int, ...]:
    sizes = tuple(map(_integer, _items(shape)))
    if not 2 <= len(sizes) <= 5 or min(sizes) < 1:
        raise ValueError
    return sizes


def _number_type(given: Any) -> str:
    """NumPy's code with its byte order, such as "<u2"."""
    import numpy as np

    if isinstance(given, str):
        parts = re.fullmatch(r"([<>|]?)(\w+?)[-_ ]?(le|be)?", given.strip().lower())
        # NumPy's "float", "int" and "u8" have 64 bits, where people mean fewer.
        if not parts or not parts[2][-1].isdigit() or parts[1] + parts[2] in ("u8", "i8"):
            raise ValueError
        given = np.dtype(parts[2]).newbyteorder(">" if {">", "be"} & set(parts.groups()) else "<")
    if np.dtype(given).kind not in "uif":
        raise ValueError
    return np.dtype(given).str
