"""The body that matter makes up with its pores: all that a ball rolled over it cannot reach."""

from typing import NamedTuple

import numpy as np
import scipy

from smapdask.kernels.distances import FAR, spread_squares
from smapdask.scanner.survey import Survey, finest

FEWEST_PORES = 6  # fewer hollows of a size are the specimen's shape, not its porosity
PORE_WIDTHS = 3.0  # the ball's radius over a pore's; it sinks a sixth of that into the pore's mouth
LEAST_BALL, MOST_BALL = 0.04, 0.3  # of the specimen's length
LADDER = 1.25  # between the pore sizes that are tried
DENT_WIDTHS = 1.5  # pore radii
NEIGHBOURS = np.ones((3, 3, 3), bool)


class Envelope(NamedTuple):
    """A `body` on a lattice, and the radius of its larger pores: 0 if it has next to none."""

    body: np.ndarray
    pore_radius: float


def envelope(matter: np.ndarray, steps: np.ndarray) -> Envelope:
    around = bounds(matter, 1)
    length = float((np.array(matter[around].shape) * steps).max())
    pore = _pore_radius(matter[around], steps)
    radius = np.clip(PORE_WIDTHS * pore, LEAST_BALL * length, MOST_BALL * length)
    body = np.zeros_like(matter)
    body[around] = _closed(matter[around], steps, max(radius, 2 * finest(steps, matter.shape)))
    # Air reaches at least two faces of the scan. A hollow that one face cuts is a pore.
    hollows, count = scipy.ndimage.label(~body)
    is_air = _faces_reached(hollows, count) >= 2
    is_air[0] = False
    return Envelope(~is_air[hollows], pore)


def bounds(region: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    (spans,) = scipy.ndimage.find_objects(region.view(np.uint8))
    return tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in spans)


def distances(region: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """From each cell to the nearest that is not in `region`. SciPy's is four times slower."""
    if region.all():
        return np.full(region.shape, np.dot(region.shape, steps), np.float32)
    squares = np.multiply(region, np.float32(2 * FAR), order="C")
    solid = squares.reshape((1,) * (3 - region.ndim) + region.shape)
    for axis, step in zip(range(-region.ndim, 0), steps, strict=True):
        spread_squares(np.moveaxis(solid, axis, -1), float(step))
    return np.sqrt(squares, out=squares)


def depths(found: Envelope, seen: Survey) -> np.ndarray:
    """Voxels below the body's surface, negative outside. The scan's faces are no surface."""
    body, strides = found.body, np.array(seen.cells.strides, float)
    half = np.float32(finest(strides, body.shape) / 2)
    signed = np.where(body, distances(body, strides) - half, half - distances(~body, strides))
    # The first takes out the lattice's steps. The second takes out the ball's dents in the mouths
    # of pores: a mask that followed them would leave out more pore than solid.
    widths = 1.0, DENT_WIDTHS * found.pore_radius / finest(seen.steps, body.shape)
    fine, broad = (_evened(signed, seen.steps, max(width, 1.0)) for width in widths)
    # That runs midway between dents and bumps, and the true surface is at the bumps.
    bumps = (fine - broad)[np.abs(fine) < 2 * half]
    lift = min(np.quantile(bumps, 0.75) if bumps.size else 0, found.pore_radius / 4)
    return np.maximum(fine, broad + np.float32(lift))


def _evened(values: np.ndarray, steps: np.ndarray, sigma: float) -> np.ndarray:
    """Smoothed, and the loss to a second smoothing added back, so that a curve does not shrink."""
    for axis in np.flatnonzero(np.array(values.shape) > 1):
        width = sigma * finest(steps, values.shape) / steps[axis]
        # Unless the body runs through both faces, a mirror would make a slot of the air at one.
        is_cut = all(
            (values.take(end, axis) > 0).mean() > (values > 0).mean() / 2 for end in (0, -1)
        )
        spare = int(3 * width) + 1
        pads = [(spare, spare) if each == axis else (0, 0) for each in range(3)]
        longer = np.pad(values, pads, "reflect", reflect_type="even" if is_cut else "odd")
        smooth = scipy.ndimage.gaussian_filter1d(longer, width, axis, truncate=3)
        evened = 2 * smooth - scipy.ndimage.gaussian_filter1d(smooth, width, axis, truncate=3)
        values = evened.take(range(spare, evened.shape[axis] - spare), axis)
    return values


def faces(array: np.ndarray) -> list[np.ndarray]:
    """Views of both ends of each axis that has two."""
    return [
        np.moveaxis(array, axis, 0)[end, ...]
        for axis, size in enumerate(array.shape)
        for end in (0, -1)
        if size > 1
    ]


def _faces_reached(labels: np.ndarray, count: int) -> np.ndarray:
    reached = np.zeros(count + 1, int)
    for face in faces(labels):
        reached[np.unique(face)] += 1
    return reached


def _pore_radius(matter: np.ndarray, steps: np.ndarray) -> float:
    """How far the matter must swell before it is left with only a few holes and tunnels."""
    room, least = distances(~matter, steps), finest(steps, matter.shape)
    radius, found, was_porous = least, 0.0, True
    while radius <= min(room.max(), 3 * max(found, 2 * least)):
        void = room >= radius
        is_porous = max(abs(_euler_number(~void)), _hollows(void)) >= FEWEST_PORES
        # Where the two sides of a slot meet there are many holes too, but at that one radius.
        found = radius if is_porous and was_porous else found
        radius, was_porous = max(radius * LADDER, radius + least / 2), is_porous
    return found


def _euler_number(region: np.ndarray) -> int:
    """Pieces, less tunnels, plus closed holes: corners, less edges, plus faces, less cubes."""
    terms = [(1, region)]
    for axis in range(3):
        pairs = ((sign, np.moveaxis(cells, axis, 0)) for sign, cells in terms)
        terms += [(-sign, np.moveaxis(c[1:] & c[:-1], 0, axis)) for sign, c in list(pairs)]
    return sum(sign * int(np.count_nonzero(cells)) for sign, cells in terms)


def _hollows(void: np.ndarray) -> int:
    """How many pieces it has, but for those along the edges of the box: they are surroundings."""
    labels, count = scipy.ndimage.label(void, NEIGHBOURS)
    is_hollow = np.arange(count + 1) > 0
    for face in faces(labels.squeeze()):
        for edge in faces(face) or [face]:
            is_hollow[edge] = False
    return int(is_hollow.sum())


def _closed(matter: np.ndarray, steps: np.ndarray, radius: float) -> np.ndarray:
    """Where a face of the scan cuts the matter, the cut is closed first, to keep the ball out."""
    if not matter.any() or matter.all():
        return matter
    long = np.array(matter.shape) > 1
    sealed, steps = matter.squeeze().copy(), steps[long]
    if sealed.ndim > 1:
        for index, face in enumerate(faces(sealed)):
            face[:] = _closed(face, np.delete(steps, index // 2), radius)
    room = np.ceil(radius / steps).astype(int) + 1
    padded = np.pad(sealed, room[:, None])
    closed = distances(distances(~padded, steps) <= radius, steps) > radius
    return closed[tuple(slice(n, -n) for n in room)].reshape(matter.shape)
