"""Whether a body is one specimen in its surroundings, rather than a feature of a material."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from smapdask.scanner.envelope import NEIGHBOURS, Envelope
from smapdask.scanner.matter import SMOOTHINGS, Matter
from smapdask.scanner.survey import Survey, finest, smoothed

LEAST_DEPTH = 5.0  # voxels: in a thinner body, all is rim
LEAST_BULK = 0.08  # depth over length; below it are fibres, cracks and vessels
LEAST_FILL = 0.1  # the share of a specimen that is solid
LEAST_CORE = 0.3  # the same in its core, over that at its surface
FEATURE_SPREADS = 6.0  # of the noise, which reaches so far in no survey
FEWEST_FEATURES = 3
LEAST_ROOM = 30.0  # the surroundings' section in squared pore radii: about ten large pores
MOST_CUT, MOST_CUT_IF_ROUND = 0.3, 0.7  # the share of the scan's rim that a specimen may cover
MOST_STRAY = 0.05  # the share of all matter that may lie elsewhere: dust, or a pin
MOST_HOLES = 2e-3  # the share of the surroundings that may be darker than they are
LEAST_STEP = 2.5  # how much steeper the grey is at an outline than under it
LEAST_STRIKING = 0.05  # of the field: a smaller body without pores is likelier a particle
LEAST_IF_DARK = 0.25  # the share of the field that a dark specimen must fill


@dataclass(frozen=True)
class Candidate:
    """A body that may be the specimen, and the `depths` of cells below its outline."""

    seen: Survey
    matter: Matter
    envelope: Envelope
    depths: np.ndarray
    is_round: bool

    @property
    def is_a_body(self) -> bool:
        """Whether it is thick, and ends in a step, with more room around it than a pore has."""
        stands_free = self._is_thick and not self._is_a_layer and self._has_room
        return stands_free and not self._is_a_loose_shell and self._ends_in_a_step

    @cached_property
    def has_features(self) -> bool:
        """Whether pores or other phases show inside it, apart from slow changes of grey."""
        inner, matter = self.depths > 2 * self._cell + 2 * self.blur + 1, self.matter
        if self.envelope.pore_radius or matter.kind == "quieter":
            return True
        detail = matter.contrast - smoothed(matter.contrast, inner, self.seen.steps, 4.0)
        is_feature = inner & (np.abs(detail) > max(FEATURE_SPREADS * matter.noise, 0.4))
        return scipy.ndimage.label(is_feature, NEIGHBOURS)[1] >= FEWEST_FEATURES

    @property
    def doubt(self) -> str | None:
        """Why such a body may still not be the specimen."""
        matter, far = self.matter, self.matter.field.cells & (self.depths < -3 * self._cell)
        if matter.sizable[far].sum() > MOST_STRAY * matter.solid.sum():
            return "there is more than one"
        holes = matter.contrast[far] < -max(FEATURE_SPREADS * matter.noise, 0.25)
        if holes.sum() > MOST_HOLES * holes.size:
            return "what lies around it is not empty"
        return None if matter.is_clear else "its outline is lost in the noise"

    @property
    def is_striking(self) -> bool:
        """Whether it looks enough like a specimen for a doubt to be worth a warning."""
        (body, pore_radius), matter = self.envelope, self.matter
        is_large = body[matter.field.cells].mean() > LEAST_STRIKING
        # Only noise goes on yielding to more smoothing.
        is_seen = matter.is_clear or matter.smoothing == SMOOTHINGS[-1]
        return bool(self._is_bulky and is_seen and (is_large or pore_radius))

    @property
    def _is_bulky(self) -> bool:
        length = ((np.ptp(self.matter.extent, axis=1) + 1) * self.seen.cells.strides).max()
        return bool(self.depths.max() > LEAST_BULK * length)

    @property
    def _cell(self) -> int:
        return max(self.seen.cells.strides)

    @property
    def _is_thick(self) -> bool:
        body, pore_radius = self.envelope
        fill = self.matter.solid[body].mean()
        is_porous_solid = pore_radius > 0 and fill > 0.5
        if self.matter.kind == "darker":  # as a pore is, or a cluster of them
            return is_porous_solid and body[self.matter.field.cells].mean() > LEAST_IF_DARK
        is_solid = self.depths.max() > LEAST_DEPTH and fill > LEAST_FILL
        return bool(is_solid and (is_porous_solid or self._is_bulky))

    @property
    def _is_a_loose_shell(self) -> bool:
        """Like the nuclei of an embryo: no closed skin, and no even material within."""
        solid, deepest = self.matter.solid, self.depths.max()
        skin = solid[np.abs(self.depths / self._cell - 2) < 1].mean()
        return bool(skin < 0.75 and solid[self.depths > deepest / 2].mean() < LEAST_CORE * skin)

    @property
    def _is_a_layer(self) -> bool:
        """A core runs through the scan along one axis, and a layer along two."""
        body = self.envelope.body
        ends = (min(body.take(end, axis).sum() for end in (0, -1)) for axis in range(3))
        return sum(end * n > 0.75 * body.sum() for end, n in zip(ends, body.shape, strict=True)) > 1

    @property
    def _has_room(self) -> bool:
        """Seen along some axis, the scan's rim is mostly free, and by a wide enough space."""
        (body, pore_radius), field, steps = self.envelope, self.matter.field.cells, self.seen.steps
        pore = max(pore_radius, finest(steps, body.shape))
        for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
            beside = field & (along := body.any(axis=others, keepdims=True))
            square = np.where(np.arange(3) == axis, 1, 3)
            rim = beside & ~scipy.ndimage.minimum_filter(field, square, mode="constant")
            room = (beside & ~body).sum() / along.sum() * steps[list(others)].prod() / pore**2
            # A piece of a coarse material covers as much of the rim as of the rest.
            most = min(MOST_CUT, body[beside].mean() / 2)
            most = MOST_CUT_IF_ROUND if self.is_round and axis == 0 else most
            # And with nothing inside it, a body that the scan cuts at all is as likely a grain.
            if room > LEAST_ROOM and body[rim].mean() <= most * self.has_features:
                return True
        return False

    @property
    def _ends_in_a_step(self) -> bool:
        """Vignetting is bright in the middle too, but it goes on rising."""
        width = max(2.0 * self._cell, 0.08 * float(self.depths.max()))
        shells = np.floor(self.depths / width)
        contrast, field = self.matter.contrast, self.matter.field.cells
        chosen = [field & (shells == -2), *(self.matter.solid & (shells == n) for n in (1, 4, 7))]
        if not chosen[0].any():
            chosen[0] = self.matter.field.outskirts
        greys = [np.median(contrast[cells]) for cells in chosen if cells.any()]
        return len(greys) < 3 or bool(greys[1] - greys[0] > LEAST_STEP * np.diff(greys[1:]).min())

    @cached_property
    def blur(self) -> float:
        """The Gaussian's sigma in voxels, from the slope of the grey across the outline."""
        matter, cells = self.matter, self.seen.cells
        edge = matter.solid & (np.abs(self.depths) < self._cell)
        if matter.kind == "quieter" or not edge.any():
            return 0.0
        axes = [axis for axis, size in enumerate(cells.shape) if size > 1]
        slopes = [np.gradient(matter.contrast, cells.strides[a], axis=a)[edge] for a in axes]
        slope = np.quantile(np.linalg.norm(slopes, axis=0), 0.75)
        seen = np.median(matter.contrast[matter.crests]) / (np.sqrt(2 * np.pi) * slope)
        # The survey adds its smoothing, its windows, and the two cells that a slope is taken over.
        added = (matter.smoothing**2 + 0.5) * cells.strides[2] ** 2 + cells.window[2] ** 2 / 12
        return float(np.sqrt(max(seen**2 - added, 0)))
