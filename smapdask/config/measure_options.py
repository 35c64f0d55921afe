"""What `measure` is asked for, as plain values that JSON can hold."""

import re
from dataclasses import dataclass, fields
from typing import Any

from smapdask.errors import InputError

PARTS = ("objects", "thickness", "scatter")
MAPS = ("objects", "thickness")
CONNECTIVITIES = (6, 26)
NO_OUTSIDE = "none"
WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")


@dataclass(frozen=True)
class MeasureOptions:
    """The options of `smapdask.measure` that `segment` does not have. They may be given as text."""

    phase: Any
    connectivity: int = 6
    outside: Any = None
    only: Any = PARTS
    maps: Any = ()

    def __post_init__(self) -> None:
        phase, only, maps = map(_words, (self.phase, self.only, self.maps))
        connectivity, outside = (str(each).strip() for each in (self.connectivity, self.outside))
        if not phase:
            raise InputError("phase must be a name or a label, or several with commas between")
        if connectivity not in map(str, CONNECTIVITIES):
            raise InputError(
                f"connectivity must be 6 (faces) or 26 (also edges and corners), not {connectivity}"
            )
        if not (self.outside is None or outside == NO_OUTSIDE or WHOLE_NUMBER.fullmatch(outside)):
            raise InputError(f"outside must be a label or {NO_OUTSIDE}, not {self.outside!r}")
        if not only or not set(only) <= set(PARTS):
            raise InputError(f"only must name some of {', '.join(PARTS)}, not {self.only!r}")
        if not set(maps) <= set(MAPS):
            raise InputError(f"maps must name {' or '.join(MAPS)}, or both, not {self.maps!r}")
        settled = {
            "phase": phase,
            "connectivity": int(connectivity),
            "outside": int(outside)
            if WHOLE_NUMBER.fullmatch(outside)
            else self.outside and outside,
            "only": tuple(part for part in PARTS if part in only + maps),
            "maps": tuple(part for part in MAPS if part in maps),
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)

    def given(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        values = ((each, getattr(self, each.name)) for each in fields(self))
        return {each.name: value for each, value in values if value != each.default}


def _words(given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str):
        given = given.split(",")
    items = given if hasattr(given, "__iter__") else [given]
    return tuple(dict.fromkeys(word for item in items if (word := str(item).strip())))
