"""The last work on a block, for either engine: the boundary stage, scribbles and statistics."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from smapdask.boundary.apply import Planes, halo, refine_block
from smapdask.geometry import Box, Level
from smapdask.kernels.costs import Evidence
from smapdask.kernels.lattice import Lattice
from smapdask.measure.label_counts import Measurements, count_labels
from smapdask.measure.pictures import cut_pictures
from smapdask.model import Model
from smapdask.scanner.scan import Block
from smapdask.smap.statistics import ClassStatistics, measure_classes


def finishing_halo(model: Model) -> int:
    """How far beyond a core the engine's labels are needed. Interfaces look one voxel out."""
    return halo(model.boundary) + 1


@dataclass(frozen=True)
class Finish:
    """Turns an engine's labels of a block into the final ones, and measures them."""

    model: Model
    level: Level
    with_probabilities: bool

    def __call__(
        self,
        core: Box,
        block: Block,
        evidence: Evidence,
        lattice: Lattice,
        chances: np.ndarray | None = None,
    ) -> tuple[list[np.ndarray], ClassStatistics]:
        """The core's labels, then its probabilities if wanted. `chances` are the engine's own.

        Those and the measurements are of phases. The statistics of the greys are of classes.
        """
        model, origin = self.model, block.origin
        classes = lattice.labels[core.slices(origin)]
        if model.boundary:
            planes = Planes(model.boundary, model.grey_scales, evidence, block.codes)
            final = core.grown(1, self.level.shape)
            chances = refine_block(
                model.boundary, planes, lattice.labels, origin, final, self.with_probabilities
            )
            if chances is not None:
                chances = chances[:, *core.slices(final.start)]
        elif self.with_probabilities and chances is None:
            numbers = np.arange(1, model.classes + 1)[:, None, None, None]
            chances = (classes == numbers).astype(np.float32)
        phases = lattice
        if model.phases:
            phases = Lattice(model.phase_table[lattice.padded], lattice.shape)
            chances = None if chances is None else _summed_by_phase(model, chances)
        labels, scribbles = phases.labels[core.slices(origin)], block.scribbles
        count = partial(count_labels, phases, origin, core, self.level.shape, model.phase_count)
        # Interfaces come before the scribbles, since a block has only those of its core.
        crossings, slabs = count()
        if scribbles is not None and (marked := (scribbles > 0) & (labels != 0)).any():
            marks = scribbles[marked].astype(np.uint8)
            classes[marked] = _nearest_classes(model)[classes[marked] - 1, marks - 1]
            labels[marked] = marks
            slabs = count()[1]
            if chances is not None:
                chances[:, marked] = np.eye(model.phase_count)[:, marks - 1]
        statistics = measure_classes(model, block.codes, lattice, origin, core, self.level.shape)
        pictures = cut_pictures(model, self.level, core, block, labels)
        measured = Measurements(crossings, slabs, pictures)
        outputs = [labels] if chances is None else [labels, chances]
        return outputs, replace(statistics, flaws=block.flaws, measurements=measured)


def _summed_by_phase(model: Model, chances: np.ndarray) -> np.ndarray:
    sums = np.zeros((model.phase_count, *chances.shape[1:]), np.float32)
    for label, own in zip(model.phase_table[1:], chances, strict=True):
        sums[label - 1] += own
    return np.minimum(sums, 1, out=sums)


def _nearest_classes(model: Model) -> np.ndarray:
    """For each class and phase, the class 1..K of that phase whose grey is nearest."""
    is_in = model.phase_table[1:] == np.c_[1 : model.phase_count + 1]
    distances = model.class_distances - np.eye(model.classes)
    return np.where(is_in, distances[:, None], np.inf).argmin(axis=2) + 1
