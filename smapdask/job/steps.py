"""The steps of a job: read the scan, fit a model, label with it, and conclude."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from smapdask.config.options import Options
from smapdask.fit.learn import Learned, learn
from smapdask.geometry import Triple
from smapdask.job.conclusion import conclude
from smapdask.job.ingest import ingest
from smapdask.job.plan import check_classes
from smapdask.model import Model
from smapdask.result import Result
from smapdask.rjmcmc.marginals import label_by_marginals
from smapdask.rjmcmc.whole_volume import chain_from_model, chain_with_jumps
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan
from smapdask.smap.passes import finest_grid
from smapdask.smap.refine import refine
from smapdask.volume import Volume

MOST_PASSES = 6

# (classes, the block that one task writes) -> the labels, then the probabilities if wanted
CreateOutputs = Callable[[int, Triple], list[Volume]]


@dataclass(frozen=True)
class Request:
    """What the user asked for.

    Attributes:
    mask_keyword: The mask, if it is a word rather than a file.
    recipe: The inputs' names, and the options that decide the result.
    """

    scan: Scan
    options: Options
    saved: Model | None
    mask_keyword: str | None
    recipe: dict[str, Any]

    @property
    def sources(self) -> list[Path]:
        return [path for read in self.scan.reads() for path in read.volume.sources]


def fit_model(runner: Runner, request: Request) -> Learned:
    scan, options = request.scan, request.options
    check_count = partial(check_classes, scan, options)
    return learn(runner, scan, options, request.mask_keyword, request.saved, check_count)


class Job:
    def __init__(self, runner: Runner, request: Request, create_outputs: CreateOutputs) -> None:
        self.runner, self.request, self.create_outputs = runner, request, create_outputs
        self.scan, self.options, self.recipe = request.scan, request.options, request.recipe

    def run(self) -> Result:
        runner, scan, options = self.runner, self.scan, self.options
        remarks = [note for each in scan.reads() for note in each.volume.notes]
        mask, scribbles = (each and ingest(runner, each) for each in (scan.mask, scan.scribbles))
        scan = Scan(ingest(runner, scan.image), mask, scribbles)
        fit = partial(fit_model, runner, replace(self.request, scan=scan))
        learned = runner.checkpoint.remembered(fit)
        self.scan, self.notes = learned.applied_to(scan), learned.notes
        self.expectation, self.notes.warnings[:0] = learned.expectation, remarks
        label = self._label_by_smap if options.method == "smap" else self._label_by_sampling
        return label(learned.model, refit=self.request.saved is None)

    def _label_by_smap(self, model: Model, refit: bool) -> Result:
        runner, scan = self.runner, self.scan
        block = finest_grid(runner, scan, model, self.options.probabilities).block
        outputs = self.create_outputs(model.classes, block)
        passes = MOST_PASSES if refit else 1
        keep_order = scan.scribbles is not None
        refined = refine(runner, scan, model, outputs, passes, keep_order, self.expectation)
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
