"""Searches for the classes and for the flaws together, as each can hide or mimic the other."""

from dataclasses import replace

import numpy as np

from smapdask.fit.backfit import Backfit
from smapdask.fit.flaw_passes import SliceMeans, steps_of, with_fine_flaws
from smapdask.fit.grey_scale import with_fine_steps
from smapdask.fit.greys import Greys
from smapdask.fit.judge import NO_VALLEY, USUAL
from smapdask.fit.sample import EncodedSample
from smapdask.fit.search import Search, search_classes
from smapdask.kernels.blur import blurred
from smapdask.runtime.runner import Runner
from smapdask.scanner.brightness import Brightness
from smapdask.scanner.flaws import DRIFT, FLAWS, SHADING
from smapdask.scanner.imaging import class_sizes
from smapdask.scanner.residuals import Plateaus
from smapdask.scanner.scan import Scan
from smapdask.scanner.shine import Shine, find_shine

MOST_ROUNDS = 3
COMMON_SHARE = 0.1
FIRM_SEPARATION = 4.5  # with less, labels follow any correction, and so confirm it
BETTER = 1.1
ABSENT = 20, 5  # how many times rarer a class must be somewhere, in tiles and in a whole scan
SQUARE = [np.ones(1), np.ones(5), np.ones(5)]


