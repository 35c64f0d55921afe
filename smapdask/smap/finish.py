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
        """The core's labels, then its probabilities if wanted. `chances` are the engine's own."""
        codes, origin, scribbles, flaws = block
        model, labels = self.model, lattice.labels[core.slices(origin)]
        if model.boundary:
            planes = Planes(model.boundary, model.grey_scales, evidence, codes)
            final = core.grown(1, self.level.shape)
            chances = refine_block(
                model.boundary, planes, lattice.labels, origin, final, self.with_probabilities
            )
            if chances is not None:
                chances = chances[:, *core.slices(final.start)]
        elif self.with_probabilities and chances is None:
            chances = (labels == np.arange(1, model.classes + 1)[:, None, None, None]).astype(
                np.float32
            )
        count = partial(count_labels, lattice, origin, core, self.level.shape, model.classes)
        # Interfaces come before the scribbles, since a block has only those of its core.
        crossings, slabs = count()
        if scribbles is not None and (marked := (scribbles > 0) & (labels != 0)).any():
            labels[marked] = scribbles[marked]
            slabs = count()[1]
            if chances is not None:
                chances[:, marked] = np.eye(model.classes)[:, labels[marked] - 1]
        statistics = measure_classes(model, codes, lattice, origin, core, self.level.shape)
        pictures = cut_pictures(model, self.level, core, codes[:, *core.slices(origin)], labels)
        measured = Measurements(crossings, slabs, pictures)
        outputs = [labels] if chances is None else [labels, chances]
        return outputs, replace(statistics, flaws=flaws, measurements=measured)
