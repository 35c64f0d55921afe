"""The order of the stages: from an opened scan to its labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Triple
from smapdask.model import Model
from smapdask.options import Options
from smapdask.result import Result
from smapdask.runtime.runner import Runner
from smapdask.stages.calibrate import Calibrated, calibrate
from smapdask.stages.count import Count, infer_count
from smapdask.stages.first_model import first_model, start_thetas
from smapdask.stages.prepare import Preparation
from smapdask.stages.refine import Expectation, refine
from smapdask.stages.rjmcmc.chain import Trace
from smapdask.stages.rjmcmc.marginals import label_by_marginals
from smapdask.stages.rjmcmc.whole_volume import chain_from_model, chain_with_jumps
from smapdask.stages.samples import EncodedSample
from smapdask.stages.scan import FLAWS, Scan
from smapdask.stages.scribbles import locate_scribbles
from smapdask.stages.smap import deepest_pyramid, finest_grid
from smapdask.stages.statistics import ClassStatistics
from smapdask.volume import Volume

MOST_PASSES = 6
MOST_UNFIT_SHARE = 0.01

# (classes, the block that one task writes) -> the labels, then the probabilities if wanted
CreateOutputs = Callable[[int, Triple], list[Volume]]


@dataclass
class Job:
    runner: Runner
    scan: Scan
    options: Options
    create_outputs: CreateOutputs
    count: Count | None = None
    expectation: Expectation | None = None
    findings: dict[str, Any] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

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
            self.runner, self.scan, self.options, classes, saved, findings=self.findings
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
                self.count = infer_count(self.runner, sample, options.seed)
            classes, self.traces = self.count.classes, list(self.count.traces)
            if not self.count.agreed:
                self.warnings.append(self.count.verdict)
            else:
                progress.note(self.count.verdict)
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
            self.warnings.append(f"The class means had not converged after {passes} passes.")
        return self._result(outputs, refined.model, refined.statistics, refined.changes)

    def _label_by_sampling(self, model: Model, refit: bool) -> Result:
        options, has_scribbles = self.options, self.scan.scribbles is not None
        jumps = refit and options.jumps_on_whole_volume and not has_scribbles
        begin = chain_with_jumps if jumps else chain_from_model
        chain = begin(self.runner, self.scan, model, options.paper, options.seed)
        outputs = self.create_outputs(chain.count, chain.grid.block)
        model, statistics = label_by_marginals(
            chain, self.scan, model, outputs, refit, has_scribbles
        )
        self.traces.append(chain.trace)
        return self._result(outputs, model, statistics, [])

    def _result(
        self, outputs: list[Volume], model: Model, statistics: ClassStatistics, changes: list[float]
    ) -> Result:
        counts, image, unfit = statistics.counts, self.scan.image, statistics.unfit_share(model)
        if not counts[1:].any():
            raise InputError("nothing to segment: every voxel is masked, NaN or infinite")
        self.warnings += [f"Class {k} has no voxels." for k in np.flatnonzero(counts == 0) if k]
        if unfit > MOST_UNFIT_SHARE:
            self.warnings.append(f"{unfit:.1%} of the voxels fit no class.")
        labels, *rest = (replace(each, spacing=image.spacing, unit=image.unit) for each in outputs)
        means, spreads = statistics.moments(model.grey_scales)
        flaws = {f"{name}_voxels": int(n) for name, n in zip(FLAWS, statistics.flaws, strict=True)}
        return Result(
            volume=labels,
            probability_volume=rest[0] if rest else None,
            model=model,
            counts=counts,
            means=means,
            spreads=spreads,
            unfit=unfit,
            findings=flaws | self.findings,
            changes=changes,
            class_count=self.count.as_json() if self.count else None,
            traces=[trace.as_json() for trace in self.traces],
            warnings=self.warnings,
        )
