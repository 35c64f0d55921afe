"""Units of length, under the names that OME-Zarr uses."""

import unicodedata

import numpy as np

SYMBOLS = {
    "angstrom": ("å", "a"),
    "picometer": ("pm",),
    "nanometer": ("nm",),
    "micrometer": ("um", "μm", "micron", "\\u00b5m"),  # ImageJ writes the escape literally
    "millimeter": ("mm",),
    "centimeter": ("cm",),
    "meter": ("m",),
    "inch": ("in", "inche"),
}
METERS = dict(zip(SYMBOLS, (1e-10, 1e-12, 1e-9, 1e-6, 1e-3, 1e-2, 1.0, 0.0254), strict=True))


def unit_name(written: object) -> str | None:
    """The standard name, or None if `written` is no unit of length."""
    text = unicodedata.normalize("NFKC", str(written)).strip().lower()
    text = text.removesuffix("s").replace("metre", "meter")
    return next((name for name, symbols in SYMBOLS.items() if text in (name, *symbols)), None)


def in_one_unit(steps: list[float], units: list[object]) -> tuple[list[float], str | None]:
    """Lengths in the unit of the last; unchanged and without a unit if any has none."""
    names = [name for name in map(unit_name, units) if name]
    if len(names) < len(units):
        return steps, None
    pairs = zip(steps, names, strict=True)
    return [tidy(step * ratio(name, names[-1])) for step, name in pairs], names[-1]


def ratio(unit: str, other: str) -> float:
    """How many of `other` make one `unit`."""
    return tidy(METERS[unit] / METERS[other])


def tidy(length: float) -> float:
    """Without the digits that binary fractions add: 0.1 stored as float32 is 0.1 again."""
    return float(str(length) if isinstance(length, np.float32) else f"{length:.12g}")
