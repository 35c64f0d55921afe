"""Runs the boundary stage on a block."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from smapdask.geometry import Box, Triple, triple
from smapdask.kernels import boundary as rows
from smapdask.kernels import boundary_planes
from smapdask.kernels.activation import CENTRE, CERTAIN, GAP, GREY, WIDEST_GAP
from smapdask.kernels.boundary_planes import COST, HIGHEST_COST, NO_CHANCES
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.jit import plain
from smapdask.kernels.lanes import LANES, aligned_zeros, doubled
from smapdask.kernels.stencil import LARGEST_FIELD, REACH, STRIP, quantised
from smapdask.model import Boundary, GreyScale, Step, decoding

WINDOW = 2 * REACH + 2
LARGEST_SCORE = 16_000  # so that two of them differ within int16
LARGEST_FACTOR = 0.499  # of the upper half of a product
BAND_SITES = 70_000  # in a plane of all rivals, so that the planes of a stencil stay in the cache
FEWEST_BAND_ROWS = 72  # with fewer, their halos cost more than the cache saves


def halo(boundary: Boundary | None) -> int:
    return sum(step.reach for step in boundary.steps) if boundary else 0


class Planes:
    """A block's data in the kernels' fixed point."""

    def __init__(
        self, boundary: Boundary, scales: Sequence[GreyScale], evidence: Evidence, codes: np.ndarray
    ) -> None:
        self.classes, self.channels = boundary.centres.shape
        self.rivals, self.shape = self.classes - 1, evidence.shape
        self.greys = self.channels * (1 if self.classes == 2 else 2)
        self.loadings = boundary.loadings[1:] - boundary.loadings[0]
        self.centres = doubled(np.clip(CENTRE * boundary.centres.T, -32767, 32767))
        zeros, step = decoding(scales).T
        limits = np.clip(GREY * boundary.limits, -LARGEST_FIELD, LARGEST_FIELD)
        self.largest_grey = np.abs(limits).max()
        offsets, slopes = (zeros - boundary.origin) / boundary.unit, step / boundary.unit
        normalising = np.column_stack([GREY * offsets, GREY * slopes, *limits])
        table = np.minimum(evidence.table[1:], HIGHEST_COST)
        table -= np.minimum(evidence.table[0], HIGHEST_COST)
        table *= COST // NAT
        self.sources = table, evidence.codes, codes, plain(normalising, np.float32), self.centres

    def fixed_point(self, step: Step) -> np.ndarray:
        """A step's weights, for scores in the finest unit that cannot overflow."""
        weights = np.zeros((rows.LOADINGS + self.greys, (REACH + 1) ** 3))
        weights[rows.W], class_unit, bound = quantised(step.class_stencil / CERTAIN, CERTAIN)
        biases, terms = step.biases[1:] - step.biases[0], weights[rows.TERMS]
        terms[: rows.FLOOR] = class_unit, step.carry / GAP, step.trust / COST
        bound += abs(step.carry) * WIDEST_GAP / GAP + abs(step.trust) * HIGHEST_COST / NAT
        loadings = weights[rows.LOADINGS :, : self.rivals].reshape(-1, self.channels, self.rivals)
        for kind, stencil in enumerate(step.grey_stencils):
            weights[rows.V + kind], unit, reach = quantised(stencil / GREY, self.largest_grey)
            loadings[kind] = unit * self.loadings.T
            bound += reach * np.abs(self.loadings).sum(axis=1).max()
        finest = max(
            (bound + np.abs(biases).max()) / LARGEST_SCORE,
            max(np.abs(terms).max(), np.abs(loadings).max()) / LARGEST_FACTOR,
        )
        coarseness = min(2 ** max(np.ceil(np.log2(finest * GAP)), 0), GAP)
        terms *= 65536 * GAP / coarseness
        loadings *= 65536 * GAP / coarseness
        terms[rows.FLOOR : rows.STEP_REACH + 1] = -WIDEST_GAP / coarseness, coarseness, step.reach
        terms[rows.SETTLES] = step.settles
        # Each product rounds down, by half a unit on average. A tie goes to the lower class.
        weights[rows.BIASES, : self.rivals] = biases * GAP / coarseness + 1 + self.greys / 2
        return doubled(weights.clip(-32767, 32767))


