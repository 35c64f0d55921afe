"""Brightness brightness: value - pivot = offset + gain (true - pivot), by slice and by position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels.flatten import TERMS, flatten
from smapdask.kernels.jit import plain
from smapdask.model import GreyScale


@dataclass(frozen=True, eq=False)
class Brightness:
    """Offsets are in the image's units.

    Attributes:
        pivots: (channels,).
        drift: (channels, slices, offset or gain), or None.
        shading: Polynomial coefficients (channels, offset or gain, x, y, z), or None.
    """

    pivots: np.ndarray
    drift: np.ndarray | None = None
    shading: np.ndarray | None = None

    def flatten(
        self, codes: np.ndarray, scales: Sequence[GreyScale], box: Box, whole: Triple
    ) -> None:
        zs, ys, xs = (
            position(np.arange(start, stop), size).astype(np.float32)
            for start, stop, size in zip(*box, whole, strict=True)
        )
        for c, scale in enumerate(scales):
            in_codes = np.array([1 / scale.step, 1])
            drift = np.tile([0.0, 1.0], (len(zs), 1))
            if self.drift is not None:
                drift = plain(self.drift[c, box.start[0] : box.stop[0]] * in_codes)
            fields = no_shading() if self.shading is None else self.shading[c]
            fields = plain(fields * in_codes[:, None, None, None])
            pivot = np.float32((self.pivots[c] - scale.low) / scale.step + 1)
            flatten(codes[c], drift, fields, zs, ys, xs, pivot, np.float32(scale.levels))


def position(index: np.ndarray, size: int) -> np.ndarray:
    """From -1 at one face of the volume to 1 at the other."""
    return (2 * index + 1) / size - 1


def no_shading() -> np.ndarray:
    fields = np.zeros((2, TERMS, TERMS, TERMS))
    fields[1, 0, 0, 0] = 1
    return fields
