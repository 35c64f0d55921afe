"""Finds smooth shading, such as cupping or coil bias, from pairs of voxels of one phase.

Two flat voxels of nearly the same grey are taken to be one phase, and the fields are fitted to
their difference: first for near pairs, then for ever farther ones as the fit improves. Pairs of
unlike phases get no weight, so a gradient of porosity is not mistaken for shading.
"""

import itertools
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Level
from smapdask.kernels.flatten import GAIN_RANGE
from smapdask.scanner.brightness import no_shading, position
from smapdask.scanner.thresholds import deepest_valley

MOST_POINTS = 40_000
FEWEST_POINTS = 500
NEAREST = 8  # voxels
LEAST_SHARPENING = {2: 1.04, 4: 1.03}  # that each degree must add, on far pairs
LEAST_AMPLITUDE = 0.02  # root mean square, as a share of the range of the phases
NARROWINGS = (1, 3, 6)
LEAST_SEPARATION = 0.9
OFFSET_PRIOR, GAIN_PRIOR = 0.5, 0.15


class Shading(NamedTuple):
    """Attributes:
    fields: Coefficients (offset or gain, x, y, z).
    amplitude: The root mean square of the correction, as a share of the range of the phases.
    """

    fields: np.ndarray
    amplitude: float


def find_shading(
    sites: np.ndarray, greys: np.ndarray, level: Level, pivot: float, random: np.random.Generator
) -> Shading | None:
    """From the local means `greys` of flat voxels at `sites` (3, n) of the whole volume."""
    chosen = random.permutation(len(greys))[:MOST_POINTS]
    span = np.ptp(np.quantile(greys, [0.002, 0.998]))
    if len(chosen) < FEWEST_POINTS or not span:
        return None
    points = sites[:, chosen], (greys[chosen] - pivot) / span
    # Where phases merge into one another, a wide kernel flattens the anatomy itself. That fills
    # the valley between them, and a narrower kernel is tried.
    for narrowing in NARROWINGS:
        found = _best_degree(_Fit(*points, level, narrowing, random))
        if found is None:
            return None
        fields, corrected = found
        if _separation(corrected) >= LEAST_SEPARATION * _separation(points[1]):
            fields[0] *= span
            amplitude = float(np.std(corrected - points[1]))
            return Shading(fields, amplitude) if amplitude >= LEAST_AMPLITUDE else None
    return None


def _best_degree(fit: "_Fit") -> tuple[np.ndarray, np.ndarray] | None:
    best, sharpness = None, fit.sharpness(fit.greys)
    for degree, least in LEAST_SHARPENING.items():
        fields = fit.refine(degree)
        if fit.sharpness(fit.corrected) < least * sharpness or fit.local_support(2 * NEAREST) < 0:
            break
        best, sharpness = (fields, fit.corrected), fit.sharpness(fit.corrected)
    return best


def _separation(greys: np.ndarray) -> float:
    valley = deepest_valley(greys, 1)
    return valley.strength if valley else 0


