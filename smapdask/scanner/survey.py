"""A coarse picture of a scan, read from small windows on a lattice."""

import itertools
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from smapdask.geometry import UNSCALED, Box, Level, Triple, shrunk, triple
from smapdask.runtime.blocks import Patch
from smapdask.runtime.runner import Runner
from smapdask.scanner.padding import Padding
from smapdask.scanner.scan import Scan
from smapdask.volume import Volume

WINDOW = 4  # voxels; longer strides are multiples of it, so that no window straddles two chunks
HUGE = 1e30  # no measurement is larger, and sums of it still fit 32 bits
TASK_BYTES = 16 << 20  # of input, unless one stored chunk is larger
TASK_WINDOW_VOXELS = 1 << 20


@dataclass(frozen=True)
class Cells:
    """A lattice over a `box` of a scan. Each cell is seen through a window at its first corner."""

    box: Box
    strides: Triple

    @classmethod
    def over(cls, box: Box, level: Level, most: int) -> Cells:
        """At `most` so many cells, as near to cubes as the voxels allow."""
        strides, edge = UNSCALED, 1
        while math.prod(shrunk(box.shape, strides)) > most:
            edge += 1
            wanted = (max(round(edge * closeness), 1) for closeness in level.closeness)
            strides = triple(
                min(n if n < 2 * WINDOW else n - n % WINDOW, size)
                for n, size in zip(wanted, box.shape, strict=True)
            )
        return cls(box, strides)

    @property
    def shape(self) -> Triple:
        return shrunk(self.box.shape, self.strides)

    @property
    def window(self) -> Triple:
        """In a large scan it is one slice thick, so that most slices need not be read."""
        z, y, x = self.strides
        return z if z <= WINDOW else 1, min(y, WINDOW), min(x, WINDOW)

    @property
    def first_centre(self) -> np.ndarray:
        return self.box.start + (np.array(self.window) - 1) / 2

    def voxels(self, axis: int, cells: range) -> np.ndarray:
        """(cell, voxel of its window) along one axis. The last window may repeat a voxel."""
        starts = self.box.start[axis] + np.array(cells) * self.strides[axis]
        return np.minimum(starts[:, None] + np.arange(self.window[axis]), self.box.stop[axis] - 1)

    def places(self, piece: Box) -> list[np.ndarray]:
        """The `voxels` of a box of cells, along each axis."""
        return [
            self.voxels(axis, range(*ends)) for axis, ends in enumerate(zip(*piece, strict=True))
        ]

    def around(self, piece: Box) -> Box:
        places = self.places(piece)
        return Box(triple(at.min() for at in places), triple(at.max() + 1 for at in places))


@dataclass(frozen=True)
class Survey:
    """What the windows of a lattice show.

    Attributes:
        whole: The scan's shape.
        greys: (c, z, y, x) means.
        roughness: The mean difference between neighbouring voxels, in the first channel.
        valid: Where most of the window has data. Elsewhere the others are 0.
        steps: The size of a cell along each axis, in the shortest edge of a voxel.
    """

    whole: Triple
    cells: Cells
    greys: np.ndarray
    roughness: np.ndarray
    valid: np.ndarray
    steps: np.ndarray


def survey(runner: Runner, scan: Scan, cells: Cells, zero: np.ndarray) -> Survey:
    """Greys count from `zero`, one for each channel, which keeps them exact in 32 bits."""
    image = scan.image
    pieces = _pieces(cells, image)
    seen = np.empty((image.channels + 2, *cells.shape), np.float32)
    look = partial(_look, scan.corrections.padding, zero, cells)
    found = runner.look(look, [image], [(cells.around(piece), piece) for piece in pieces])
    for piece, values in zip(pieces, found, strict=True):
        seen[:, *piece.slices()] = values
    is_blank = np.isin(cells.voxels(0, range(cells.shape[0])), scan.corrections.blanks.slices).any(
        1
    )
    if is_blank.any() and not is_blank.all():  # the specimen goes on through blank slices
        seen = seen[:, scipy.ndimage.distance_transform_edt(is_blank, None, False, True)[0]]
    steps = np.divide(cells.strides, [each or 1 for each in image.level.closeness])
    valid = seen[-1] > 0.5
    if not valid.all():
        # Specks without data, such as voxels that have the padding's value by chance, are no edge.
        gaps = scipy.ndimage.minimum_filter(~valid, (1, 3, 3))
        specks = ~valid & ~scipy.ndimage.maximum_filter(gaps, (1, 3, 3))
        for values in seen[:-1] if specks.any() else ():
            values[specks] = smoothed(values, valid, steps, 1.0)[specks]
        valid |= specks
    return Survey(image.shape, cells, seen[:-2], seen[-2], valid, steps)


