"""Fits a model as the user steers it: by names, by marks, or with a model that was saved."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from smapdask.config.options import Options
from smapdask.errors import InputError
from smapdask.fit import phases
from smapdask.fit.follow import follow, with_landmarks
from smapdask.fit.learn import Learned
from smapdask.fit.peaks import Move
from smapdask.fit.sample import EncodedSample
from smapdask.fit.scribbles import find_marks, renumbered
from smapdask.model import Model
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan

STEERED = ("phases", "least_phases", "names")  # what a user can change in a saved model
FOLLOWED = "greys_followed"
AMBIGUOUS = (
    "The greys have moved since the model was fitted, and it may have mistaken one class for "
    "another. "
    "Check in the planes that each phase has its own label; if not, fit this scan by itself."
)
# (a scan, the options) -> what is learned of it, with the saved model if there is one
Learn = Callable[[Scan, Options], Learned]


class Steered(NamedTuple):
    """What was learned, with the model that labels this scan.

    Attributes:
        saved: The saved model on its own greys, with any new names and phases.
        marks: The label of each value in the scribbles.
    """

    learned: Learned
    saved: Model | None
    marks: dict[float, int]

    @property
    def model_and_sample(self) -> tuple[Model, EncodedSample]:
        return self.learned.model, self.learned.sample

    @property
    def keeps_order(self) -> bool:
        """Marks belong to their classes, so a refit must not sort those by grey."""
        return bool(self.marks)

    def applied_to(self, scan: Scan) -> Scan:
        scribbles = scan.scribbles and renumbered(scan.scribbles, self.marks)
        return replace(self.learned.applied_to(scan), scribbles=scribbles)

    def kept(self, model: Model, options: Options) -> Model:
        """What the user gets for the `model` that gave the labels. A series keeps one model."""
        if self.saved or options.paper:
            return self.saved or model
        return with_landmarks(model, self.learned.sample)


def steer(
    runner: Runner,
    learn: Learn,
    scan: Scan,
    options: Options,
    names: Sequence[str] | None,
    saved: Model | None,
    earlier: Move | None,
) -> Steered:
    if saved and not options.paper:
        learn = _following(runner, learn, earlier)
    values = list[float]()
    if scan.scribbles:
        marking = _Marking(runner, learn, scan, options, names)
        learned = marking.with_saved() if saved else marking.fitted()
        values = marking.values
    else:
        learned = learn(scan, options)
        learned = learned._replace(
            model=phases.padded(learned.model, None if saved else options.classes)
        )
    model = phases.named(learned.model, names)
    labels = phases.labels_by_name(names) if names and values else range(1, len(values) + 1)
    if saved:
        saved = replace(saved, **{key: getattr(model, key) for key in STEERED})
    marks = dict(zip(values, labels, strict=True))
    return Steered(learned._replace(model=model), saved, marks)


def _following(runner: Runner, learn: Learn, earlier: Move | None) -> Learn:
    def learn_and_follow(scan: Scan, options: Options) -> Learned:
        learned = learn(scan, options)
        with runner.progress.step("Comparing the greys with the model's"):
            model, move, is_ambiguous = follow(learned.model, learned.sample, options.seed, earlier)
        if move:
            moved = {"gain": move.gain.tolist(), "offset": move.offset.tolist()}
            learned.notes.findings[FOLLOWED] = moved
        learned.notes.warnings += [AMBIGUOUS] * is_ambiguous
        return learned._replace(model=model)

    return learn_and_follow


class _Marking:
    """Fits a scan that has scribbles."""

    def __init__(
        self,
        runner: Runner,
        learn: Learn,
        scan: Scan,
        options: Options,
        names: Sequence[str] | None,
    ) -> None:
        assert scan.scribbles
        found = find_marks(runner, scan.scribbles)
        self.runner, self.learn, self.options = runner, learn, options
        self.values, self.boxes = found.values, found.boxes(scan.image.shape)
        ranks = {value: rank for rank, value in enumerate(self.values, start=1)}
        self.scan = replace(scan, scribbles=renumbered(scan.scribbles, ranks))
        if names and len(names) != len(ranks):
            raise InputError(f"the scribbles mark {len(ranks)} classes, and {len(names)} are named")
        if options.classes and options.classes < len(ranks):
            raise InputError(f"the scribbles mark {len(ranks)} classes, not {options.classes}")

    def fitted(self) -> Learned:
        """The unguided classes, joined by the marks, unless the marks part what those do not."""
        options, marks = self.options, len(self.values)
        if options.paper or options.whole_chain or marks == 1:
            return self._guided()
        # A count that only repeats the number of marks says nothing of how many greys they join.
        free = replace(options, classes=None) if options.classes == marks else options
        unguided = self.learn(replace(self.scan, scribbles=None), free)
        votes = self._votes(unguided)
        if not (joined := phases.joined_by_votes(unguided.model, votes)):
            return self._guided()
        if (agreement := votes.agreement(joined).min()) < 1 - 2 * phases.SPILT_SHARE:
            guided = self._guided()
            if self.votes.agreement(guided.model).min() > agreement + phases.SPILT_SHARE:
                return guided
        # The doubts that ask for a count or for marks have their answer.
        doubts = unguided.notes.warnings
        doubts[:] = [line for line in doubts if not ("--classes" in line or "--scribbles" in line)]
        return self._joined(unguided, joined, votes)

    def with_saved(self) -> Learned:
        """The model keeps its phases, unless the marks clearly ask for others."""
        learned = self.learn(replace(self.scan, scribbles=None), self.options)
        model, votes = learned.model, self._votes(learned)
        joined = phases.joined_by_votes(model, votes)
        if model.phase_count == len(self.values) and (
            not joined
            or votes.agreement(joined).mean() < votes.agreement(model).mean() + phases.SPILT_SHARE
        ):
            return learned
        if not joined:
            raise InputError("the marks part voxels that the model does not: leave out --model")
        return self._joined(learned, joined, votes)

    def _guided(self) -> Learned:
        options = replace(self.options, classes=len(self.values), whole_chain=False)
        self.votes = self._votes(guided := self.learn(self.scan, options))
        guided.notes.warnings += phases.contradicted_marks(guided.model, self.votes)
        return guided

    def _votes(self, learned: Learned) -> phases.Votes:
        scan = learned.applied_to(self.scan)
        return phases.count_votes(self.runner, scan, learned.model, self.boxes, self.values)

    def _joined(self, learned: Learned, joined: Model, votes: phases.Votes) -> Learned:
        shares = phases.class_shares(joined, learned.sample)
        learned.notes.warnings += phases.unmarked_classes(joined, votes, shares)
        learned.notes.warnings += phases.contradicted_marks(joined, votes)
        return learned._replace(model=joined)
