"""The order of the stages: from an opened scan to its labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from smapdask.config.options import Options
from smapdask.fit.calibrate import Calibrated, calibrate
from smapdask.fit.count import infer_count
from smapdask.fit.first_model import first_model, start_thetas
from smapdask.fit.prepare import Preparation
from smapdask.fit.sample import EncodedSample
from smapdask.fit.scribbles import locate_scribbles
from smapdask.geometry import Triple
from smapdask.job.conclusion import Notes, conclude
from smapdask.job.ingest import ingest
from smapdask.job.plan import check_classes
from smapdask.model import Model
from smapdask.result import Result
from smapdask.rjmcmc.marginals import label_by_marginals
from smapdask.rjmcmc.whole_volume import chain_from_model, chain_with_jumps
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Corrections, Scan
from smapdask.smap.passes import deepest_pyramid, finest_grid
from smapdask.smap.refine import refine
from smapdask.volume import Volume

MOST_PASSES = 6

# (classes, the block that one task writes) -> the labels, then the probabilities if wanted
CreateOutputs = Callable[[int, Triple], list[Volume]]


@dataclass(frozen=True)
class Request:
    """Attributes:
    cylinder: Whether to fit a mask.
    recipe: The inputs' names, and the options that decide the result.
    """

    scan: Scan
    options: Options
    saved: Model | None
    cylinder: bool
    recipe: dict[str, Any]

    @property
    def sources(self) -> list[Path]:
        return [path for read in self.scan.reads() for path in read.volume.sources]


class Fitted(NamedTuple):
    """All that is learned from the sample."""

    corrections: Corrections
    cylinder: Volume | None
    calibrated: Calibrated
    notes: Notes


class Job:
    def __init__(self, runner: Runner, request: Request, create_outputs: CreateOutputs) -> None:
        self.runner, self.request, self.create_outputs = runner, request, create_outputs
        self.scan, self.options, self.recipe = request.scan, request.options, request.recipe
        self.notes = Notes(
            warnings=[note for each in self.scan.reads() for note in each.volume.notes]
        )

    def run(self) -> Result:
        runner, scan, options = self.runner, self.scan, self.options
        mask, scribbles = (each and ingest(runner, each) for each in (scan.mask, scan.scribbles))
        self.scan = scan = Scan(ingest(runner, scan.image), mask, scribbles)
        corrections, cylinder, calibrated, self.notes = runner.checkpoint.remembered(self._study)
        self.scan = replace(scan, corrections=corrections, mask=cylinder or mask)
        model, self.expectation = calibrated
        model = replace(model, names=options.names or model.names)
        label = self._label_by_smap if options.method == "smap" else self._label_by_sampling
        return label(model, refit=self.request.saved is None)

    def _study(self) -> Fitted:
        runner, classes, saved = self.runner, self.options.classes, self.request.saved
        preparation = Preparation(
            runner, self.scan, self.options, classes, saved, findings=self.notes.findings
        )
        if self.scan.scribbles:
            found = locate_scribbles(runner, self.scan.scribbles, classes)
            preparation.classes, preparation.extra_boxes = found
        with runner.progress.step("Examining a sample"):
            sample = preparation.run(self.request.cylinder)
        calibrated = Calibrated(saved) if saved else self._fit(sample, preparation.classes)
        cylinder = preparation.scan.mask if self.request.cylinder else None
        return Fitted(preparation.scan.corrections, cylinder, calibrated, self.notes)

    def _fit(self, sample: EncodedSample, classes: int | None) -> Calibrated:
        options, progress = self.options, self.runner.progress
        thetas = start_thetas(deepest_pyramid(self.scan.image.level), options.paper)
        if classes is None and options.jumps_on_whole_volume:
            return Calibrated(first_model(sample, 1, thetas).model)
        if classes is None:
            with progress.step("Counting the classes"):
                self.notes.count = infer_count(self.runner, sample, options.seed)
            classes, self.notes.traces = self.notes.count.classes, list(self.notes.count.traces)
            if not self.notes.count.agreed:
                self.notes.warnings.append(self.notes.count.verdict)
            else:
                progress.note(self.notes.count.verdict)
        check_classes(self.request.scan, options, classes)
        with progress.step("Calibrating"):
            return calibrate(self.runner, sample, first_model(sample, classes, thetas), options)

    def _label_by_smap(self, model: Model, refit: bool) -> Result:
        runner, scan = self.runner, self.scan
        block = finest_grid(runner, scan, model, self.options.probabilities).block
        outputs = self.create_outputs(model.classes, block)
        passes = MOST_PASSES if refit else 1
        keep_order = scan.scribbles is not None
        refined = refine(runner, scan, model, outputs, passes, 1, keep_order, self.expectation)
        if refit and not refined.converged:
            self.notes.warnings.append(f"The class means had not converged after {passes} passes.")
        self.notes.changes = refined.changes
        return conclude(scan, outputs, refined.model, refined.statistics, self.notes, self.recipe)

    def _label_by_sampling(self, model: Model, refit: bool) -> Result:
        options, has_scribbles = self.options, self.scan.scribbles is not None
        jumps = refit and options.jumps_on_whole_volume and not has_scribbles
        begin = chain_with_jumps if jumps else chain_from_model
        chain = begin(self.runner, self.scan, model, options.paper, options.seed)
        outputs = self.create_outputs(chain.count, chain.grid.block)
        model, statistics = label_by_marginals(
            chain, self.scan, model, outputs, refit, has_scribbles
        )
        self.notes.traces.append(chain.trace)
        return conclude(self.scan, outputs, model, statistics, self.notes, self.recipe)
