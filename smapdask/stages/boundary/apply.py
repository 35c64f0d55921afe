"""Runs the boundary stage on a block."""

from collections.abc import Sequence

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.kernels import boundary as kernels
from smapdask.kernels.boundary import CERTAIN, GAP, GREY
from smapdask.kernels.costs import NAT, Evidence
from smapdask.kernels.jit import plain
from smapdask.kernels.stencil import LARGEST_FIELD, REACH, quantised
from smapdask.model import Boundary, GreyScale, Step, decoding

WINDOW = 2 * REACH + 1


def halo(boundary: Boundary | None) -> int:
    return REACH * len(boundary.steps) if boundary else 0


class Planes:
    """A block's planes in the kernels' layout and fixed point."""

    def __init__(
        self, boundary: Boundary, scales: Sequence[GreyScale], evidence: Evidence, codes: np.ndarray
    ) -> None:
        self.evidence, self.codes, self.shape = evidence, codes, evidence.shape
        self.classes, self.channels = boundary.centres.shape
        self.pitch = self.shape[2] + REACH
        self.centres = (GREY * boundary.centres).astype(np.float32)
        self.loadings = boundary.loadings.astype(np.float32)
        zeros, step = decoding(scales).T
        limits = np.clip(GREY * boundary.limits, -LARGEST_FIELD, LARGEST_FIELD)
        offsets, slopes = (zeros - boundary.origin) / boundary.unit, step / boundary.unit
        self.normalising = plain(
            np.column_stack([GREY * offsets, GREY * slopes, *limits]), np.float32
        )

    def new_data(self, planes: int) -> np.ndarray:
        return self._ring(planes, self.classes + self.channels)

    def new_states(self, planes: int) -> np.ndarray:
        return self._ring(planes, 2 * (self.classes + self.channels) - 1)

    def begin(self, z: int, labels: np.ndarray, data: np.ndarray, state: np.ndarray) -> None:
        table, columns = self.evidence.table, self.evidence.codes
        kernels.load_data(table, columns, self.codes, z, self.normalising, data)
        kernels.begin(plain(labels[z]), data, self.centres, state)

    def step(
        self,
        weights: tuple[np.ndarray, ...],
        ring: np.ndarray,
        z: int,
        data: np.ndarray,
        state: np.ndarray,
    ) -> None:
        class_stencil, grey_stencils, terms = weights
        kernels.step(
            ring, z, self.shape, data, self.centres, self.loadings,
            class_stencil, grey_stencils, terms, state,
        )  # fmt: skip

    def gaps(self, state: np.ndarray) -> np.ndarray:
        return state[..., -self.classes :, :]

    def as_image(self, planes: np.ndarray) -> np.ndarray:
        """(..., sites) as (..., y, x)."""
        first, (_, height, width) = kernels.first_site(self.pitch), self.shape
        rows = planes[..., first : first + height * self.pitch]
        return rows.reshape(*planes.shape[:-1], height, self.pitch)[..., :width]

    def _ring(self, planes: int, fields: int) -> np.ndarray:
        sites = (self.shape[1] + 2 * REACH) * self.pitch + 2 * REACH
        return np.zeros((planes, fields, sites), np.int16)


def fixed_point(step: Step) -> tuple[np.ndarray, ...]:
    """A step's weights for the kernels' integer fields."""
    class_stencil, class_unit = quantised(step.class_stencil / CERTAIN, CERTAIN + 1)
    grey_stencils, grey_unit = quantised(step.grey_stencils / GREY, LARGEST_FIELD)
    terms = [class_unit, grey_unit, step.carry / GAP, step.trust / NAT, *step.biases]
    return class_stencil, grey_stencils, np.array(terms, np.float32)


def refine_block(
    boundary: Boundary,
    planes: Planes,
    labels: np.ndarray,
    origin: Triple,
    core: Box,
    with_probabilities: bool,
) -> np.ndarray | None:
    """Replace the `core` of a block's `labels`, and return its probabilities if wanted.

    Each step trails the one before by REACH planes, so only a few planes are live at once.
    """
    depth, steps = planes.shape[0], [fixed_point(step) for step in boundary.steps]
    (top, bottom), (rows, columns) = core.bounds(origin)[0], core.slices(origin)[1:]
    live = min(WINDOW, depth + REACH)
    data = planes.new_data(min(halo(boundary) + 1, depth))
    rings = [*(planes.new_states(live) for _ in steps), planes.new_states(1)]
    chances = np.empty((planes.classes, *core.shape), np.float32) if with_probabilities else None
    refined = np.empty(planes.shape[1:], np.uint8)
    for front in range(max(top - halo(boundary), 0), bottom + halo(boundary)):
        for done, ring in enumerate(rings):
            z, margin = front - REACH * done, halo(boundary) - REACH * done
            if z < max(top - margin, 0):
                break
            state, own = ring[z % len(ring)], data[z % len(data)]
            if z >= depth:
                if live == WINDOW:
                    state[:] = 0
            elif done:
                planes.step(steps[done - 1], rings[done - 1], z, own, state)
            else:
                planes.begin(z, labels, own, state)
        else:
            kernels.best_labels(planes.gaps(state), own[0], refined)
            labels[z] = refined
            if chances is not None:
                odds = ODDS_OF_GAP.take(-planes.as_image(planes.gaps(state))[:, rows, columns])
                chances[:, z - top] = odds * ((refined[rows, columns] != 0) / sum(odds))
    return chances


ODDS_OF_GAP = np.exp(-np.arange(kernels.WIDEST_GAP * GAP + 1) / GAP).astype(np.float32)
