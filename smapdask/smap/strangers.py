"""Regions that fit no class. They may be a phase that the sample missed."""

from dataclasses import dataclass

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.kernels.histograms import rows_holding
from smapdask.model import Model
from smapdask.runtime.tiles import tile_box, tile_shape

FAR = 5.0  # standard deviations from every component
MOST_PLACES = 16
MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Strangers:
    """The tiles that hold such regions: of many, those whose hashes are lowest.

    That choice does not depend on the blocks or their order.
    """

    tiles: tuple[Triple, ...] = ()

    def __add__(self, other: Strangers) -> Strangers:
        return _drawn(np.reshape([*self.tiles, *other.tiles], (-1, 3))) if other.tiles else self

    def boxes(self, shape: Triple) -> list[Box]:
        return [tile_box(index, shape) for index in self.tiles]


def find_strangers(
    model: Model,
    codes: np.ndarray,
    histograms: np.ndarray,
    origin: Triple,
    core: Box,
    shape: Triple,
) -> Strangers:
    """In the `core` of a block with a halo. Its `histograms` usually show that there are none.

    A voxel counts if its next neighbours along each axis are far too, which a hot pixel's are not.
    """
    found = [np.empty((0, 3), int)]
    for c, counts in enumerate(histograms):
        is_far = _far_codes(model, c, counts.shape[1])
        box, is_seen = core.grown(1, shape), counts[1:].any(axis=0)
        own, spans = codes[c][box.slices(origin)], np.flatnonzero(np.diff(is_far, append=False))
        if not (seen := [span for span in spans.reshape(-1, 2) + 1 if is_seen[slice(*span)].any()]):
            continue
        # Comparing with the ends of a span of far codes is much quicker than looking each voxel up.
        z, y = np.nonzero(rows_holding(codes[c], core.bounds(origin), np.array(seen)))
        rows, x = np.nonzero(is_far[codes[c][core.slices(origin)][z, y]])
        sites = np.column_stack([z[rows], y[rows], x]) + np.subtract(core.start, box.start)
        for step in np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)]):
            beside = (sites + step).clip(0, np.subtract(box.shape, 1))
            sites = sites[is_far[own[*beside.T]]]
        found.append((sites + box.start) // tile_shape(shape))
    return _drawn(np.concatenate(found))


def _far_codes(model: Model, c: int, count: int) -> np.ndarray:
    means = np.concatenate([each.means[:, c] for each in model.mixtures])
    spreads = np.sqrt(np.concatenate([each.covariances[:, c, c] for each in model.mixtures]))
    values = model.grey_scales[c].decode(np.arange(1, count))
    return np.append(False, (np.abs(values - means[:, None]) > FAR * spreads[:, None]).all(axis=0))


def _drawn(tiles: np.ndarray) -> Strangers:
    keys = tiles.astype(np.uint64) @ np.array([1 << 42, 1 << 21, 1], np.uint64)
    first = np.unique((keys + np.uint64(1)) * MIXER, return_index=True)[1]
    return Strangers(tuple(map(triple, tiles[first[:MOST_PLACES]])))