class JointSearch:
    """After `run`, `brightness` holds the flaws. No class count or saved model changes them.

    `has_steps` if the brightness is known to jump along z, perhaps between the sample's tiles.
    """

    def __init__(self, runner: Runner, scan: Scan, sample: EncodedSample, has_steps: bool) -> None:
        self.runner, self.scan, self.is_whole = runner, scan, len(sample.boxes) == 1
        self.sample = sample = sample.on_scales(tuple(map(with_fine_steps, sample.scales)))
        pivots = np.median(sample.codes[:, sample.valid][:, ::7], axis=1)
        self.plain = start = Brightness(sample.scales, pivots, ((),) * len(pivots))
        if self.is_whole:
            counts = np.where(sample.valid, blurred(sample.valid, SQUARE), np.nan)
            self.means = np.array([blurred(channel, SQUARE) / counts for channel in sample.codes])
            start = steps_of(self.means, scan.image.level, start)
        self.fit = Backfit(sample, scan.image.level, start)
        self.slice_means: SliceMeans | None = None
        if has_steps:
            self._take_drift(self._slices().started())

    @property
    def brightness(self) -> Brightness | None:
        return self.fit.brightness if any(self.fit.brightness.terms) else None

    def run(self) -> Search:
        """The search for classes on the corrected sample."""
        first, start = self._search(), self.fit.brightness
        search = self._detrended(self._levelled(first))
        search, plateaus = self._alternated(search, self._plateaus(search))
        if not _is_firm(search):
            # A term can take the place of a class that the labels lack. So try with one more.
            kept, richer = self.fit.brightness, search.full_labels(search.try_one_more())
            found = self._alternated(search, self._plateaus(search, richer), 1)[0]
            if _is_firm(found) and _is_better(found, search):
                search, plateaus = self._alternated(found, self._plateaus(found), 1)
            else:
                self.fit.take(kept)
        # Labels that are not firm confirm any correction, so it must make them worth more too.
        is_believed = _is_better(search, first) and search.winner().firmness >= NO_VALLEY
        if not (_is_firm(first) or is_believed):
            self.fit.take(start)
            search, plateaus = first, self._plateaus(first)
        if not self.is_whole:
            fine = with_fine_flaws(self.runner, self.scan, self.fit.brightness, plateaus)
            if fine is not self.fit.brightness:
                self.fit.take(fine)
                search = self._levelled(self._search())
                search = self._alternated(search, self._plateaus(search), 1)[0]
        return search

    def _alternated(
        self, search: Search, plateaus: Plateaus, rounds: int = MOST_ROUNDS
    ) -> tuple[Search, Plateaus]:
        """Flaws from the classes, and classes under those flaws, until neither changes."""
        for index in range(rounds):
            count, before, was_firm = search.winner().count, self.fit.codes, _is_firm(search)
            plateaus = self._fit_flaws(search, self._plateaus(search) if index else plateaus)
            if not self.fit.has_moved(before, plateaus):
                break
            search = self._search()
            if was_firm and search.winner().count == count:
                break
        return search, plateaus

    def shine(self, search: Search) -> Shine | None:
        """Only of one channel, whose darkest class is then the pores."""
        if len(self.fit.codes) > 1 or search.winner().count == 1 or search.winner().by_spread:
            return None
        greys = np.sort(self._plateaus(search).centres[:, 0])
        return find_shine(self.fit.codes[0], self.sample.scales[0], *greys[:2].tolist())

    def _search(self) -> Search:
        return search_classes(self.runner.on_threads(), Greys.of(self.fit.codes, self.sample.level))

    def _levelled(self, search: Search) -> Search:
        """Classes that each keep to some slices may be the same ones, at a wandering brightness."""
        count, start = search.winner().count, self.fit.brightness
        if count < 3 or not self._changes_along_z(search):
            return search
        if self.is_whole:
            self.fit.take(steps_of(self.means, self.scan.image.level, self.plain, every=True))
        else:
            self._take_drift(self._slices().started(every=True))
        if _is_firm(found := self._search()) and 1 < found.winner().count < count:
            return found
        self.fit.take(start)
        if self.is_whole or not any((stepped := self._slices().started()).terms):
            return search
        self._take_drift(stepped)
        return self._search()

    def _slices(self) -> SliceMeans:
        """It takes a pass over the scan."""
        self.slice_means = self.slice_means or SliceMeans(self.runner, self.scan, self.plain)
        return self.slice_means

    def _take_drift(self, drift: Brightness) -> None:
        """In place of all terms but the fine ones, which took a pass of their own."""
        fine = ([t for t in own if FLAWS[t.flaw].is_fine] for own in self.fit.brightness.terms)
        terms = tuple((*new, *old) for new, old in zip(drift.terms, fine, strict=True))
        self.fit.take(replace(drift, terms=terms))

    def _detrended(self, search: Search) -> Search:
        """Classes without a valley may only be bands of one. So try the shading of one class."""
        if search.firmest(USUAL.separation).count > 1 or search.winner().count == 1:
            return search
        start, before = self.fit.brightness, self.fit.codes
        plateaus = self.fit.run(self._plateaus(search, self.sample.valid.view(np.uint8)), [SHADING])
        if self.fit.has_moved(before, plateaus):
            if (found := self._search()).firmest(USUAL.separation).count > 1:
                return found
            self.fit.take(start)
        return search

    def _plateaus(self, search: Search, labels: np.ndarray | None = None) -> Plateaus:
        """By default of firm classes, even if too few: too many would hide a flaw among them."""
        if labels is None:
            firm = search.firmest(FIRM_SEPARATION)
            labels = search.full_labels(firm if firm.count > 1 else search.winner())
        guess, codes = np.tile(self.plain.pivots, (labels.max(), 1)), self.fit.codes
        first = Plateaus(guess, guess[0], guess[0], 2.0**search.halvings, _is_firm(search))
        return first.refitted(codes, codes, labels)

    def _fit_flaws(self, search: Search, plateaus: Plateaus) -> Plateaus:
        flaws = [name for name, flaw in FLAWS.items() if self.is_whole or not flaw.is_fine]
        if not self.slice_means:
            found = self.fit.run(plateaus, flaws)
            drifts = any(term.flaw == DRIFT for own in self.fit.brightness.terms for term in own)
            if self.is_whole or not (drifts or self._changes_along_z(search)):
                return found
            if any((stepped := self._slices().started()).terms):
                self._take_drift(stepped)
                plateaus = self._plateaus(self._search())
        self._slices().fit.run(plateaus, [DRIFT])
        self._take_drift(self._slices().brightness())
        return self.fit.run(plateaus, [name for name in flaws if name != DRIFT])

    def _changes_along_z(self, search: Search) -> bool:
        """Whether a common class ends somewhere along z, as after a step between two tiles."""
        labels = search.full_labels(search.winner())
        tiles, count = sorted(zip(self.sample.boxes, self.sample.places, strict=True)), labels.max()
        pieces = labels if self.is_whole else [labels[place.slices()] for _, place in tiles]
        sizes = np.array([class_sizes(piece, count) for piece in pieces])
        shares = [part.sum(axis=0) / max(part.sum(), 1) for part in np.array_split(sizes, 4)]
        most, least = np.max(shares, axis=0), np.min(shares, axis=0)
        is_stack = (
            len(labels) >= 4 if self.is_whole else tiles[0][0].start[0] < tiles[-1][0].start[0]
        )
        return is_stack and bool(
            ((most > COMMON_SHARE) & (least < most / ABSENT[self.is_whole])).any()
        )


def _is_firm(search: Search) -> bool:
    return search.winner().firmness >= FIRM_SEPARATION


def _is_better(search: Search, other: Search) -> bool:
    return search.winner().score() >= BETTER * other.winner().score()
