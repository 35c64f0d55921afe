"""Smooth changes of brightness: cupping, coil shading and haze."""

import itertools
from functools import partial

import numpy as np

from smapdask.geometry import Level, triple
from smapdask.scanner.cells import Boxes, Cells
from smapdask.scanner.tables import Estimator, Residuals, local

SMALLEST_CELL, MOST_CELLS = 8, 28  # voxels, and cells along an axis
DEGREES = (1, 2, 4)
PATCH_WIDTHS = (3.0, 1.5)  # cells
RIDGE = 1e-4


def cells(level: Level, seen: Residuals) -> list[Cells]:
    steps = triple(
        max(round(SMALLEST_CELL * closeness), -(-size // MOST_CELLS))
        for size, closeness in zip(level.shape, level.closeness, strict=True)
    )
    return [Boxes(level.shape, steps, triple(2 * step for step in steps))]


def patch_cells(level: Level, seen: Residuals) -> list[Cells]:
    """Between scattered tiles only a polynomial can be trusted."""
    return cells(level, seen) if seen.box.shape == level.shape else []


def estimators(cells: Cells) -> list[Estimator]:
    return [partial(_polynomial, degree) for degree in DEGREES]


def patch_estimators(cells: Cells) -> list[Estimator]:
    return [local((width, width, width), True) for width in PATCH_WIDTHS]


def _polynomial(degree: int, sums: np.ndarray) -> np.ndarray:
    shape, filled = sums.shape[1:], np.nonzero(sums[0])
    legendres = [
        np.polynomial.legendre.legvander(np.linspace(-1, 1, size), min(degree, size // 2))
        for size in shape
    ]
    orders = [each.shape[1] for each in legendres]
    powers = np.array([p for p in itertools.product(*map(range, orders)) if sum(p) <= degree]).T
    z, y, x = (table[:, p][at] for table, p, at in zip(legendres, powers, filled, strict=True))
    basis, (n, m, mm, r, mr) = z * y * x, sums.reshape(5, -1)[:, np.flatnonzero(sums[0])]
    normal = np.block([[basis.T * weight @ basis for weight in row] for row in ((n, m), (m, mm))])
    normal += (RIDGE * n.sum() + 1e-9) * np.diag(np.repeat([1, 10], len(powers.T)))
    coefficients = np.zeros((2, *orders))
    coefficients[:, *powers] = np.linalg.solve(normal, np.append(r @ basis, mr @ basis)).reshape(
        2, -1
    )
    for table in legendres:
        coefficients = np.tensordot(coefficients, table, (1, 1))
    return coefficients.astype(np.float32)
