"""The steps of a job: read the scan, fit a model, label with it, and conclude."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.config.options import Options
from smapdask.fit.learn import Learned, learn
from smapdask.fit.peaks import Move
from smapdask.geometry import Box, Triple
from smapdask.job.conclusion import conclude
from smapdask.job.ingest import ingest
from smapdask.job.plan import check_classes
from smapdask.job.steering import Steered, steer
from smapdask.measure.rare_planes import rare_pictures
from smapdask.model import Model
from smapdask.result import Result
from smapdask.rjmcmc.marginals import label_by_marginals
from smapdask.rjmcmc.whole_volume import chain_from_model, chain_with_jumps
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan
from smapdask.smap.passes import finest_grid
from smapdask.smap.refine import refine
from smapdask.smap.statistics import ClassStatistics
from smapdask.volume import Volume

MOST_PASSES = 6

# (classes, the block that one task writes) -> the labels, then the probabilities if wanted
CreateOutputs = Callable[[int, Triple], list[Volume]]
# Those arrays, the model that filled them, and the statistics of its classes.
Labelled = tuple[list[Volume], Model, ClassStatistics]


@dataclass(frozen=True)
class Request:
    """What the user asked for.

    Attributes:
        mask_keyword: The mask, if it is a word rather than a file.
        recipe: The inputs' names, and the options that decide the result.
        names: As they were given, with any repeats. `options` has only their number.
        earlier: How the greys had moved from the saved model's at the time point before.
    """

    scan: Scan
    options: Options
    saved: Model | None
    mask_keyword: str | None
    recipe: dict[str, Any]
    names: tuple[str, ...] | None = None
    earlier: Move | None = None

    @property
    def sources(self) -> list[Path]:
        return [path for read in self.scan.reads() for path in read.volume.sources]


def fit_model(runner: Runner, request: Request, more_tiles: Sequence[Box] = ()) -> Steered:
    def learn_from(scan: Scan, options: Options) -> Learned:
        if saved := request.saved:
            options = replace(options, classes=saved.classes, whole_chain=False)
        check_count = partial(check_classes, scan, options)
        return learn(runner, scan, options, request.mask_keyword, saved, check_count, more_tiles)

    steered = steer(
        runner,
        learn_from,
        request.scan,
        request.options,
        request.names,
        request.saved,
        request.earlier,
    )
    remarks = [note for each in request.scan.reads() for note in each.volume.notes]
    steered.learned.notes.warnings[:0] = remarks
    if found := [line for each in request.scan.reads() for line in each.volume.findings]:
        steered.learned.notes.findings["reading"] = found
    return steered


def result_of(
    request: Request,
    steered: Steered,
    outputs: list[Volume],
    model: Model,
    statistics: ClassStatistics,
) -> Result:
    """For labels that `model` gave. The statistics are of its classes, and the result of phases."""
    scan, notes = steered.applied_to(request.scan), steered.learned.notes
    described = model.by_phase(statistics.counts[1:])
    joining = model.phase_table == np.c_[: model.phase_count + 1]
    statistics = replace(statistics, histograms=joining.astype(int) @ statistics.histograms)
    if notes.leeway is not None and len(notes.leeway) == model.classes == model.phase_count:
        notes = replace(notes, leeway=joining[1:, 1:] @ notes.leeway)  # marks may renumber classes
    result = conclude(scan, outputs, described, statistics, notes, request.recipe)
    exhibits = replace(result.exhibits, model=described, rivals=notes.rivals)
    return replace(result, model=steered.kept(model, request.options), exhibits=exhibits)


class Job:
    """Segments one scan. Afterwards `copies` are the inputs that it copied to scratch storage."""

    def __init__(self, runner: Runner, request: Request, create_outputs: CreateOutputs) -> None:
        self.runner, self.request, self.create_outputs = runner, request, create_outputs
        self.options = request.options

    def run(self, with_rare_planes: bool = True) -> Result:
        runner, given = self.runner, self.request.scan
        mask, scribbles = (each and ingest(runner, each) for each in (given.mask, given.scribbles))
        request = replace(self.request, scan=Scan(ingest(runner, given.image), mask, scribbles))
        pairs = zip(request.scan.reads(), given.reads(), strict=True)
        self.copies = [new.volume for new, old in pairs if new.volume is not old.volume]
        self.request, self.may_look_again = request, not (request.saved or self.options.paper)
        self.steered = runner.checkpoint.remembered(partial(fit_model, runner, request))
        label = self._label_by_smap if self.options.method == "smap" else self._label_by_sampling
        while not (labelled := label(self.steered)):
            runner.progress.note("The scan holds a phase that the sample missed: labelling again.")
        outputs, model, statistics = labelled
        result = result_of(request, self.steered, outputs, model, statistics)
        if not with_rare_planes:
            return result
        scan = self.steered.applied_to(request.scan)
        rare = rare_pictures(scan, model, outputs[0], result.profiles)
        return replace(result, exhibits=replace(result.exhibits, rare=rare))

    def _finds_more(self, statistics: ClassStatistics) -> bool:
        """Once, fit again with the places that fit no class. Whether that gave another class."""
        runner, (model, sample) = self.runner, self.steered.model_and_sample
        boxes = statistics.strangers.boxes(self.request.scan.image.shape)
        may_look, self.may_look_again = self.may_look_again, False
        if not (may_look and boxes and len(sample.boxes) > 1) or (
            model.classes == self.options.classes and not self.steered.marks
        ):
            return False
        again = runner.checkpoint.remembered(partial(fit_model, runner, self.request, boxes))
        if again.learned.model.classes <= model.classes:
            return False
        self.steered, again.learned.notes.findings["second_look"] = again, True
        return True

    def _label_by_smap(self, steered: Steered) -> Labelled | None:
        """None if the labels showed a better model, which is then `self.steered`."""
        runner, scan, learned = self.runner, steered.applied_to(self.request.scan), steered.learned
        block = finest_grid(runner, scan, learned.model, self.options.probabilities).block
        outputs = self.create_outputs(learned.model.phase_count, block)
        passes, order = 1 if steered.saved else MOST_PASSES, steered.keeps_order
        refined = refine(
            runner,
            scan,
            learned.model,
            outputs,
            passes,
            order,
            learned.expectation,
            self._finds_more,
        )
        if not (steered.saved or refined.converged):
            learned.notes.warnings.append(
                f"The class means had not converged after {passes} passes, so the sample may not "
                "be typical of the scan. Check that another --seed gives the same fractions."
            )
        learned.notes.changes = refined.changes
        return (outputs, refined.model, refined.statistics) if steered is self.steered else None

    def _label_by_sampling(self, steered: Steered) -> Labelled | None:
        options, scan, model = (
            self.options,
            steered.applied_to(self.request.scan),
            steered.learned.model,
        )
        refit, order = not steered.saved, steered.keeps_order
        jumps = refit and options.jumps_on_whole_volume and not order
        begin = chain_with_jumps if jumps else chain_from_model
        chain = begin(self.runner, scan, model, options.paper, options.seed)
        outputs = self.create_outputs(chain.count if jumps else model.phase_count, chain.grid.block)
        model, statistics = label_by_marginals(chain, scan, model, outputs, refit, order)
        steered.learned.notes.traces.append(chain.trace)
        return None if not jumps and self._finds_more(statistics) else (outputs, model, statistics)
