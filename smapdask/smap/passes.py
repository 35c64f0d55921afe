"""One pass of 3D SMAP over a volume: steps 2 to 4 of the report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from smapdask.geometry import Box, Level, shrunk
from smapdask.kernels.costs import Evidence, as_bytes
from smapdask.kernels.labelling import label
from smapdask.kernels.lattice import Lattice
from smapdask.kernels.octree import coarsen
from smapdask.model import Model, Theta
from smapdask.runtime import footprint
from smapdask.runtime.blocks import Patch, Read, Write
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.runtime.sites import sparse_sites
from smapdask.scanner.scan import Encoder, Scan
from smapdask.smap import transitions
from smapdask.smap.finish import Finish, finishing_halo
from smapdask.smap.likelihood import evidence_for
from smapdask.smap.statistics import ClassStatistics
from smapdask.smap.transitions import TransitionCounts
from smapdask.volume import Volume

MOST_VOXELS_A_SITE = 512
FEWEST_COARSEST_SITES = 64
COARSE_BLOCK_SITES = 1 << 22  # their halos are thin, and larger blocks only claim more memory
THETA_TOLERANCE = 0.05


def deepest_pyramid(finest: Level) -> int:
    """The most scales below the coarsest that suit an image; at least one."""
    scales, top, voxels_a_site = 1, finest.coarser(), math.prod(finest.factors)
    while math.prod(top.coarser().shape) >= FEWEST_COARSEST_SITES:
        voxels_a_site *= math.prod(top.factors)
        if voxels_a_site > MOST_VOXELS_A_SITE:
            break
        scales, top = scales + 1, top.coarser()
    return scales


def halo(model: Model, n: int) -> int:
    """Each half-sweep uses up a voxel. The counts for theta, or the finish, look further."""
    return 2 * model.sweeps + (1 if n else finishing_halo(model))


def finest_grid(runner: Runner, scan: Scan, model: Model, with_probabilities: bool = False) -> Grid:
    voxel_bytes = footprint.labelling_bytes(scan, model.classes, with_probabilities)
    return runner.grid(scan.image.shape, 2 * (halo(model, 0) + scan.corrections.halo), voxel_bytes)


@dataclass(frozen=True)
class Summary:
    transitions: TransitionCounts
    classes: ClassStatistics | None

    def __add__(self, other: "Summary") -> "Summary":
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
    counts_transitions: bool = True

    def coarsen_block(self, core: Box, *source: Patch) -> tuple[list[np.ndarray], None]:
        if self.encoder:
            evidence = evidence_for(self.model, self.encoder(core, *source).codes)
        else:
            evidence = Evidence.from_bytes(source[0].values)
        return [as_bytes(coarsen(evidence, self.level.factors, self.theta.theta0))], None

    def label_block(
        self, core: Box, parents: Patch, *source: Patch
    ) -> tuple[list[np.ndarray], Summary]:
        if self.encoder and self.finish:
            box = core.grown(halo(self.model, 0), self.level.shape)
            block = self.encoder(box, *source, core=core)
            evidence = evidence_for(self.model, block.codes)
            labels, counts = self._label(core, box, parents, evidence)
            outputs, classes = self.finish(core, block, evidence, labels)
            return outputs, Summary(counts, classes)
        box = source[0].box
        labels, counts = self._label(core, box, parents, Evidence.from_bytes(source[0].values))
        return [labels.labels[core.slices(box.start)]], Summary(counts, None)

    def _label(
        self, core: Box, box: Box, parents: Patch, evidence: Evidence
    ) -> tuple[Lattice, TransitionCounts]:
        origin, theta, weights = box.start, self.theta, transitions.stencils(self.level)
        coarse = Lattice.from_parents(
            parents.values[0], parents.origin, self.level.factors, origin, box.shape
        )
        fine = label(
            evidence,
            coarse,
            origin,
            stencils=weights,
            theta=(theta.theta1, theta.theta2),
            sweeps=self.model.sweeps,
        )
        if not self.counts_transitions:
            return fine, TransitionCounts()
        sites = sparse_sites(self.level.shape, transitions.SITES, core) - np.array(origin)[:, None]
        costs = evidence.at(np.ravel_multi_index(tuple(sites), evidence.shape))
        return fine, transitions.count_transitions(costs, sites, coarse, fine, weights, theta)


def _label_coarsest(core: Box, costs: Patch) -> tuple[list[np.ndarray], None]:
    best = costs.values.argmin(axis=0).astype(np.uint8) + 1
    return [best * (costs.values[0] != 0)], None


def smap_pass(
    runner: Runner, scan: Scan, model: Model, outputs: Sequence[Volume], theta_rounds: int = 1
) -> tuple[ClassStatistics, tuple[Theta, ...]]:
    """Fill the labels, and the probabilities if `outputs` has both.

    Each scale is labelled, and its theta updated, up to `theta_rounds` times (the report's I).
    With 0 it is labelled once, and its theta stays.
    Returns the class statistics and the updated theta of each scale.
    """
    levels, scratch = scan.image.level.pyramid(len(model.thetas)), runner.scratch
    scales = [
        Scale(level, model, theta) for level, theta in zip(levels, model.thetas, strict=False)
    ]
    finish = Finish.of(scan, model, len(outputs) > 1)
    scales[0] = replace(scales[0], encoder=scan.encoder(model.grey_scales), finish=finish)
    grids = [finest_grid(runner, scan, model, len(outputs) > 1)]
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
        for _ in range(max(theta_rounds, 1)):
            used = thetas[n]
            scale = replace(scales[n], theta=used, counts_transitions=theta_rounds > 0)
            function, writes = scale.label_block, list(map(Write, targets))
            summary = runner.map_blocks(f"Labelling level {n}", function, grids[n], reads, writes)
            thetas[n] = transitions.updated(used, summary.transitions, model.classes)
            if theta_change(used, thetas[n]) < THETA_TOLERANCE:
                break
        scratch.release(parents)
        parents = targets[0]
    return summary.classes, tuple(thetas)


def theta_change(before: Theta, after: Theta) -> float:
    return max(abs(before.theta1 - after.theta1), abs(before.theta2 - after.theta2))
