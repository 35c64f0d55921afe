"""Uneven brightness: value - pivot = offset + gain (true - pivot). Each flaw adds terms to both."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels.flatten import flatten
from smapdask.model import GreyScale
from smapdask.scanner.cells import Cells
from smapdask.scanner.tables import Profile

SLAB_VOXELS = 1 << 17  # so that the fields stay in the processor's cache
SLAB_PLANES = 32  # which share the work of placing a voxel in its plane


class Term(NamedTuple):
    """One flaw's part in one channel.

    Attributes:
        table: float32 (offset and perhaps gain - 1, *cells.shape). Offsets are in codes.
        size: The root mean square of what it explains of held-out voxels, in codes.
        profile: For the report.
    """

    flaw: str
    cells: Cells
    table: np.ndarray
    size: float
    profile: Profile | None = None


def fields_of(terms: Sequence[Term], box: Box) -> np.ndarray:
    """float32 (offset or gain - 1, z, y, x)."""
    fields = np.zeros((2, *box.shape), np.float32)
    for term in terms:
        term.cells.add(term.table, box, fields)
    return fields


@dataclass(frozen=True, eq=False)
class Brightness:
    """A pivot and some terms for each channel, in the codes of `scales`."""

    scales: tuple[GreyScale, ...]
    pivots: np.ndarray
    terms: tuple[tuple[Term, ...], ...]

    def sizes(self) -> dict[str, float]:
        """Of each flaw, as a share of the grey range of the channel where it is largest."""
        sizes: dict[str, float] = {}
        for scale, terms in zip(self.scales, self.terms, strict=True):
            for flaw in {term.flaw for term in terms}:
                size = math.hypot(*(term.size for term in terms if term.flaw == flaw))
                sizes[flaw] = max(sizes.get(flaw, 0), size * scale.step / scale.span)
        return dict(sorted(sizes.items()))

    def flatten(
        self, codes: np.ndarray, scales: Sequence[GreyScale], box: Box, whole: Triple
    ) -> None:
        """In place, for contiguous codes (c, z, y, x) of `box` on any grey `scales`."""
        (depth, height, width), (z0, y0, x0) = box.shape, box.start
        planes = min(depth, SLAB_PLANES)
        rows = max(SLAB_VOXELS // (planes * width), 1)
        for c, (own, scale) in enumerate(zip(self.scales, scales, strict=True)):
            pivot = float(own.decode(self.pivots[c]) - scale.low) / scale.step + 1
            for z in range(0, depth if self.terms[c] else 0, planes):
                for y in range(0, height, rows):
                    shape = min(planes, depth - z), min(rows, height - y), width
                    fields = fields_of(self.terms[c], Box.at((z0 + z, y0 + y, x0), shape))
                    flatten(codes[c], z, y, fields, own.step / scale.step, pivot, scale.levels)
