"""Turns what a job found into its result."""

from dataclasses import replace
from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.fit.learn import Notes
from smapdask.measure.interfaces import interface_areas
from smapdask.measure.intervals import fraction_intervals
from smapdask.measure.pictures import assemble_pictures
from smapdask.model import Model
from smapdask.report.contents import Exhibits
from smapdask.result import Result
from smapdask.scanner.scan import FLAWS, Scan
from smapdask.smap.statistics import ClassStatistics
from smapdask.volume import Volume

MOST_UNFIT_SHARE = 0.01


def conclude(
    scan: Scan,
    outputs: list[Volume],
    model: Model,
    statistics: ClassStatistics,
    notes: Notes,
    recipe: dict[str, Any],
) -> Result:
    """`recipe` holds the input and each option that decides the labels, if not the default."""
    counts, image, unfit = statistics.counts, scan.image, statistics.unfit_share(model)
    if not counts[1:].any():
        raise InputError("nothing to segment: every voxel is masked, NaN or infinite")
    warnings, empty = list(notes.warnings), np.flatnonzero(counts[1:] == 0) + 1
    if notes.leeway is None or len(notes.leeway) == model.classes:  # else the fit has said why
        warnings += [
            f"Class {k} has no voxels. Check that this scan lacks that phase." for k in empty
        ]
    if unfit > MOST_UNFIT_SHARE:
        warnings.append(
            f"{unfit:.1%} of the voxels fit no class, and may be a phase that the model lacks. "
            "Look at the histogram in the report, and fit this scan with one more class."
        )
    # Names and marks may have joined the classes that the leeway is of.
    is_same = notes.leeway is not None and len(notes.leeway) == model.classes
    leeway = notes.leeway if is_same else np.max(notes.leeway if notes.leeway is not None else 0)
    labels, *rest = (
        replace(image, array=each.array, axes=each.axes, sources=()) for each in outputs
    )
    means, spreads = statistics.moments(model.grey_scales)
    flaws = {f"{name}_voxels": int(n) for name, n in zip(FLAWS, statistics.flaws, strict=True)}
    measured, level = statistics.measurements, image.level
    assert measured, "only trials go unmeasured"
    pictures = assemble_pictures(level, measured.pictures)
    return Result(
        volume=labels,
        probability_volume=rest[0] if rest else None,
        model=model,
        counts=counts,
        intervals=fraction_intervals(
            model, level, counts[1:], measured.crossings, (means, spreads), unfit, leeway
        ),
        interfaces=interface_areas(measured.crossings, level),
        profiles=measured.profiles,
        means=means,
        spreads=spreads,
        unfit=unfit,
        findings=flaws | notes.findings,
        changes=notes.changes,
        class_count=notes.count,
        traces=[trace.as_json() for trace in notes.traces],
        warnings=warnings,
        recipe=recipe,
        exhibits=Exhibits(pictures, statistics.histograms[:, 1:], scan.corrections.uneven),
    )
