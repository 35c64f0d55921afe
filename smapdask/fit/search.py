"""Proposes candidates for the classes of a sample, and lets them compete under one judge."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from smapdask.fit.cuts import Histogram
from smapdask.fit.distinctness import borders, halfway
from smapdask.fit.greys import Greys
from smapdask.fit.judge import (
    CLEAR_GAPS,
    NO_VALLEY,
    RARE_SHARE,
    USUAL,
    Candidate,
    Judge,
    Standard,
    are_apart,
    divides_in_two,
)
from smapdask.fit.regions import Regions
from smapdask.runtime.runner import Runner

MOST_INFERRED = 20
POWERS = (1, 0.3)  # of the histogram: Otsu's own cuts, and ones that heed rare greys
LENIENT, STRICT = Standard(0.22, 3.4), Standard(0.33, 4.0)
# A count that is given is evidence too. Its labels cost less, and its classes need not be phases.
GIVEN, DOUBTFUL_SHARE = Standard(0.2, USUAL.separation), 0.2
SETTLED_SEPARATION = 5.0  # with less, the sample is tried at half its resolution too
CLEARER = 1.25
FEWEST_BINNED_VOXELS = 8000
MERGE = "a merge"

Proposal = tuple[str, np.ndarray]


class Search:
    """Classes are added one at a time, until two in a row gain nothing.

    `is_only_noisy` if the winner's classes are firm at a lower resolution, whatever they are here.
    """

    is_only_noisy = False
    _labelled: tuple[Candidate | None, np.ndarray] = None, np.empty(0)

    def __init__(self, runner: Runner, greys: Greys, finer: Search | None = None) -> None:
        self.runner, self.greys, self.finer = runner, greys, finer
        self.regions = Regions(greys)
        self.judge, self.proposed = Judge(self.regions), list[np.ndarray]()
        self.candidates, self.front = self.judge.candidates, self.judge.candidates[0].classes

    def winner(self, standard: Standard = USUAL) -> Candidate:
        phases = [each for each in self.candidates if each.holds_phases(standard)]
        # An image that is not noise has more than one class, however little they save.
        has_structure = any(divides_in_two(each.borders) for each in phases)
        best = max(phases[has_structure:], key=lambda each: each.merit(standard))
        if best.count == 2 and best.separation < NO_VALLEY:
            # Cheap labels would pull such a cut into a tail, which no valley holds it back from.
            return max((each for each in phases if each.count == 2), key=lambda each: each.saving)
        return best

    def firmest(self, separation: float) -> Candidate:
        """The best whose classes lie at least so far apart. It may have only one."""
        firm = (c for c in self.candidates if c.holds_phases() and c.firmness >= separation)
        return max(firm, key=Candidate.merit)

    def common_classes(self, candidate: Candidate | None = None) -> int:
        sizes = np.bincount((candidate or self.winner()).classes, self.regions.sizes)
        return int(np.count_nonzero(sizes > RARE_SHARE * sizes.sum()))

    def is_settled(self) -> bool:
        """Whether the winner is firm, and no further class is kept out only by its faintness."""
        best, common = self.winner(), self.common_classes()
        richer = (each for each in self.candidates if self.common_classes(each) > common)
        return (
            best.count > 1
            and best.firmness >= SETTLED_SEPARATION
            and not any(each.holds_phases() and each.score() > best.score() for each in richer)
        )

    def best_of(self, count: int) -> Candidate:
        """The best with `count` classes; with fewer, if more would only split noise."""
        best = self.candidates[0]
        for size in range(2, count + 1):
            merits = {
                each: (each.score(GIVEN) - best.score(GIVEN))
                * (1 if each.holds_phases() else DOUBTFUL_SHARE)
                for each in self.candidates
                if each.count == size and not each.splits_noise
            }
            # Common classes with clear gaps are phases, even if a far one dwarfs what they save.
            clear = [
                each
                for each in merits
                if each.holds_phases() and each.separation > CLEAR_GAPS[0]
                if self.common_classes(each) == size
            ]
            if clear or max(merits.values(), default=0) > 0:
                best = max(clear or merits, key=merits.__getitem__)
        return best

    def grow(self) -> None:
        """From the classes at the `front`."""
        count = int(self.front.max()) + 1
        while count < min(self.winner().count + 2, MOST_INFERRED):
            count += 1
            fresh = list(self._fresh(count))
            self.enter(fresh[:1], unscreened=count == 2)
            self.enter([*fresh, *self._splits(self.front)])
            rivals = [each for each in self.candidates if each.count == count]
            best = max(
                rivals,
                key=lambda each: (are_apart(each.borders, USUAL), each.merit()),
                default=None,
            )
            self.front = best.classes if best else self._in_order(fresh[0][1])
            # A class that was added earlier may be idle now, or the only faint one.
            if best and (best is self.winner() or best.score() > self.winner().score()):
                self.enter(self._merges(best))

    def leap(self) -> None:
        """To all the peaks at once. On the way there, classes of several peaks look indistinct."""
        values, before = self.regions.features[0], self.winner()
        cuts = Histogram(values, self.regions.sizes).valleys()
        if before.count < len(cuts) + 1 <= MOST_INFERRED:
            self.enter([("the histogram's peaks", cuts.searchsorted(values))])
            if self.winner() is not before:
                self.grow_from_winner()

    def try_one_more(self) -> Candidate:
        """The plain runner-up, which tells what the winner leaves unexplained."""
        proposal = next(self._fresh(self.winner().count + 1))
        self.enter([proposal], unscreened=True)
        classes = self._in_order(halfway(self.regions, self._in_order(proposal[1])))
        return next(each for each in self.candidates if self.judge.are_alike(classes, each.classes))

    def grow_from_winner(self) -> None:
        self.enter(self._merges(self.winner()))
        self.front = self.winner().classes
        self.grow()

    def grow_to(self, count: int) -> None:
        """Reach a given count from the winner, also through classes that are not distinct."""
        best = self.winner()
        while best.count != count:
            size = best.count + (1 if best.count < count else -1)
            changed = self._splits(best.classes) if size > best.count else self._merges(best)
            self.enter([*self._fresh(size), *changed], unscreened=True)
            if (best := self.best_of(size)).count != size:
                break

    def enter(self, proposals: Iterable[Proposal], unscreened: bool = False) -> None:
        """Judge those that are new. Most are screened out cheaply, by their separation."""
        entries, judged = [], [each.classes for each in self.candidates]
        for source, proposed in proposals:
            proposed = self._in_order(proposed)
            if not unscreened and any(
                self.judge.are_alike(proposed, each) for each in self.proposed
            ):
                continue
            self.proposed.append(proposed)
            # Borders that were put halfway before would only creep further.
            classes = (
                proposed if source == MERGE else self._in_order(halfway(self.regions, proposed))
            )
            if not any(self.judge.are_alike(classes, each) for each in judged):
                found = borders(self.regions, classes)
                if unscreened or are_apart(found, LENIENT):
                    judged.append(classes)
                    entries.append((source, classes, found))
        self.candidates += self.runner.map(lambda entry: self.judge.weigh(*entry), entries)

    @property
    def halvings(self) -> int:
        return self.finer.halvings + 1 if self.finer else 0

    def at_full_resolution(self, values: np.ndarray) -> np.ndarray:
        return (
            self.finer.at_full_resolution(self.finer.greys.unbinned(values))
            if self.finer
            else values
        )

    def full_labels(self, candidate: Candidate) -> np.ndarray:
        """The last ones are kept, as the winner's are asked for again and again."""
        if self._labelled[0] is not candidate:
            labels = self.regions.labels(candidate.classes, candidate.by_spread)
            self._labelled = candidate, self.at_full_resolution(labels)
        return self._labelled[1].copy()

    def _in_order(self, classes: np.ndarray) -> np.ndarray:
        sizes = np.bincount(classes, self.regions.sizes)
        greys = np.bincount(classes, self.regions.sizes * self.regions.features[0])
        ranks = np.where(sizes, greys / np.maximum(sizes, 1), np.inf).argsort().argsort()
        return ranks.astype(np.uint8).take(classes)

    def _fresh(self, count: int) -> Iterator[Proposal]:
        values = self.regions.features[0]
        histogram = Histogram(values, self.regions.sizes)
        for power in POWERS:
            yield "thresholds", histogram.otsu(count, power).searchsorted(values)

    def _splits(self, classes: np.ndarray) -> Iterator[Proposal]:
        count, greys = int(classes.max()) + 1, self.regions.features[:-1]
        for k in range(count):
            members = np.flatnonzero(classes == k)
            points, sizes = greys[:, members], self.regions.sizes[members]
            offsets = points - points @ sizes[:, None] / sizes.sum()
            values = np.linalg.eigh(offsets * sizes @ offsets.T)[1][:, -1] @ points
            histogram = Histogram(values, sizes)
            cuts = [histogram.valley(), *(histogram.otsu(2, power) for power in POWERS)]
            for cut in np.concatenate([*cuts, histogram.tails()]):
                split = classes.copy()
                split[members[values > cut]] = count
                yield "a split", split

    def _merges(self, candidate: Candidate) -> Iterator[Proposal]:
        for border in candidate.borders:
            a, b = border.pair
            yield MERGE, np.where(candidate.classes == b, a, candidate.classes)


def search_classes(runner: Runner, greys: Greys, finer: Search | None = None) -> Search:
    """At the resolution where the phases stand out best. Heavy noise or blur needs a lower one."""
    search = Search(runner, greys := replace(greys, threads=min(runner.workers, 4)), finer)
    search.grow()
    search.leap()
    greys.forget()
    own = search.winner()
    is_small = greys.valid.sum() < FEWEST_BINNED_VOXELS * np.prod(greys.level.factors)
    if is_small or search.is_settled():
        return search
    coarser = search_classes(runner, greys.binned(), search)
    found = coarser.winner()
    # Binning erases small features, so it must bring another class, or the first clear one.
    more = coarser.common_classes() - search.common_classes()
    is_vague = not own.borders or own.firmness < min(STRICT.separation, found.firmness / CLEARER)
    is_clear = found.count > 1 and found.firmness >= STRICT.separation
    search.is_only_noisy = more == 0 and found.count > 1 and found.firmness >= SETTLED_SEPARATION
    return coarser if is_clear and more >= (not is_vague) else search
