"""Stripes along the rows or the columns: an ion beam's curtains, and the joins between tiles."""

import itertools

from smapdask.geometry import Level, triple
from smapdask.scanner.cells import Boxes, Cells
from smapdask.scanner.tables import Estimator, Residuals, Widths, local

SHORTEST = 48  # voxels; a shorter stripe cannot be told from the specimen
MOST_CELLS = 1 << 20
CURTAIN_STEP = 16  # voxels along a curtain
CURTAIN_TREND = 5.0  # voxels across; what is wider is mottle or shading


def curtain_cells(level: Level, seen: Residuals) -> list[Cells]:
    """An offset for each slice and column, which changes slowly along it. And the same by rows."""
    found: list[Cells] = []
    for along, across in _directions(level):
        steps, squares = [1, 1, 1], list(level.shape)
        lines = level.shape[0] * level.shape[across]
        steps[0] = -(-lines // MOST_CELLS)
        steps[along] = max(CURTAIN_STEP, -(-level.shape[along] // max(MOST_CELLS // lines, 1)))
        squares[along] = min(steps[along], level.shape[along] // 4)
        found.append(Boxes(level.shape, triple(steps), triple(squares)))
    return found


def curtain_estimators(cells: Cells) -> list[Estimator]:
    assert isinstance(cells, Boxes)
    return [
        local(_oriented(cells, z, along, 0.6), False, _oriented(cells, z, along, CURTAIN_TREND))
        for z, along in itertools.product((3, 0.7), (6, 1.5))
    ]


def join_cells(level: Level, seen: Residuals) -> list[Cells]:
    """An offset and a gain for each column through the whole scan. And the same by rows."""
    found: list[Cells] = []
    for along, across in _directions(level):
        steps, squares = list(level.shape), list(level.shape)
        steps[across], squares[along] = 1, -(-level.shape[along] // 2)
        found.append(Boxes(level.shape, triple(steps), triple(squares)))
    return found


def join_estimators(cells: Cells) -> list[Estimator]:
    return [local((0, width, width), True) for width in (3, 1)]


def _directions(level: Level) -> list[tuple[int, int]]:
    return [(1, 2), (2, 1)] if min(level.shape[1:]) >= SHORTEST else []


def _oriented(cells: Boxes, z: float, along: float, across: float) -> Widths:
    return (z, along, across) if cells.steps[1] > 1 else (z, across, along)
