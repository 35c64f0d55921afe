"""Stored values as a viewer shows them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

GREY_PALETTE_SHARE = 0.75  # SEM vendors keep a few coloured entries for annotations
WHOLE_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32)


@dataclass(frozen=True)
class Appearance:
    """How the samples of a pixel become channels.

    Attributes:
        samples: How many leading samples are kept: not alpha, and one of three equal ones.
        is_grey_as_rgb: Whether the first three were equal in the planes that were looked at.
        palette: (channels, entries), or None.
        white: What to subtract the values from in a min-is-white image, or None.
        rescale: The slope and the intercept that make values of the stored numbers, or None.
    """

    dtype: np.dtype
    samples: int = 1
    is_grey_as_rgb: bool = False
    palette: np.ndarray | None = None
    white: float | None = None
    rescale: tuple[float, float] | None = None

    @classmethod
    def of_rgb(
        cls, dtype: np.dtype, planes: Iterable[np.ndarray], channel: int | None
    ) -> Appearance:
        """From a few planes spread over a stack. Whoever chooses a `channel` has all three."""
        is_grey = channel is None and all(map(_is_grey, planes))
        return cls(dtype, 1 if is_grey else 3, is_grey)

    @classmethod
    def of_palette(cls, dtype: np.dtype, colours: np.ndarray) -> Appearance:
        if dtype == np.uint8 and colours.max() > 255:
            colours = colours >> 8
        if (colours == colours[0]).all(axis=0).mean() >= GREY_PALETTE_SHARE:
            colours = np.rint(colours.mean(axis=0, keepdims=True))
        return cls(dtype, palette=colours.astype(dtype))

    @property
    def channels(self) -> int:
        return self.samples if self.palette is None else len(self.palette)

    @property
    def copies(self) -> int:
        """How many times over `shown` holds a plane, besides the stored one."""
        is_mapped = self.palette is not None or self.white is not None
        return is_mapped + self.is_grey_as_rgb + 2 * (self.rescale is not None)

    def shown(self, stored: np.ndarray) -> np.ndarray:
        if self.palette is not None:
            return self.palette[:, stored[0].view(np.uint8) if stored.dtype == bool else stored[0]]
        if self.is_grey_as_rgb and not _is_grey(stored):
            raise ValueError("it has colour where other slices are grey: choose a --channel")
        if self.rescale:
            return rescaled(stored[: self.samples], self.dtype, *self.rescale)
        values = stored[: self.samples].astype(self.dtype, copy=False)
        return values if self.white is None else self.white - values


def rescaled_type(least: int, most: int, rescales: Iterable[Sequence[float]]) -> np.dtype:
    """The smallest that holds stored numbers from `least` to `most`, by any slope and intercept."""
    slopes, intercepts = factors = np.array(list(rescales), float).T
    ends = np.outer((least, most), slopes) + intercepts
    for kind in WHOLE_TYPES if (factors == factors.round()).all() else ():
        if np.iinfo(kind).min <= ends.min() and ends.max() <= np.iinfo(kind).max:
            return np.dtype(kind)
    return np.dtype(np.float32 if most - least < 1 << 24 else np.float64)


def rescaled(stored: np.ndarray, dtype: np.dtype, slope: float, intercept: float) -> np.ndarray:
    """Integers may wrap on the way, and come out right if `dtype` holds the result."""
    values = stored.astype(dtype, copy=(slope, intercept) != (1, 0))
    with np.errstate(all="ignore"):  # what overflows is left out, as other infinities are
        factor, shift = np.array((slope, intercept), np.int64 if dtype.kind in "iu" else float)
        if slope != 1:
            values *= factor.astype(dtype)
        if intercept:
            values += shift.astype(dtype)
    return values


def _is_grey(samples: np.ndarray) -> bool:
    return all(np.array_equal(samples[0], other, equal_nan=True) for other in samples[1:3])