class _Fit:
    """Half of the points are kept out of the fit, to judge it."""

    def __init__(
        self,
        sites: np.ndarray,
        greys: np.ndarray,
        level: Level,
        narrowing: float,
        random: np.random.Generator,
    ) -> None:
        self.level, self.random, self.greys, self.corrected = level, random, greys, greys
        self.positions = np.array(
            [position(*pair) for pair in zip(sites, level.shape, strict=True)]
        )
        self.places = sites / np.maximum(level.closeness, 1e-3)[:, None]
        self.half = len(greys) // 2
        first, second = self._pairs(NEAREST, len(greys))
        # Even among near pairs some are of two phases, so a low quantile measures the noise.
        gaps = np.abs(greys[first] - greys[second])
        self.width = max(np.quantile(gaps, 0.3) / 0.385 if len(gaps) else 0.1, 0.01) / narrowing
        self.powers: list[tuple[int, ...]] = []
        self.coefficients, self.fields = np.zeros((2, 0)), np.zeros((2, len(greys)))

    def sharpness(self, greys: np.ndarray) -> float:
        """How often two points, however far apart, have the same grey."""
        ordered = np.sort(greys[self.half :])
        return float(np.mean(ordered.searchsorted(ordered + self.width) - np.arange(len(ordered))))

    def local_support(self, reach: float) -> float:
        """Positive if near pairs slope as the fields say, and negative if they are level.

        Layers or anatomy can be flattened from afar too, but have no slope within a phase.
        """
        pairs = [self._pairs(reach, len(self.greys)) for _ in range(4)]
        first, second = np.concatenate(pairs, axis=1)
        middles = (self.corrected[first] + self.corrected[second]) / 2
        offsets, gains = self.fields[:, first] - self.fields[:, second]
        seen = self.greys[first] - self.greys[second]
        after, before = (
            np.exp(-((gap / self.width) ** 2) / 2)
            for gap in (seen - offsets - gains * middles, seen)
        )
        return float((after - before).sum() / max(np.linalg.norm(after - before), 1e-12))

    def refine(self, degree: int) -> np.ndarray:
        is_first = not self.powers
        ranges = (range(min(degree, size // 4) + 1) for size in self.level.shape)
        self.powers += [
            p for p in itertools.product(*ranges) if 0 < sum(p) <= degree and p not in self.powers
        ]
        self.coefficients = np.pad(
            self.coefficients, ((0, 0), (0, len(self.powers) - self.coefficients.shape[1]))
        )
        tables = np.polynomial.polynomial.polyvander(self.positions, degree)
        basis = np.prod(
            [tables[axis][:, [p[axis] for p in self.powers]] for axis in range(3)], axis=0
        )
        centre = basis.mean(axis=0)
        basis -= centre
        doublings = int(np.log2(np.ptp(self.places, axis=1).max() / NEAREST + 1)) + 2
        reaches = [NEAREST * 2**n for n in range(1, doublings)]
        for reach in (reaches if is_first else reaches[-2:]) + [np.inf]:
            first, second = self._pairs(reach, self.half)
            differences = basis[first] - basis[second]
            for width in (2 * self.width if self.width < 0.05 else self.width, self.width):
                self._step(basis, differences, first, second, width)
        fields = no_shading()
        for (z, y, x), coefficients in zip(self.powers, self.coefficients.T, strict=True):
            fields[:, x, y, z] = coefficients
        fields[:, 0, 0, 0] -= self.coefficients @ centre
        return fields

    def _step(
        self,
        basis: np.ndarray,
        differences: np.ndarray,
        first: np.ndarray,
        second: np.ndarray,
        width: float,
    ) -> None:
        """A Gauss-Newton step on Welsch's loss. The weights halve the pull, so the step doubles."""
        residuals = self.corrected[first] - self.corrected[second]
        middles = (self.corrected[first] + self.corrected[second]) / 2
        roots = np.exp(-((residuals / width) ** 2) / 6)
        rows = np.hstack([differences, differences * middles[:, None]]) * (roots / width)[:, None]
        # Neighbouring points share their noise, so the prior counts for more than one of them.
        prior = 10 / np.repeat([OFFSET_PRIOR, GAIN_PRIOR], len(self.powers)) ** 2
        pull = rows.T @ (residuals * roots / width) - prior * self.coefficients.ravel()
        self.coefficients += 1.5 * np.linalg.solve(rows.T @ rows + np.diag(prior), pull).reshape(
            2, -1
        )
        offsets, gains = self.fields = self.coefficients @ basis.T
        self.corrected = (self.greys - offsets) / np.clip(1 + gains, *GAIN_RANGE)

    def _pairs(self, reach: float, among: int) -> tuple[np.ndarray, np.ndarray]:
        """Random pairs of the first `among` points that share a cell `reach` wide."""
        order = self.random.permutation(among)
        cells = np.floor(self.places[:, order] / reach + self.random.random((3, 1)))
        keys = (cells[0] * 1e5 + cells[1]) * 1e5 + cells[2]
        ranks = keys.argsort(kind="stable")
        together = keys[ranks[1:]] == keys[ranks[:-1]]
        return order[ranks[1:][together]], order[ranks[:-1][together]]
