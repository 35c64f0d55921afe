"""Finds where the user's sparse labels are, so that the sample holds some of each class."""

import itertools
from collections import Counter
from functools import partial

import numpy as np

from smapdask.config.options import MOST_CLASSES
from smapdask.errors import InputError
from smapdask.fit.sample import TILES, survey_grid, tile_box, tile_shape
from smapdask.geometry import Box, Triple
from smapdask.runtime.blocks import Patch, Read
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

DENSE_BYTES = 120  # a voxel, if every one is marked


def locate_scribbles(
    runner: Runner, scribbles: Volume, classes: int | None
) -> tuple[int, list[Box]]:
    """The number of classes, and the tiles with the most scribbles of each."""
    shape = scribbles.shape
    function = partial(_count_by_tile, tile_shape(shape))
    counts = runner.map_blocks(
        "Reading the scribbles",
        function,
        survey_grid(runner, shape, DENSE_BYTES),
        [Read(scribbles)],
    )
    ranked = sorted(counts, key=lambda key: (-counts[key], key))
    marked = {label for label, *_ in ranked}
    if not marked:
        raise InputError("the scribbles are empty")
    classes = classes or max(marked)
    if max(marked) > classes:
        raise InputError(f"the scribbles mark class {max(marked)}, but there are {classes} classes")
    if missing := set(range(1, classes + 1)) - marked:
        raise InputError(
            f"the scribbles do not mark class {min(missing)}: mark each of 1 to {classes}"
        )
    by_class = ([key[1:] for key in ranked if key[0] == label] for label in sorted(marked))
    in_turn = [tile for row in itertools.zip_longest(*by_class) for tile in row if tile]
    return classes, [tile_box(tile, shape) for tile in in_turn[: TILES // 2]]


def _count_by_tile(
    tile: Triple, core: Box, scribbles: Patch
) -> tuple[list[np.ndarray], Counter[tuple[int, ...]]]:
    sites = np.nonzero(scribbles.values[0])
    labels = scribbles.values[0][sites]
    if (wrong := ~np.isin(labels, np.arange(1, MOST_CLASSES + 1))).any():
        raise InputError(
            f"the scribbles hold {labels[wrong][0]}: use 0, and 1, 2, ... for the classes"
        )
    tiles = (np.array(sites).T + core.start) // tile
    sizes = (MOST_CLASSES + 1, *(tiles.max(axis=0, initial=0) + 1))
    keys, counts = np.unique(
        np.ravel_multi_index((labels.astype(int), *tiles.T), sizes), return_counts=True
    )
    rows = np.transpose(np.unravel_index(keys, sizes)).tolist()
    return [], Counter(dict(zip(map(tuple, rows), counts.tolist(), strict=True)))
