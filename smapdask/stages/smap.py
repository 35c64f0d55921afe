"""One pass of 3D SMAP over a volume: steps 2 to 4 of the report."""

import math
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from smapdask.geometry import Box, Level, shrunk
from smapdask.kernels.costs import Evidence
from smapdask.kernels.gaussians import Components, class_costs
from smapdask.kernels.jit import plain
from smapdask.kernels.labelling import label
from smapdask.kernels.lattice import Lattice
from smapdask.kernels.octree import coarsen
from smapdask.model import Model, Theta
from smapdask.runtime.blocks import Patch, Read, Write
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.stages import transitions
from smapdask.stages.scan import Scan, grey_codes
from smapdask.stages.sites import sparse_sites
from smapdask.stages.statistics import ClassStatistics, measure_classes
from smapdask.stages.transitions import TransitionCounts
from smapdask.volume import Volume

MOST_VOXELS_A_SITE = 512
FEWEST_COARSEST_SITES = 64
THETA_TOLERANCE = 0.05


def pyramid(finest: Level) -> list[Level]:
    """The levels 0..L for an image. There are always at least two."""
    levels, voxels_a_site = [finest, finest.coarser()], math.prod(finest.factors)
    while math.prod(levels[-1].coarser().shape) >= FEWEST_COARSEST_SITES:
        voxels_a_site *= math.prod(levels[-1].factors)
        if voxels_a_site > MOST_VOXELS_A_SITE:
            break
        levels.append(levels[-1].coarser())
    return levels


def halo(sweeps: int) -> int:
    """Each half-sweep uses up a voxel, and the counts for theta look one further."""
    return 2 * sweeps + 1


def parent_halo(sweeps: int) -> int:
    """The parents of the halo, and their neighbours."""
    return halo(sweeps) // 2 + 1


def finest_grid(runner: Runner, image: Volume, model: Model) -> Grid:
    cost_bytes = 2 * model.classes if image.channels > 1 else 0
    return runner.grid(image.shape, 2 * parent_halo(model.sweeps), image.voxel_bytes + cost_bytes)


@dataclass(frozen=True)
class Summary:
    transitions: TransitionCounts
    classes: ClassStatistics | None

    def __add__(self, other: "Summary") -> "Summary":
        classes = self.classes and other.classes and self.classes + other.classes
        return Summary(self.transitions + other.transitions, classes)


@dataclass(frozen=True)
class Scale:
    """The block functions of level n. Level 0 reads the image, and the others stored costs."""

    n: int
    level: Level
    model: Model
    theta: Theta

    def coarsen_block(self, core: Box, *source: Patch) -> tuple[list[np.ndarray], None]:
        evidence, _ = self._evidence(*source)
        return [coarsen(evidence, self.level.factors, self.theta.theta0)], None

    def label_block(
        self, core: Box, parents: Patch, *source: Patch
    ) -> tuple[list[np.ndarray], Summary]:
        (evidence, codes), origin = self._evidence(*source), source[0].origin
        coarse = Lattice.from_parents(
            parents.values[0], parents.origin, self.level.factors, origin, evidence.shape
        )
        weights, theta = transitions.stencils(self.level), self.theta
        fine = label(
            evidence,
            coarse,
            origin,
            stencils=weights,
            theta=(theta.theta1, theta.theta2),
            sweeps=self.model.sweeps,
        )
        sites = sparse_sites(self.level.shape, transitions.SITES, core) - np.array(origin)[:, None]
        costs = evidence.at(np.ravel_multi_index(tuple(sites), evidence.shape))
        counts = transitions.count_transitions(costs, sites, coarse, fine, weights, theta)
        classes = None
        if codes is not None:
            classes = measure_classes(
                codes, fine, origin, core, self.level.shape, self.model.classes,
                self.model.grey_scales,
            )  # fmt: skip
        return [fine.labels[core.slices(origin)]], Summary(counts, classes)

    def _evidence(self, *source: Patch) -> tuple[Evidence, np.ndarray | None]:
        if self.n:
            return Evidence.from_field(plain(source[0].values)), None
        scales = self.model.grey_scales
        codes = grey_codes(scales, *source)
        return Evidence.from_codes(codes, scales[0].levels, partial(voxel_costs, self.model)), codes


def voxel_costs(model: Model, codes: np.ndarray) -> np.ndarray:
    """l(0) of equation 17, as costs (classes, n), for grey codes (channels, n)."""
    parts = zip(*map(astuple, model.mixtures), strict=True)
    components = Components.of(*map(np.concatenate, parts))
    first_component = np.cumsum([0, *(len(mixture.weights) for mixture in model.mixtures)])
    decoding = np.array([(scale.low - scale.step, scale.step) for scale in model.grey_scales])
    return class_costs(codes, decoding, first_component, *components)


def _label_coarsest(core: Box, costs: Patch) -> tuple[list[np.ndarray], None]:
    best = costs.values.argmin(axis=0).astype(np.uint8) + 1
    return [best * (costs.values[0] != 0)], None


def smap_pass(
    runner: Runner,
    scan: Scan,
    levels: list[Level],
    model: Model,
    labels: Volume,
    theta_rounds: int = 1,
) -> tuple[ClassStatistics, tuple[Theta, ...]]:
    """Fill `labels`, and return the class statistics and the updated theta of each scale.

    Each scale is labelled, and its theta updated, up to `theta_rounds` times (the report's I).
    """
    scales = [Scale(n, levels[n], model, theta) for n, theta in enumerate(model.thetas)]
    grids = [finest_grid(runner, scan.image, model)]
    grids += [
        runner.grid(level.shape, grids[0].thinnest, 2 * model.classes) for level in levels[1:]
    ]
    scratch, sources = runner.scratch, [scan]

    for scale, grid, parent in zip(scales, grids, levels[1:], strict=False):
        factors = scale.level.factors
        costs = scratch.create(parent.shape, model.classes, np.int16, shrunk(grid.block, factors))
        reads, writes = sources[-1].reads(), [Write(costs, factors)]
        runner.map_blocks(f"Building level {scale.n + 1}", scale.coarsen_block, grid, reads, writes)
        sources.append(Scan(costs))

    parents = scratch.create(levels[-1].shape, 1, np.uint8, grids[-1].block)
    reads, writes = sources[-1].reads(), [Write(parents)]
    runner.map_blocks(f"Labelling level {len(scales)}", _label_coarsest, grids[-1], reads, writes)

    thetas = list(model.thetas)
    for scale in reversed(scales):
        n, level = scale.n, scale.level
        scratch.release(sources.pop().image)
        target = scratch.create(level.shape, 1, np.uint8, grids[n].block) if n else labels
        reads = [Read(parents, parent_halo(model.sweeps), level.factors)]
        reads += sources[-1].reads(halo(model.sweeps))
        for _ in range(theta_rounds):
            used = thetas[n]
            function = replace(scale, theta=used).label_block
            summary = runner.map_blocks(
                f"Labelling level {n}", function, grids[n], reads, [Write(target)]
            )
            thetas[n] = transitions.updated(used, summary.transitions, model.classes)
            if theta_change(used, thetas[n]) < THETA_TOLERANCE:
                break
        scratch.release(parents)
        parents = target
    return summary.classes, tuple(thetas)


def theta_change(before: Theta, after: Theta) -> float:
    return max(abs(before.theta1 - after.theta1), abs(before.theta2 - after.theta2))
