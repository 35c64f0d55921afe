"""The order of the stages: from an opened scan to its labels."""

import math
from dataclasses import replace

from smapdask.errors import InputError
from smapdask.geometry import Level
from smapdask.model import Model
from smapdask.options import Options
from smapdask.result import Result
from smapdask.runtime.runner import Runner
from smapdask.stages.calibrate import calibrate, first_model
from smapdask.stages.refine import refine
from smapdask.stages.samples import draw_sample
from smapdask.stages.scan import Scan
from smapdask.stages.smap import pyramid
from smapdask.volume import Volume

MOST_PASSES = 6


def fit_model(runner: Runner, scan: Scan, options: Options) -> Model:
    levels, paper = pyramid(scan.image.level), options.preset == "paper"
    assert options.classes
    with runner.progress.step("Calibrating"):
        # A gap of one coarsest site keeps the tiles apart at every scale.
        gap = max(math.prod(level.factors[1] for level in levels[:-1]), 8)
        sample = draw_sample(runner, scan, gap, options.seed)
        model = first_model(sample, options.classes, len(levels) - 1, paper)
        return calibrate(runner, sample, model, paper)


def label_scan(runner: Runner, scan: Scan, model: Model, labels: Volume, refit: bool) -> Result:
    levels = pyramid(scan.image.level)
    refined = refine(
        runner, scan, levels, _for_levels(model, levels), labels, MOST_PASSES if refit else 1
    )
    counts, warnings = refined.statistics.counts, []
    if not counts[1:].any():
        raise InputError("nothing to segment: every voxel is masked, NaN or infinite")
    if refit and not refined.converged:
        warnings.append(f"the class means had not converged after {MOST_PASSES} passes")
    warnings += [f"class {k} has no voxels" for k in range(1, len(counts)) if not counts[k]]
    means, spreads = refined.statistics.moments(model.grey_scales)
    labels = replace(labels, spacing=scan.image.spacing, unit=scan.image.unit)
    return Result(labels, refined.model, counts, means, spreads, refined.changes, warnings)


def _for_levels(model: Model, levels: list[Level]) -> Model:
    """A model from a scan of another size may have more or fewer scales."""
    last = len(model.thetas) - 1
    return replace(model, thetas=tuple(model.thetas[min(n, last)] for n in range(len(levels) - 1)))
