"""Chooses among the candidates: the classes, and their number if it was not given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smapdask.fit import chains
from smapdask.fit.chains import Ending
from smapdask.fit.greys import Greys
from smapdask.fit.judge import Candidate
from smapdask.fit.sample import EncodedSample
from smapdask.fit.search import Search
from smapdask.runtime.runner import Runner

COMMON_SHARE = 0.05


@dataclass(frozen=True)
class Choice:
    """The candidate that won, with its `labels` of the sample and the sampler's chains."""

    search: Search
    best: Candidate
    labels: np.ndarray
    endings: list[Ending]

    @property
    def sample_greys(self) -> Greys:
        search = self.search
        while search.finer:
            search = search.finer
        return search.greys

    @property
    def verdict(self) -> str:
        count, tried = self.best.count, len(self.search.candidates)
        return f"Found {count} class{'es' * (count > 1)}: the best of {tried} candidates."

    def with_fewer(self) -> Choice:
        fewer = (each for each in self.search.candidates if each.count < self.best.count)
        best = max(filter(Candidate.holds_phases, fewer), key=Candidate.merit)
        return replace(self, best=best, labels=self.search.full_labels(best))

    def as_json(self) -> dict[str, Any]:
        scores: dict[int, float] = {}
        for each in self.search.candidates:
            if each.holds_phases():
                scores[each.count] = max(scores.get(each.count, -np.inf), round(each.score(), 5))
        return {
            "candidates": max(each.count for each in self.search.candidates),
            "votes": [ending.phases_held(self.labels) for ending in self.endings],
            "tried": len(self.search.candidates),
            "source": self.best.source,
            "scores": [{"classes": count, "score": scores[count]} for count in sorted(scores)],
        }


def choose(
    runner: Runner, sample: EncodedSample, search: Search, classes: int | None, seed: int
) -> Choice:
    """The sampler is spared only where a count was given and that many common phases are found."""
    best, endings = search.winner(), []
    sizes = np.bincount(best.classes, search.regions.sizes)
    if not classes or np.count_nonzero(sizes > COMMON_SHARE * sizes.sum()) < classes:
        endings = chains.run_chains(runner, sample, search, seed)
        while True:
            search.enter(chains.proposals(search, best, endings))
            if search.winner() is best:
                break
            search.grow_from_winner()
            best = search.winner()
    search.try_one_more()
    best = search.winner()
    if classes and classes != best.count:
        search.grow_to(classes)
        best = search.best_of(classes)
    search.greys.forget()
    return Choice(search, best, search.full_labels(best), endings)
