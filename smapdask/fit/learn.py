"""The order of a fit: from an opened scan to all that labelling needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from smapdask.config.options import Options
from smapdask.errors import InputError
from smapdask.fit.calibrate import Calibrated, calibrate
from smapdask.fit.choice import choose
from smapdask.fit.doubts import along_the_outline, doubts
from smapdask.fit.first_model import (
    Start,
    from_choice,
    from_labels,
    from_scribbles,
    from_thresholds,
    from_values,
    start_thetas,
)
from smapdask.fit.greys import Greys
from smapdask.fit.prepare import Preparation
from smapdask.fit.rivals import Rival, rivals
from smapdask.fit.sample import EncodedSample
from smapdask.fit.scribbles import locate_scribbles
from smapdask.fit.search import search_classes
from smapdask.geometry import Box
from smapdask.model import Model
from smapdask.rjmcmc.chain import Trace
from smapdask.runtime.runner import Runner
from smapdask.scanner.imaging import class_sizes
from smapdask.scanner.masks import OUTLINE
from smapdask.scanner.scan import Corrections, Scan
from smapdask.smap.refine import Expectation
from smapdask.smap.scales import deepest_pyramid
from smapdask.volume import Volume

LEAST_KEPT = 0.1
DEPTH_SITES = 20_000
FEWEST_VOXELS = 200  # fewer cannot speak against a count that is given


@dataclass
class Notes:
    """What the fit and the labelling found on their way. `Result` says what each is."""

    count: dict[str, Any] | None = None
    findings: dict[str, Any] = field(default_factory=dict)
    traces: list[Trace] = field(default_factory=list)
    changes: list[float] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rivals: list[Rival] = field(default_factory=list)
    leeway: np.ndarray | None = None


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
    more_tiles: Sequence[Box] = (),
) -> Learned:
    """With a `saved` model, only the scan's own flaws. `check_count` may refuse a class count.

    The model has fewer classes than were asked for, if more would only split noise.
    """
    notes, progress = Notes(), runner.progress
    classes, marked = options.classes, list[Box]()
    if scan.scribbles:
        classes, marked = locate_scribbles(runner, scan.scribbles, classes)
    preparation = Preparation(
        runner,
        scan,
        options,
        classes,
        saved,
        [*marked, *more_tiles],
        notes.findings,
        notes.warnings,
    )
    with progress.step("Comparing classes and flaws on a sample"):
        sample = preparation.run(mask_keyword)
    model, expectation = (
        (saved, None) if saved else _fit(runner, preparation, sample, notes, check_count)
    )
    outlined = model.outlined or OUTLINE in notes.findings
    model = replace(model, names=options.names or model.names, outlined=outlined)
    return Learned(
        model, expectation, preparation.mask, preparation.scan.corrections, notes, sample
    )


def _fit(
    runner: Runner,
    preparation: Preparation,
    sample: EncodedSample,
    notes: Notes,
    check_count: Callable[[int], None],
) -> tuple[Model, Expectation | None]:
    options, classes = preparation.options, preparation.classes
    thetas = start_thetas(deepest_pyramid(preparation.scan.image.level), options.paper)

    def calibrated(start: Start) -> Calibrated:
        check_count(start.model.classes)
        with runner.progress.step("Calibrating"):
            return calibrate(runner, sample, start, options)

    if classes and sample.scribbles is not None:
        return calibrated(from_scribbles(sample, sample.scribbles, classes, thetas))[:2]
    if options.jumps_on_whole_volume:
        return from_labels(sample, sample.valid.view(np.uint8), thetas).model, None
    if classes and (exact := from_values(sample, classes, thetas)):
        if (count := exact.model.classes) < classes:
            raise InputError(
                f"cannot find {classes} classes: the image has only {count} distinct values"
            )
        return calibrated(exact)[:2]
    if classes and np.count_nonzero(sample.valid) < FEWEST_VOXELS:
        return calibrated(from_thresholds(sample, classes, thetas))[:2]
    with runner.progress.step("Choosing the classes"):
        search = preparation.search or search_classes(
            runner.on_threads(), Greys.of(sample.codes, sample.level)
        )
        choice = choose(runner, sample, search, classes, options.seed)
    while True:
        exact = from_values(sample, choice.best.count, thetas)
        start = exact or from_choice(sample, choice, thetas)
        model, expectation, labels, wander = calibrated(start)
        labels = choice.labels if labels is None else labels
        # A class that labelling all but empties was none.
        if classes or start.labels is None or _keeps_all(start.labels, labels, model.classes):
            break
        choice = choice.with_fewer()
    notes.traces, notes.rivals = [each.trace for each in choice.endings], rivals(choice, sample)
    if not classes:
        notes.count = choice.as_json()
        runner.progress.note(choice.verdict)
    if not exact:
        warnings, leeway = doubts(choice, labels, classes)
        notes.warnings, notes.leeway = notes.warnings + warnings, np.hypot(leeway, wander)
    if preparation.mask and not exact:
        sites = np.flatnonzero(labels != 0)
        sites = sites[:: len(sites) // DEPTH_SITES | 1]
        depths = preparation.mask.array.depth(sample.volume_sites(sites))
        notes.warnings += along_the_outline(depths, labels.take(sites))
    return model, expectation


def _keeps_all(before: np.ndarray, after: np.ndarray, classes: int) -> bool:
    return bool((class_sizes(after, classes) >= LEAST_KEPT * class_sizes(before, classes)).all())
