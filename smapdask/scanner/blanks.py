"""Parts of a scan that show no specimen: slices of mere noise, and a microscope's data bar."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smapdask.geometry import Box, Triple

WORDING = {
    "blank_slices": ("blank slices, counted from 0: {}", "blank slices"),
    "data_bar": ("a data bar of {} rows", "the instrument's data bar"),
}


@dataclass(frozen=True)
class Blanks:
    """The blank `slices`, and how many rows at the `top` and `bottom` of all are a data bar."""

    slices: tuple[int, ...] = ()
    top: int = 0
    bottom: int = 0

    def __bool__(self) -> bool:
        return bool(self.slices or self.top or self.bottom)

    @property
    def findings(self) -> dict[str, Any]:
        found = {"blank_slices": list(self.slices), "data_bar": self.top + self.bottom}
        return {key: value for key, value in found.items() if value}

    def where(self, box: Box, whole: Triple) -> np.ndarray:
        """Which voxels of `box` are blank, as (z, y, 1)."""
        z, y = (at[..., None] for at in np.ogrid[box.slices()[:2]])
        return np.isin(z, self.slices) | (y < self.top) | (y >= whole[1] - self.bottom)
