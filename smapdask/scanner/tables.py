"""Fits a table of offsets and gains to residuals, as far as held-out voxels bear it out."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from smapdask.geometry import Box, triple
from smapdask.kernels.blur import blurred, gaussian_weights
from smapdask.kernels.cell_sums import add_cell_sums
from smapdask.kernels.jit import plain
from smapdask.scanner.cells import Cells

Widths = tuple[float, float, float]
# Sums (1, m, m m, r or m r, *cells) of greys m and residuals r -> (offset and perhaps gain, *cells)
Estimator = Callable[[np.ndarray], np.ndarray]

MOST_POINTS = 800
GAIN_PRIOR = 0.03  # of a cell's voxels; where they are all of one grey, others tell the gain
MOST_SCALE = 1.25  # smoothing flattens a table, which scaling it up undoes


class Residuals(NamedTuple):
    """Of the voxels of a box, in codes.

    Attributes:
        labels: 0 on edges, which are not used.
        greys: For each label 0..K, its class's grey less the pivot.
        values: Each voxel's own grey less its class's.
    """

    box: Box
    labels: np.ndarray
    greys: np.ndarray
    values: np.ndarray

    def sums(self, cells: Cells) -> tuple[Box, np.ndarray]:
        """The cells that it touches, and their integer sums (fold, *cells, 5)."""
        indices = cells.indices(self.box)
        touched = Box(triple(i.min() for i in indices), triple(i.max() + 1 for i in indices))
        (z, y, x), (_, rows, columns) = map(np.subtract, indices, touched.start), touched.shape
        z_folds, folds = cells.folds(self.box)
        by_plane = plain(2 * z * rows * columns + z_folds % 2, np.int32)
        in_plane = plain(2 * (y * columns + x) + folds % 2, np.int32)
        sums, greys = np.zeros((*touched.shape, 2, 5), np.int64), np.rint(self.greys).astype(int)
        add_cell_sums(self.labels, greys, self.values, by_plane, in_plane, sums)
        return touched, np.moveaxis(sums, 3, 0)


def fit_table(
    sums: np.ndarray, estimators: Iterable[Estimator], noise: float
) -> tuple[np.ndarray, float]:
    """The best estimator's table for `sums` (fold, *cells, 5), and the variance that it explains.

    Each table is scaled as suits the other fold. What all cells share is left to the classes.
    """
    folds = np.moveaxis(sums, -1, 1).astype(np.float32)
    total = folds.sum(axis=(0, 2, 3, 4), dtype=float)
    unit = max(np.sqrt(total[2] / max(total[0], 1)), 2 * noise)
    folds /= np.array([1, unit, unit**2, 1, unit], np.float32)[:, None, None, None]
    shared = local((0, 0, 0), True, few=0)(folds.sum(axis=(0, 2, 3, 4), keepdims=True)[0])
    folds = np.array([left_by(shared, fold) for fold in folds])
    best, scale, explained = None, 0.0, 0.0
    for estimator in estimators:
        match, power = np.sum([_agreement(estimator(folds[i]), folds[1 - i]) for i in (0, 1)], 0)
        own = float(np.clip(match / max(power, 1e-30), 0, MOST_SCALE))
        if (gain := own * (2 * match - own * power)) > explained:
            best, scale, explained = estimator, own, gain
    if best is None:
        return np.zeros((1, *sums.shape[1:-1]), np.float32), 0.0
    # Both folds together hold half the noise of one (Spearman and Brown).
    table = best(folds.sum(axis=0)).astype(np.float32) * np.float32(
        max(scale, 2 * scale / (1 + scale))
    )
    table[1:] /= unit
    return table, explained / total[0]


def local(
    widths: Widths, with_gain: bool, trend: Widths | None = None, few: float = 0.1
) -> Estimator:
    """A Gaussian mean over nearby cells, less any `trend` over a wider neighbourhood.

    A cell with only the share `few` of the usual voxels is mostly noise, and counts half.
    """
    return partial(_local, widths, with_gain, trend, few)


def _local(
    widths: Widths, with_gain: bool, trend: Widths | None, few: float, sums: np.ndarray
) -> np.ndarray:
    weights = [
        gaussian_weights(min(width, n)) for width, n in zip(widths, sums.shape[1:], strict=True)
    ]
    n, r = (blurred(sums[i], weights) for i in (0, 3))
    n += few * n.sum() / max(np.count_nonzero(n), 1) + 1e-6
    if with_gain:
        m, mm, mr = (blurred(sums[i], weights) for i in (1, 2, 4))
        tilt, spread, means = mr - m * r / n, mm - m * m / n, r / n
        # A cell that is darker as a whole mostly has less contrast too, in a ratio that all share.
        ratio = (tilt * means).sum() / (((spread + GAIN_PRIOR * n / 10) * means**2).sum() + 1e-30)
        gains = (tilt + GAIN_PRIOR * n * ratio * means) / (spread + GAIN_PRIOR * n)
        return np.array([(r - gains * m) / n, gains])
    if trend:
        wide = list(map(gaussian_weights, trend))
        r -= n * blurred(r, wide) / blurred(n, wide)
    return (r / n)[None]


class Profile(NamedTuple):
    """The mean residual along one line of a table, in codes; NaN where it has few voxels."""

    title: str
    positions: np.ndarray
    before: np.ndarray
    after: np.ndarray


def worst_line(cells: Cells, table: np.ndarray, sums: np.ndarray) -> Profile:
    """Along the axis on which the table is roughest."""
    sizes, offsets = sums[..., 0].sum(axis=0), table[0]
    axis = max(
        range(3), key=lambda a: np.abs(np.diff(offsets, axis=a)).sum() * (offsets.shape[a] > 4)
    )
    weights = np.moveaxis(sizes * offsets**2, axis, -1).sum(axis=-1)
    line: list[Any] = list(np.unravel_index(weights.argmax(), weights.shape))
    line.insert(axis, slice(None, None, -(-offsets.shape[axis] // MOST_POINTS)))
    own = sums[:, *line].sum(axis=0).T.astype(float)
    counts = np.where(own[0] > own[0].max() / 10, own[0], np.nan)
    title, positions = cells.along(axis)
    return Profile(
        title, positions[line[axis]], own[3] / counts, left_by(table[:, *line], own)[3] / counts
    )


def left_by(table: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The sums of the residuals that `table` leaves."""
    (n, m, mm, r, mr), gains = sums, table[1] if len(table) > 1 else 0
    return np.array([n, m, mm, r - table[0] * n - gains * m, mr - table[0] * m - gains * mm])


def _agreement(table: np.ndarray, sums: np.ndarray) -> tuple[float, float]:
    """Over the voxels, the sums of prediction times residual, and of prediction squared."""
    seen, left = sums[3 : 3 + len(table)], left_by(table, sums)[3 : 3 + len(table)]
    return float((table * seen).sum(dtype=float)), float((table * (seen - left)).sum(dtype=float))
