"""Fits the terms of the scanner's model to a sample, each in turn to what the others leave."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from smapdask.fit.sample import EncodedSample
from smapdask.fit.slopes import Slopes
from smapdask.geometry import Box, Level
from smapdask.scanner.brightness import Brightness, Term, fields_of
from smapdask.scanner.cells import Cells
from smapdask.scanner.flaws import FLAWS
from smapdask.scanner.residuals import Plateaus
from smapdask.scanner.tables import Residuals, fit_table, worst_line

MOST_ROUNDS = 6
# Shares of the least contrast. A smaller flaw moves an edge by under a tenth of its blur.
LEAST_SIZE, SETTLED = 0.035, 0.02
# Of the spread of local means within the classes. A smaller flaw adds under 4% to that spread.
LEAST_SPREADS = 0.28
LEAST_EVIDENCE = 50  # the squares that a term explains, in units of one voxel's noise


def least_contrast(plateaus: Plateaus) -> np.ndarray:
    """Between any two classes, in each channel's codes. One class has only its noise."""
    centres = plateaus.centres / plateaus.noises
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(len(centres), 1)]
    return plateaus.noises * (gaps.min() if gaps.size else 3)


def supported_term(
    flaw: str, cells: Cells, sums: np.ndarray, plateaus: Plateaus, c: int
) -> Term | None:
    """For channel `c`, if held-out voxels show it, and it is large enough to matter."""
    table, explained = fit_table(
        sums, FLAWS[flaw].ways(cells, plateaus.is_firm), plateaus.noises[c]
    )
    is_shown = explained * sums[..., 0].sum() > LEAST_EVIDENCE * plateaus.noises[c] ** 2
    least = max(LEAST_SIZE * least_contrast(plateaus)[c], LEAST_SPREADS * plateaus.spreads[c])
    size = float(np.sqrt(explained))
    if not (is_shown and size > least):
        return None
    return Term(flaw, cells, table, size, worst_line(cells, table, sums))


class Backfit:
    """`codes` are those of the `sample` under `brightness`. `whole` is the level of its scan."""

    def __init__(self, sample: EncodedSample, whole: Level, brightness: Brightness) -> None:
        self.sample, self.whole = sample, whole
        self.take(brightness)

    def take(self, brightness: Brightness) -> None:
        self.brightness, self.codes = brightness, self.sample.codes.copy()
        for box, place in zip(self.sample.boxes, self.sample.places, strict=True):
            if any(brightness.terms):
                tile = self.codes[:, *place.slices()].copy()
                brightness.flatten(tile, self.sample.scales, box, self.whole.shape)
                self.codes[:, *place.slices()] = tile

    def run(self, plateaus: Plateaus, flaws: Sequence[str]) -> Plateaus:
        """Refit these flaws, with labels that follow. Terms of other flaws stay as they are."""
        for index in range(MOST_ROUNDS):
            means = plateaus.local_means(self.codes, self.sample.level)
            labels = plateaus.interiors(means, self.sample.level)
            plateaus, before = plateaus.refitted(self.codes, means, labels), self.codes
            # A weak flaw may show only once the strong ones are out, so all get two tries.
            terms = (
                self._refitted(plateaus, labels, c, flaws, index < 2) for c in range(len(before))
            )
            self.take(replace(self.brightness, terms=tuple(terms)))
            if not self.has_moved(before, plateaus):
                break
        return plateaus

    def has_moved(self, before: np.ndarray, plateaus: Plateaus) -> bool:
        now, then = (each.reshape(len(each), -1)[:, ::17] for each in (self.codes, before))
        moves = (now.astype(float) - then)[:, now[0] != 0]
        return bool((moves.std(axis=1) > SETTLED * least_contrast(plateaus)).any())

    def residuals(self, plateaus: Plateaus, labels: np.ndarray, c: int) -> list[Residuals]:
        """Of each tile."""
        return [
            plateaus.residuals(self.codes[:, *at], labels[at], c, self.brightness.pivots[c], box)
            for box, at in zip(self.sample.boxes, map(Box.slices, self.sample.places), strict=True)
        ]

    def _refitted(
        self, plateaus: Plateaus, labels: np.ndarray, c: int, flaws: Sequence[str], seeks: bool
    ) -> tuple[Term, ...]:
        terms, tiles = list(self.brightness.terms[c]), self.residuals(plateaus, labels, c)
        for tile in tiles if terms else ():  # as they are in the scan, before its gain is undone
            tile.values[...] *= 1 + fields_of(terms, tile.box)[1]
        slopes = cache(partial(Slopes, self.sample, c, self.brightness.pivots[c]))
        for flaw in flaws:
            # A start from `steps_of` has no profile. Only firm classes can measure it better.
            own = [
                term for term in terms if term.flaw == flaw and (term.profile or plateaus.is_firm)
            ]
            terms = [term for term in terms if all(term is not each for each in own)]
            _shift(tiles, own, 1)
            tried = (
                FLAWS[flaw].cells(self.whole, tiles[0]) if seeks else [term.cells for term in own]
            )
            for term in _supported(flaw, tried, tiles, plateaus, c):
                if not seeks or slopes().bear_out(term, terms):
                    terms.append(term)
                    _shift(tiles, [term], -1)
        return tuple(terms)


def _supported(
    flaw: str, tried: Iterable[Cells], tiles: list[Residuals], plateaus: Plateaus, c: int
) -> Iterator[Term]:
    for cells in tried:
        sums = np.zeros((2, *cells.shape, 5), np.int64)
        for touched, own in (tile.sums(cells) for tile in tiles):
            sums[:, *touched.slices()] += own
        if term := supported_term(flaw, cells, sums, plateaus, c):
            yield term


def _shift(tiles: list[Residuals], terms: list[Term], sign: int) -> None:
    for tile in tiles if terms else ():
        offsets, gains = fields_of(terms, tile.box)
        tile.values[...] += sign * (offsets + gains * tile.greys.take(tile.labels))