def smoothed(values: np.ndarray, valid: np.ndarray, steps: np.ndarray, sigma: float) -> np.ndarray:
    """By a Gaussian of `sigma` of the shortest `steps`, over the `valid` cells alone."""
    if not sigma:
        return values
    sigmas = sigma * finest(steps, valid.shape) / steps * (np.array(valid.shape) > 1)
    blur = partial(scipy.ndimage.gaussian_filter, sigma=sigmas, output=np.float32, truncate=3)
    return blur(values) if valid.all() else blur(values * valid) / np.maximum(blur(valid), 1e-6)


def finest(steps: np.ndarray, shape: tuple[int, ...]) -> float:
    """The shortest step to a neighbour."""
    return float(min(steps[np.array(shape) > 1], default=1))


def _pieces(cells: Cells, image: Volume) -> list[Box]:
    """Boxes of cells that follow the stored chunks, so that each is decoded about once."""
    edges = list(map(min, image.read_unit, image.shape))
    seen_share = math.prod(cells.window[1:]) / math.prod(cells.strides[1:])
    most = min(TASK_BYTES / image.voxel_bytes, TASK_WINDOW_VOXELS / seen_share)
    edges[0] = max(edges[0], cells.window[0])
    skips_slices = edges[0] < cells.strides[0]
    for axis in (2, 1) if skips_slices else (2, 1, 0):
        while edges[axis] < cells.box.stop[axis] and (
            2 * math.prod(map(min, edges, cells.box.shape)) <= most
        ):
            edges[axis] *= 2
    spans = []
    for axis, count in enumerate(cells.shape):
        chunks = cells.voxels(axis, range(count))[:, 0] // edges[axis]
        spans.append(list(itertools.pairwise([*np.unique(chunks, return_index=True)[1], count])))
    return [Box(*map(triple, zip(*each, strict=True))) for each in itertools.product(*spans)]


def _look(
    padding: Padding | None, zero: np.ndarray, cells: Cells, piece: Box, patch: Patch
) -> np.ndarray:
    """For each cell of the `piece`: its greys, its roughness, and the share of it that has data."""
    z, y, x = (at - start for at, start in zip(cells.places(piece), patch.origin, strict=True))
    read = patch.values
    seen = np.zeros((len(read) + 2, *piece.shape), np.float32)
    sums, differences, counts, pairs = seen[:-2], seen[-2], seen[-1], np.zeros(piece.shape, "f")
    # One voxel of every window at a time, so that the sums do not depend on the piece.
    for planes, rows in itertools.product(z.T, y.T):
        lines, before = read[:, planes[:, None], rows], None
        for columns in x.T:
            voxels = lines.take(columns, axis=-1)
            valid = np.isfinite(voxels).all(axis=0)
            if padding:
                valid &= (voxels != np.reshape(padding.values, (-1, 1, 1, 1))).any(axis=0)
            offsets = (voxels - zero[:, None, None, None]).clip(-HUGE, HUGE)
            values = np.where(valid, offsets, 0).astype(np.float32)
            sums += values
            counts += valid
            if before:
                both = valid & before[1]
                differences += np.abs(values[0] - before[0]) * both
                pairs += both
            before = values[0], valid
    sums /= np.maximum(counts, 1)
    differences /= np.maximum(pairs, 1)
    counts /= math.prod(cells.window)
    if x.shape[1] == 1:
        differences[:] = np.abs(np.diff(sums[0], axis=-1, append=sums[0][..., -2:][..., :1]))
    seen[:-1] *= counts > 0.5
    return seen
