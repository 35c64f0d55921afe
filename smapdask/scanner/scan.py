"""An image with its mask, scribbles and corrections, and how its blocks become grey codes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.kernels.grey import ALL_VALID, encode
from smapdask.model import GreyScale
from smapdask.runtime.blocks import Patch, Read
from smapdask.scanner.blanks import Blanks
from smapdask.scanner.brightness import Brightness
from smapdask.scanner.outliers import Outliers
from smapdask.scanner.padding import Padding
from smapdask.scanner.shine import Shine
from smapdask.scanner.spill import REACH, Spill
from smapdask.volume import Volume

FLAWS = ("non_finite", "padding", "saturated", "hot")


@dataclass(frozen=True)
class Corrections:
    """What was found wrong with this scan. It is no part of the model."""

    padding: Padding | None = None
    outliers: Outliers = field(default_factory=Outliers)
    uneven: Brightness | None = None
    blanks: Blanks = field(default_factory=Blanks)
    spill: Spill | None = None
    shine: Shine | None = None

    @property
    def halo(self) -> int:
        cleaning = (self.padding.halo if self.padding else 0) + self.outliers.halo
        return max(cleaning, REACH if self.spill else 0) + (self.shine.halo if self.shine else 0)


class Block(NamedTuple):
    """A box of a scan, ready to be labelled.

    Attributes:
        codes: (c, z, y, x); 0 in every channel where a voxel is not valid.
        flaws: How many voxels of the core have each of FLAWS.
        values: What the codes were made from, also where a voxel is not valid.
    """

    codes: np.ndarray
    origin: Triple
    scribbles: np.ndarray | None = None
    flaws: np.ndarray = np.zeros(len(FLAWS), int)
    values: np.ndarray | None = None


@dataclass(frozen=True)
class Scan:
    """What a pass reads."""

    image: Volume
    mask: Volume | None = None
    scribbles: Volume | None = None
    corrections: Corrections = field(default_factory=Corrections)

    def reads(self, halo: int = 0) -> list[Read]:
        volumes = self.image, self.mask, self.scribbles
        return [Read(volume, halo + self.corrections.halo) for volume in volumes if volume]

    @property
    def pictured(self) -> Box:
        """All but the rows of a data bar."""
        blanks, (depth, height, width) = self.corrections.blanks, self.image.shape
        return Box((0, blanks.top, 0), (depth, height - blanks.bottom - self.image.data_bar, width))

    def encoder(self, scales: tuple[GreyScale, ...] = ()) -> Encoder:
        flags = self.mask is not None, self.scribbles is not None
        return Encoder(scales, self.corrections, self.image.shape, *flags)


@dataclass(frozen=True)
class Encoder:
    """Turns the patches of `Scan.reads` into a `Block`. It holds no volume, so it travels light."""

    scales: tuple[GreyScale, ...]
    corrections: Corrections
    whole: Triple
    has_mask: bool
    has_scribbles: bool

    def __call__(self, box: Box, *patches: Patch, core: Box | None = None) -> Block:
        """The codes of `box`. Flaws and scribbles are those of the `core`, if one is given."""
        origin, inner = patches[0].origin, (core or box).slices(patches[0].origin)
        scribbles = patches[-1].values[0][inner] if self.has_scribbles else None
        values, valid, flawed = self.cleaned(*patches)
        if shine := self.corrections.shine:
            start, stop = box.grown(shine.halo, self.whole)
            seen = patches[0].box
            wide = Box(triple(np.maximum(start, seen.start)), triple(np.minimum(stop, seen.stop)))
            codes = self._codes(wide, origin, values, valid)
            shine.remove(codes[0], self.scales[0])
            codes = codes[:, *box.slices(wide.start)].copy()
        else:
            codes = self._codes(box, origin, values, valid)
        counts = [
            np.count_nonzero(flawed[name][inner]) if core and name in flawed else 0
            for name in FLAWS
        ]
        return Block(codes, box.start, scribbles, np.array(counts), values[:, *box.slices(origin)])

    def _codes(
        self, box: Box, origin: Triple, values: np.ndarray, valid: np.ndarray | None
    ) -> np.ndarray:
        crop, codes = box.slices(origin), np.empty((len(values), *box.shape), np.uint16)
        flags = ALL_VALID if valid is None else valid[crop]
        for scale, channel, target in zip(self.scales, values, codes, strict=True):
            encode(channel[crop], scale.low, scale.step, scale.levels, target, flags)
        if self.corrections.uneven:
            self.corrections.uneven.flatten(codes, self.scales, box, self.whole)
        return codes

    def cleaned(
        self, *patches: Patch
    ) -> tuple[np.ndarray, np.ndarray | None, dict[str, np.ndarray]]:
        """The values without hot pixels, which are valid (None for all), and the flaws."""
        values, flawed = patches[0].values, {}
        valid = masked = inside(patches[1].values) if self.has_mask else None
        if (blank := self.corrections.blanks.where(patches[0].box, self.whole)).any():
            valid = ~blank & (np.ones(values.shape[1:], bool) if valid is None else valid)

        def exclude(name: str, where: np.ndarray) -> np.ndarray:
            flawed[name] = where if valid is None else where & valid
            return ~where if valid is None else valid & ~where

        if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
            valid = exclude("non_finite", ~finite.all(axis=0))
        if self.corrections.padding:
            valid = exclude("padding", self.corrections.padding.where(values))
        values, outliers = self.corrections.outliers.cleaned(values, valid, self.whole)
        if self.corrections.spill and masked is not None:
            values = self.corrections.spill.undone(values, masked)
        return values, valid, flawed | outliers


def inside(mask: np.ndarray) -> np.ndarray:
    """Non-zero in any channel; NaN is outside."""
    if mask.dtype == bool and len(mask) == 1:
        return mask[0]
    return np.logical_or.reduce((mask > 0) | (mask < 0) if mask.dtype.kind == "f" else mask != 0)
