"""One pass of 3D SMAP over a volume: steps 2 to 4 of the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from smapdask.geometry import Box, Level, shrunk
from smapdask.kernels.costs import Evidence
from smapdask.model import Model, Theta
from smapdask.runtime import footprint
from smapdask.runtime.blocks import Patch, Read, Write
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Encoder, Scan
from smapdask.smap import transitions
from smapdask.smap.finish import Finish, finishing_halo
from smapdask.smap.likelihood import evidence_for
from smapdask.smap.scales import Labelling, coarser_costs, coarsest_labels, own_parents
from smapdask.smap.statistics import ClassStatistics
from smapdask.smap.transitions import TransitionCounts
from smapdask.volume import Volume

COARSE_BLOCK_SITES = 1 << 22  # their halos are thin, and larger blocks only claim more memory


def halo(model: Model, n: int) -> int:
    """Each half-sweep uses up a voxel. The counts for theta, or the finish, look further."""
    needed = 2 * model.sweeps + (1 if n else finishing_halo(model))
    # A block that finds its own parents needs whole ones, for its outermost neighbours too.
    return needed + 2 - needed % 2 if len(model.thetas) == 1 else needed


def finest_grid(runner: Runner, scan: Scan, model: Model, with_probabilities: bool = False) -> Grid:
    voxel_bytes = footprint.labelling_bytes(scan, model.classes, with_probabilities)
    return runner.grid(scan.image.shape, 2 * (halo(model, 0) + scan.corrections.halo), voxel_bytes)


@dataclass(frozen=True)
class Summary:
    transitions: TransitionCounts
    classes: ClassStatistics | None

    def __add__(self, other: Summary) -> Summary:
        classes = self.classes and other.classes and self.classes + other.classes
        return Summary(self.transitions + other.transitions, classes)


@dataclass(frozen=True)
class Scale:
    """The block functions of one level. The finest reads the image, the others stored costs."""

    level: Level
    model: Model
    theta: Theta
    encoder: Encoder | None = None
    finish: Finish | None = None

    def coarsen_block(self, core: Box, *source: Patch) -> tuple[list[np.ndarray], None]:
        if self.encoder:
            evidence = evidence_for(self.model, self.encoder(core, *source).codes)
        else:
            evidence = Evidence.from_bytes(source[0].values)
        return [coarser_costs(evidence, self.level, self.theta)], None

    def label_block(
        self, core: Box, parents: Patch | None, *source: Patch
    ) -> tuple[list[np.ndarray], Summary]:
        if self.encoder and self.finish:
            box = core.grown(halo(self.model, 0), self.level.shape)
            block = self.encoder(box, *source, core=core)
            evidence = evidence_for(self.model, block.codes)
        else:
            box, evidence = source[0].box, Evidence.from_bytes(source[0].values)
        parents = parents or own_parents(evidence, box.start, self.level, self.theta)
        found = Labelling(evidence, box.start, parents, self.level, self.theta, self.model.sweeps)
        counts = found.counts(core)
        if not self.finish:
            return [found.lattice.labels[core.slices(box.start)]], Summary(counts, None)
        outputs, classes = self.finish(core, block, evidence, found.lattice)
        return outputs, Summary(counts, classes)

    def label_block_alone(self, core: Box, *source: Patch) -> tuple[list[np.ndarray], Summary]:
        return self.label_block(core, None, *source)


def _label_coarsest(core: Box, costs: Patch) -> tuple[list[np.ndarray], None]:
    return [coarsest_labels(costs.values)], None


def smap_pass(
    runner: Runner, scan: Scan, model: Model, outputs: Sequence[Volume]
) -> tuple[ClassStatistics, tuple[Theta, ...]]:
    """Fill the labels, and the probabilities if `outputs` has both.

    Returns the class statistics and the updated theta of each scale.
    """
    levels, scratch = scan.image.level.pyramid(len(model.thetas)), runner.scratch
    scales = [
        Scale(level, model, theta) for level, theta in zip(levels, model.thetas, strict=False)
    ]
    finish = Finish(model, scan.image.level, len(outputs) > 1)
    scales[0] = replace(scales[0], encoder=scan.encoder(model.grey_scales), finish=finish)
    grids = [finest_grid(runner, scan, model, len(outputs) > 1)]
    if len(scales) == 1:  # the coarsest labels need no neighbours, so the scan is read only once
        arguments = grids[0], scan.reads(halo(model, 0)), list(map(Write, outputs))
        summary = runner.map_blocks("Labelling level 0", scales[0].label_block_alone, *arguments)
        theta = transitions.updated(model.thetas[0], summary.transitions, model.classes)
        return summary.classes, (theta,)
    grids += [
        runner.grid(
            level.shape,
            2 * halo(model, 1),
            footprint.coarse_bytes(model.classes),
            COARSE_BLOCK_SITES,
        )
        for level in levels[1:]
    ]
    costs: list[Volume] = []

    def source(n: int, margin: int) -> list[Read]:
        return [Read(costs[n - 1], margin)] if n else scan.reads(margin)

    for n, (scale, grid) in enumerate(zip(scales, grids, strict=False)):
        factors, shape = scale.level.factors, levels[n + 1].shape
        costs.append(scratch.create(shape, model.classes, np.uint8, shrunk(grid.block, factors)))
        writes = [Write(costs[-1], factors)]
        runner.map_blocks(
            f"Building level {n + 1}", scale.coarsen_block, grid, source(n, 0), writes
        )

    top = len(scales)
    parents = scratch.create(levels[top].shape, 1, np.uint8, grids[top].block)
    runner.map_blocks(
        f"Labelling level {top}", _label_coarsest, grids[top], source(top, 0), [Write(parents)]
    )

    thetas = list(model.thetas)
    for n in reversed(range(top)):
        scratch.release(costs.pop())
        targets = [scratch.create(levels[n].shape, 1, np.uint8, grids[n].block)] if n else outputs
        # The parents of the halo, and their neighbours. Along an unhalved axis that is the halo.
        factors, margin = levels[n].factors, halo(model, n)
        is_unhalved = any(
            f == 1 and size > 1 for f, size in zip(factors, levels[n].shape, strict=True)
        )
        reads = [
            Read(parents, margin if is_unhalved else margin // 2 + 1, factors),
            *source(n, margin),
        ]
        function, writes = scales[n].label_block, list(map(Write, targets))
        summary = runner.map_blocks(f"Labelling level {n}", function, grids[n], reads, writes)
        thetas[n] = transitions.updated(thetas[n], summary.transitions, model.classes)
        scratch.release(parents)
        parents = targets[0]
    return summary.classes, tuple(thetas)
