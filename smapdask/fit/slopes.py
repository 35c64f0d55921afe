"""Tests a term without labels: a real flaw shows inside the phases, between nearby voxels.

Anatomy, or a phase that the labels lack, can be flattened from afar too. But it changes at edges,
and leaves most pairs of nearby voxels level.
"""

from collections.abc import Sequence

import numpy as np

from smapdask.fit.sample import EncodedSample
from smapdask.kernels.blur import blurred, gaussian_weights
from smapdask.scanner.brightness import Term, fields_of

LAG = 3  # voxels
PAIRS = 100_000  # along each axis


class Slopes:
    """Pairs of voxels of channel `c` along each axis, with their noise averaged across it."""

    def __init__(self, sample: EncodedSample, c: int, pivot: float) -> None:
        self.sample, self.pairs, valid = sample, [], sample.valid
        self.values = (sample.codes[c] - np.float32(pivot)) * valid
        for axis, size in enumerate(valid.shape):
            if size > LAG:
                before, after = ((slice(None),) * axis + (part,) for part in np.s_[:-LAG, LAG:])
                both = np.zeros_like(valid)
                both[before] = valid[before] & valid[after]
                sites = np.flatnonzero(both)
                sites = sites[:: len(sites) // PAIRS | 1]
                weights = [
                    gaussian_weights((a != axis) * near)
                    for a, near in enumerate(sample.level.closeness)
                ]
                totals = np.maximum(blurred(valid, weights), 1e-6)
                self.pairs.append(
                    (np.array([sites, sites + LAG * valid.strides[axis]]), weights, totals)
                )

    def bear_out(self, term: Term, others: Sequence[Term]) -> bool:
        """Whether the pairs differ more as `term` says than not at all, once `others` are out."""
        own, rest = (
            self.sample.assembled([fields_of(terms, box) for box in self.sample.boxes])
            * self.sample.valid
            for terms in ([term], others)
        )
        image, support = (self.values - rest[0]) / np.maximum(1 + rest[1], 0.3), 0.0
        for sites, weights, totals in self.pairs:
            greys, offsets, gains = (
                blurred(each, weights).take(sites) / totals.take(sites) for each in (image, *own)
            )
            seen = greys[1] - greys[0]
            left = (
                seen
                - (offsets[1] - offsets[0])
                - (gains[1] - gains[0])
                * (greys.mean(axis=0) - offsets.mean(axis=0))
                / np.maximum(1 + gains.mean(axis=0), 0.3)
            )
            width = np.quantile(np.abs(seen), 0.3) / 0.385 + 1 if seen.size else 1
            support += (
                np.exp(-((left / width) ** 2) / 2) - np.exp(-((seen / width) ** 2) / 2)
            ).sum()
        return support > 0
