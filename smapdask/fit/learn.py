"""The order of a fit: from an opened scan to all that labelling needs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from smapdask.config.options import Options
from smapdask.fit.calibrate import Calibrated, calibrate
from smapdask.fit.count import Count, infer_count
from smapdask.fit.first_model import first_model, start_thetas
from smapdask.fit.prepare import Preparation
from smapdask.fit.sample import EncodedSample
from smapdask.fit.scribbles import locate_scribbles
from smapdask.geometry import Box
from smapdask.model import Model
from smapdask.rjmcmc.chain import Trace
from smapdask.runtime.runner import Runner
from smapdask.scanner.masks import OUTLINE
from smapdask.scanner.scan import Corrections, Scan
from smapdask.smap.refine import Expectation
from smapdask.smap.scales import deepest_pyramid
from smapdask.volume import Volume


@dataclass
class Notes:
    """What the fit and the labelling found on their way. `Result` says what each is."""

    count: Count | None = None
    findings: dict[str, Any] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)
    changes: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Learned(NamedTuple):
    """The model, and what belongs to this scan alone: its fitted mask and its corrections."""

    model: Model
    expectation: Expectation | None
    mask: Volume | None
    corrections: Corrections
    notes: Notes
    sample: EncodedSample

    def applied_to(self, scan: Scan) -> Scan:
        return replace(scan, corrections=self.corrections, mask=self.mask or scan.mask)


def learn(
    runner: Runner,
    scan: Scan,
    options: Options,
    mask_keyword: str | None,
    saved: Model | None,
    check_count: Callable[[int], None],
) -> Learned:
    """With a `saved` model, only the scan's own flaws. `check_count` may refuse a class count."""
    notes, progress = Notes(), runner.progress
    classes, marked = options.classes, list[Box]()
    if scan.scribbles:
        classes, marked = locate_scribbles(runner, scan.scribbles, classes)
    preparation = Preparation(runner, scan, options, classes, saved, marked, notes.findings)
    with progress.step("Examining a sample"):
        sample = preparation.run(mask_keyword)
    thetas = start_thetas(deepest_pyramid(scan.image.level), options.paper)
    if saved or (classes is None and options.jumps_on_whole_volume):
        model, expectation = Calibrated(saved or first_model(sample, 1, thetas).model)
    else:
        if classes is None:
            with progress.step("Counting the classes"):
                count = notes.count = infer_count(runner, sample, options.seed)
            classes, notes.traces = count.classes, list(count.traces)
            (progress.note if count.agreed else notes.warnings.append)(count.verdict)
        check_count(classes)
        with progress.step("Calibrating"):
            model, expectation = calibrate(
                runner, sample, first_model(sample, classes, thetas), options
            )
    outlined = model.outlined or OUTLINE in notes.findings
    model = replace(model, names=options.names or model.names, outlined=outlined)
    return Learned(
        model, expectation, preparation.mask, preparation.scan.corrections, notes, sample
    )
