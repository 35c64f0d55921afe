"""The winner and the counts beside it, on one plane of the sample, for the report."""

import math
from typing import NamedTuple

import numpy as np

from smapdask.fit.choice import Choice
from smapdask.fit.sample import Tiles

EDGE = 256  # pixels


class Rival(NamedTuple):
    """The best candidate with some count.

    Attributes:
        score_gap: Its score less the winner's, in nats a voxel.
        option: What chooses it.
        greys, labels: uint8 (row, column), with 0 for no data.
    """

    classes: int
    score_gap: float
    option: str
    greys: np.ndarray
    labels: np.ndarray


def rivals(choice: Choice, tiles: Tiles) -> list[Rival]:
    best, search, greys = choice.best, choice.search, choice.sample_greys
    plane, shown = _plane(tiles, greys.values[0]), _plane(tiles, greys.valid)
    low, high = np.quantile(plane[shown], [0.002, 0.998]) if shown.any() else (0, 1)
    picture = (1.5 + 254 * ((plane - low) / max(high - low, 1e-9)).clip(0, 1)).astype(
        np.uint8
    ) * shown
    found = []
    for count in range(max(best.count - 1, 1), best.count + 2):
        own = best if count == best.count else search.best_of(count)
        if own.count == count and (count > 1 or own is best):
            labels = _plane(tiles, search.full_labels(own))
            found.append(
                Rival(count, own.score() - best.score(), f"--classes {count}", picture, labels)
            )
    return found if len(found) > 1 else []


def _plane(tiles: Tiles, values: np.ndarray) -> np.ndarray:
    """The middle of the middle plane of each tile, side by side."""
    shape = np.max([place.shape for place in tiles.places], axis=0)
    axis, planes = int(np.argmax(shape == 1)), []
    for place in tiles.places:
        plane = values[place.slices()].take(place.shape[axis] // 2, axis)
        top, left = (max(size - EDGE, 0) // 2 for size in plane.shape)
        planes.append(plane[top : top + EDGE, left : left + EDGE])
    height, width = np.max([plane.shape for plane in planes], axis=0)
    columns = min(EDGE // width, math.isqrt(len(planes)))
    rows = min(EDGE // height, len(planes) // columns)
    sheet = np.zeros((rows, height, columns, width), values.dtype)
    for (row, column), plane in zip(np.ndindex(rows, columns), planes, strict=False):
        sheet[row, : len(plane), column, : plane.shape[1]] = plane
    return sheet.reshape(rows * height, -1)
