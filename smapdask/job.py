"""The order of the stages: from an opened scan to its labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from smapdask.conclusion import Notes, conclude
from smapdask.geometry import Triple
from smapdask.model import Model
from smapdask.options import Options
from smapdask.result import Result
from smapdask.runtime.runner import Runner
from smapdask.stages.calibrate import Calibrated, calibrate
from smapdask.stages.count import infer_count
from smapdask.stages.first_model import first_model, start_thetas
from smapdask.stages.prepare import Preparation
from smapdask.stages.refine import Expectation, refine
from smapdask.stages.rjmcmc.marginals import label_by_marginals
from smapdask.stages.rjmcmc.whole_volume import chain_from_model, chain_with_jumps
from smapdask.stages.samples import EncodedSample
from smapdask.stages.scan import Scan
from smapdask.stages.scribbles import locate_scribbles
from smapdask.stages.smap import deepest_pyramid, finest_grid
from smapdask.volume import Volume

MOST_PASSES = 6

# (classes, the block that one task writes) -> the labels, then the probabilities if wanted
CreateOutputs = Callable[[int, Triple], list[Volume]]


@dataclass
class Job:
    runner: Runner
    scan: Scan
    options: Options
    create_outputs: CreateOutputs
    recipe: dict[str, Any]
    expectation: Expectation | None = None
    notes: Notes = field(default_factory=Notes)

    def run(self, saved: Model | None, cylinder: bool) -> Result:
        options = self.options
        classes = saved.classes if saved else options.classes
        sample, classes = self._prepare(classes, saved, cylinder)
        model, self.expectation = Calibrated(saved) if saved else self._fit(sample, classes)
        model = replace(model, names=options.names or model.names)
        label = self._label_by_smap if options.method == "smap" else self._label_by_sampling
        return label(model, refit=saved is None)

    def _prepare(
        self, classes: int | None, saved: Model | None, cylinder: bool
    ) -> tuple[EncodedSample, int | None]:
        preparation = Preparation(
            self.runner, self.scan, self.options, classes, saved, findings=self.notes.findings
        )
        if self.scan.scribbles:
            found = locate_scribbles(self.runner, self.scan.scribbles, classes)
            preparation.classes, preparation.extra_boxes = found
        with self.runner.progress.step("Examining a sample"):
            sample = preparation.run(cylinder)
        self.scan = preparation.scan
        return sample, preparation.classes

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
