"""Stored values as a viewer shows them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

GREY_PALETTE_SHARE = 0.75  # SEM vendors keep a few coloured entries for annotations


@dataclass(frozen=True)
class Appearance:
    """How the samples of a pixel become channels.

    Attributes:
        samples: How many leading samples are kept: not alpha, and one of three equal ones.
        is_grey_as_rgb: Whether the first three were equal in the planes that were looked at.
        palette: (channels, entries), or None.
        white: What to subtract the values from in a min-is-white image, or None.
    """

    dtype: np.dtype
    samples: int = 1
    is_grey_as_rgb: bool = False
    palette: np.ndarray | None = None
    white: float | None = None

    @classmethod
    def of_rgb(
        cls, dtype: np.dtype, planes: Iterable[np.ndarray], channel: int | None
    ) -> "Appearance":
        """From a few planes spread over a stack. Whoever chooses a `channel` has all three."""
        is_grey = channel is None and all(map(_is_grey, planes))
        return cls(dtype, 1 if is_grey else 3, is_grey)

    @classmethod
    def of_palette(cls, dtype: np.dtype, colours: np.ndarray) -> "Appearance":
        if dtype == np.uint8 and colours.max() > 255:
            colours = colours >> 8
        if (colours == colours[0]).all(axis=0).mean() >= GREY_PALETTE_SHARE:
            colours = np.rint(colours.mean(axis=0, keepdims=True))
        return cls(dtype, palette=colours.astype(dtype))

    @property
    def channels(self) -> int:
        return self.samples if self.palette is None else len(self.palette)

    def shown(self, stored: np.ndarray) -> np.ndarray:
        if self.palette is not None:
            return self.palette[:, stored[0].view(np.uint8) if stored.dtype == bool else stored[0]]
        if self.is_grey_as_rgb and not _is_grey(stored):
            raise ValueError("it has colour where other slices are grey: choose a --channel")
        values = stored[: self.samples].astype(self.dtype, copy=False)
        return values if self.white is None else self.white - values


def _is_grey(samples: np.ndarray) -> bool:
    return all(np.array_equal(samples[0], other, equal_nan=True) for other in samples[1:3])
