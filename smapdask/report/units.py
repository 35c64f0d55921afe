"""How lengths, areas and volumes are written."""

from typing import NamedTuple

import numpy as np

from smapdask.geometry import Level
from smapdask.io.units import METERS, SYMBOLS
from smapdask.measure.interfaces import spanned_axes

LETTERS = {"angstrom": "Å", "micrometer": "µm"}
TIMES = "\N{NO-BREAK SPACE}\N{MULTIPLICATION SIGN}\N{NO-BREAK SPACE}"
SCALE_UNITS = ("nanometer", "micrometer", "millimeter", "meter")


class Units(NamedTuple):
    """The unit of an image's lengths, and how many dimensions it has.

    Attributes:
        name: An OME-Zarr unit; "voxel" without a voxel size, and "unit" for one without a unit.
    """

    name: str
    dimensions: int

    @classmethod
    def of(cls, level: Level, unit: str | None) -> Units:
        unnamed = "voxel" if set(level.spacing) == {1} else "unit"
        return cls(unit or unnamed, len(spanned_axes(level)))

    def symbol(self, power: int = 1) -> str:
        letters = LETTERS.get(self.name) or SYMBOLS.get(self.name, [self.name])[0]
        return letters + _raised(power) * (power != 1) if power else ""

    @property
    def bulk(self) -> str:
        return ("length", "area", "volume")[self.dimensions - 1]

    @property
    def surface(self) -> str:
        return ("count", "length", "area")[self.dimensions - 1]

    def length(self, value: float) -> str:
        """In the unit that a scale bar would have."""
        if self.name not in METERS:
            return f"{value:g} {self.name}{'s' * (value != 1)}"
        meters = value * METERS[self.name]
        fitting = [name for name in SCALE_UNITS if METERS[name] <= meters * 1.001]
        name = fitting[-1] if fitting and not 1 <= value < 1000 else self.name
        return f"{meters / METERS[name]:g} {self._replace(name=name).symbol()}"


def figure(value: float | None, digits: int = 4) -> str:
    """Significant digits, with an exponent only for what would be too long."""
    if value is None:
        return "-"
    if value and not 1e-4 <= abs(value) < 1e6:
        mantissa, power = f"{value:.{digits - 1}e}".split("e")
        return f"{mantissa}{TIMES}10{_raised(int(power))}"
    return f"{value:,.{max(digits - 1 - int(np.floor(np.log10(abs(value) or 1))), 0)}f}"


def _raised(power: int) -> str:
    return str(power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def percentages(fraction: float, interval: list[float]) -> list[str]:
    """A fraction and its interval, to as many places as the interval bears."""
    reach = 50 * (interval[1] - interval[0])
    places = int(np.clip(-np.floor(np.log10(reach / 2)), 2, 6)) if reach > 1e-6 else 3
    return [f"{100 * share:.{places}f}" for share in (fraction, *interval)]
