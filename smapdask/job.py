"""The order of the stages: from an opened scan to its labels."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from smapdask.errors import InputError
from smapdask.geometry import Triple
from smapdask.model import Model
from smapdask.options import Options
from smapdask.result import Result
from smapdask.runtime.runner import Runner
from smapdask.stages.calibrate import calibrate, first_model, start_thetas
from smapdask.stages.count import Count, infer_count
from smapdask.stages.refine import refine
from smapdask.stages.rjmcmc.chain import Trace
from smapdask.stages.rjmcmc.marginals import label_by_marginals
from smapdask.stages.rjmcmc.whole_volume import chain_from_model, chain_with_jumps
from smapdask.stages.samples import draw_sample
from smapdask.stages.scan import Scan
from smapdask.stages.smap import finest_grid, pyramid
from smapdask.stages.statistics import ClassStatistics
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
    count: Count | None = None
    traces: list[Trace] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def run(self, saved: Model | None) -> Result:
        model = self._for_this_pyramid(saved) if saved else self._fit()
        label = self._label_by_smap if self.options.method == "smap" else self._label_by_sampling
        return label(model, refit=saved is None)

    def _fit(self) -> Model:
        options, levels = self.options, pyramid(self.scan.image.level)
        progress, classes = self.runner.progress, options.classes
        with progress.step("Reading a sample"):
            # A gap of one coarsest site keeps the tiles apart at every scale.
            gap = max(math.prod(level.factors[1] for level in levels[:-1]), 8)
            sample = draw_sample(self.runner, self.scan, gap, options.seed).encoded()
        thetas = start_thetas(len(levels) - 1, options.paper)
        if options.jumps_on_whole_volume:
            return first_model(sample, 1, thetas)
        if classes is None:
            with progress.step("Counting the classes"):
                self.count = infer_count(self.runner, sample, options.seed)
            classes, self.traces = self.count.classes, list(self.count.traces)
            if len(set(self.count.votes)) > 1:
                self.warnings.append(self.count.verdict)
            else:
                progress.note(self.count.verdict)
        with progress.step("Calibrating"):
            return calibrate(sample, first_model(sample, classes, thetas), options.paper)

    def _for_this_pyramid(self, model: Model) -> Model:
        """A model from a scan of another size may have more or fewer scales."""
        scales, last = len(pyramid(self.scan.image.level)) - 1, len(model.thetas) - 1
        return replace(model, thetas=tuple(model.thetas[min(n, last)] for n in range(scales)))

    def _label_by_smap(self, model: Model, refit: bool) -> Result:
        runner, scan = self.runner, self.scan
        outputs = self.create_outputs(model.classes, finest_grid(runner, scan.image, model).block)
        passes = MOST_PASSES if refit else 1
        refined = refine(runner, scan, pyramid(scan.image.level), model, outputs[0], passes)
        if refit and not refined.converged:
            self.warnings.append(f"The class means had not converged after {passes} passes.")
        return self._result(outputs, refined.model, refined.statistics, refined.changes)

    def _label_by_sampling(self, model: Model, refit: bool) -> Result:
        options = self.options
        begin = chain_with_jumps if refit and options.jumps_on_whole_volume else chain_from_model
        chain = begin(self.runner, self.scan, model, options.paper, options.seed)
        outputs = self.create_outputs(chain.count, chain.grid.block)
        mixtures, statistics = label_by_marginals(chain, outputs, refit)
        self.traces.append(chain.trace)
        return self._result(outputs, replace(model, mixtures=mixtures), statistics, [])

    def _result(
        self, outputs: list[Volume], model: Model, statistics: ClassStatistics, changes: list[float]
    ) -> Result:
        counts, image = statistics.counts, self.scan.image
        if not counts[1:].any():
            raise InputError("nothing to segment: every voxel is masked, NaN or infinite")
        self.warnings += [f"Class {k} has no voxels." for k in np.flatnonzero(counts == 0) if k]
        labels, *rest = (replace(each, spacing=image.spacing, unit=image.unit) for each in outputs)
        means, spreads = statistics.moments(model.grey_scales)
        return Result(
            volume=labels,
            probability_volume=rest[0] if rest else None,
            model=model,
            counts=counts,
            means=means,
            spreads=spreads,
            changes=changes,
            class_count=self.count.as_json() if self.count else None,
            traces=[trace.as_json() for trace in self.traces],
            warnings=self.warnings,
        )
