"""The last work on a block, for either engine: the boundary stage, scribbles and statistics."""

from dataclasses import dataclass, replace

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels.costs import Evidence
from smapdask.kernels.lattice import Lattice
from smapdask.model import Model
from smapdask.stages.boundary.apply import Planes, refine_block
from smapdask.stages.scan import Block
from smapdask.stages.statistics import ClassStatistics, measure_classes


@dataclass(frozen=True)
class Finish:
    model: Model
    whole: Triple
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
            chances = refine_block(
                model.boundary, planes, lattice.labels, origin, core, self.with_probabilities
            )
        elif self.with_probabilities and chances is None:
            chances = (labels == np.arange(1, model.classes + 1)[:, None, None, None]).astype(
                np.float32
            )
        if scribbles is not None:
            marked = (scribbles > 0) & (labels != 0)
            labels[marked] = scribbles[marked]
            if chances is not None:
                chances[:, marked] = np.eye(model.classes)[:, labels[marked] - 1]
        statistics = measure_classes(
            codes, lattice, origin, core, self.whole, model.classes, model.grey_scales
        )
        return [labels] if chances is None else [labels, chances], replace(statistics, flaws=flaws)