class PlaneBuffers:
    """Room for the planes of a `box` of a block, whose `labels` have contiguous rows."""

    def __init__(self, planes: Planes, labels: np.ndarray, box: Box) -> None:
        self.planes, (self.depth, self.height, self.width) = planes, box.shape
        # Loads are quicker from whole vectors, which narrow rows cannot afford.
        grain = LANES if self.width > 4 * LANES else 1
        self.pitch = -(-(self.width + REACH) // grain) * grain
        self.first = REACH * self.pitch + LANES
        self.frame = np.array([box.shape, box.start, labels.strides])

    def flat(self, labels: np.ndarray) -> np.ndarray:
        span = int(np.dot(np.subtract(labels.shape, 1), labels.strides)) + 1
        return np.lib.stride_tricks.as_strided(labels, (span,), (1,))

    def new_data(self, live: int) -> tuple[np.ndarray, np.ndarray]:
        """With its doubts."""
        live, vectors = min(live, self.depth), -(-self.height * self.pitch // LANES)
        data = self._zeros(live + 1, 2 * self.planes.rivals + self.planes.channels)
        return data, np.zeros((live, vectors), np.uint32)

    def new_states(self, rings: int, live: int) -> np.ndarray:
        fields = self.planes.rivals + self.planes.greys - self.planes.channels
        return self._zeros(rings, min(live, self.depth) + 1, fields)

    def new_work(self) -> np.ndarray:
        stencils = self.planes.rivals + self.planes.greys
        return aligned_zeros((rows.FIRST_SUMS + 2 * stencils * STRIP,))

    def _zeros(self, *leading: Any) -> np.ndarray:
        sites = (self.height + 2 * REACH) * self.pitch + 4 * LANES
        return aligned_zeros((*leading, -(-sites // LANES) * LANES))


def refine_block(
    boundary: Boundary,
    planes: Planes,
    labels: np.ndarray,
    origin: Triple,
    core: Box,
    with_probabilities: bool,
) -> np.ndarray | None:
    """Replace the `core` of a block's `labels`, and return its probabilities if wanted."""
    chances = np.zeros((planes.classes, *core.shape), np.float32) if with_probabilities else None
    if not (filled := _filled(labels, Box(*map(triple, core.bounds(origin).T)))):
        return chances
    (front, top, left), (back, bottom, right) = filled
    most_rows = max(BAND_SITES // (planes.rivals * (right - left)), FEWEST_BAND_ROWS)
    cuts = np.linspace(top, bottom, -(-(bottom - top) // most_rows) + 1).astype(int).tolist()
    weights, seams = np.array([planes.fixed_point(step) for step in boundary.steps]), []
    for first, last in itertools.pairwise(cuts):
        # The next band starts from the engine's labels of these rows.
        seam = labels[:, max(last - halo(boundary), first) : last]
        unrefined, band = seam.copy(), Box((front, first, left), (back, last, right))
        found = _refine_band(boundary, weights, planes, labels, band, with_probabilities)
        if chances is not None:
            chances[:, *band.slices(triple(np.subtract(core.start, origin)))] = found
        seams.append((seam, seam.copy()))
        seam[:] = unrefined
    for seam, refined in seams:
        seam[:] = refined
    return chances


def _filled(labels: np.ndarray, box: Box) -> Box | None:
    """The least part of `box` that holds all its voxels with data."""
    own = labels[box.slices()]
    if own[:: max(len(own) - 1, 1), [0, -1]][..., [0, -1]].all():
        return box
    section = own.max(axis=0)
    planes = np.ones(len(own)) if own[0].any() and own[-1].any() else own.max(axis=(1, 2))
    found = [np.flatnonzero(each) for each in (planes, *map(section.max, (1, 0)))]
    if not found[0].size:
        return None
    first, last = np.transpose([each[[0, -1]] for each in found]) + box.start
    return Box(triple(first), triple(last + 1))


def _refine_band(
    boundary: Boundary,
    weights: np.ndarray,
    planes: Planes,
    labels: np.ndarray,
    band: Box,
    with_probabilities: bool,
) -> np.ndarray:
    box = band.grown(halo(boundary), planes.shape)
    buffers, shape = PlaneBuffers(planes, labels, box), (planes.classes, *band.shape)
    chances = np.empty(shape, np.float32) if with_probabilities else NO_CHANCES
    boundary_planes.refine(
        *planes.sources,
        buffers.flat(labels),
        buffers.frame,
        buffers.pitch,
        band.bounds(box.start),
        weights,
        *buffers.new_data(halo(boundary) + 4),
        buffers.new_states(len(weights) + 1, WINDOW),
        buffers.new_work(),
        chances,
    )
    return chances
