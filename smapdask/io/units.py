"""Units of length, under the names that OME-Zarr uses."""

import unicodedata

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
    ratios = [METERS[name] / METERS[names[-1]] for name in names]
    return [step * ratio for step, ratio in zip(steps, ratios, strict=True)], names[-1]
