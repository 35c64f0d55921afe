"""A drilled or turned core has a true cylinder for its outline, whatever its pores."""

import math

import numpy as np
import scipy

from smapdask.scanner.envelope import Envelope, depths
from smapdask.scanner.holder import filled_planes
from smapdask.scanner.survey import Survey

SKIN = 2  # cells; hollows are told apart below it, where the roughness of the mantle ends
MOST_AROUND = 0.6  # of the way round: a hollow that goes further is a neck or a groove
ALONG = 0.9  # of the length: one that stays in place so far is a flat or a keyway


def core_depths(found: Envelope, mantle: np.ndarray, seen: Survey) -> np.ndarray:
    """As `envelope.depths`, for a body whose side is where the `mantle`'s depths are 0."""
    cell = seen.cells.strides[2]
    reach = max(found.pore_radius / 2, 1.5 * cell)
    (planes,) = filled_planes(found.body, mantle > 0).nonzero()
    spare = math.ceil(reach / seen.cells.strides[0])
    first, stop = planes[0], planes[-1] + 1
    middle = slice(first + spare * (first > 0), max(stop - spare * (stop < len(mantle)), 0))
    body = found.body.copy()
    if body[middle].size:
        body[middle] |= _open_pores(
            body[middle], mantle[middle] / cell, (first > 0, stop < len(body))
        )
    below = depths(found._replace(body=body), seen)
    dents = (mantle - below)[middle]
    below[middle] += dents * np.clip(2 - np.abs(dents) / reach, 0, 1)
    return below


def _open_pores(body: np.ndarray, mantle: np.ndarray, free_ends: tuple[bool, bool]) -> np.ndarray:
    """Hollows in the mantle, however large, unless they are part of the core's shape."""
    hollow = ~body & (mantle > SKIN)
    labels, count = scipy.ndimage.label(hollow)
    mouths = (mantle > SKIN) & (mantle <= SKIN + 1)
    widths = np.array(
        [np.bincount(z[at], minlength=count + 1) for z, at in zip(labels, mouths, strict=True)]
    )
    is_pore = widths.any(axis=0) & (widths <= MOST_AROUND * mouths.sum(axis=(1, 2))[:, None]).all(0)
    in_place = labels[hollow & (hollow.mean(axis=0) >= ALONG)]
    is_pore &= 2 * np.bincount(in_place, minlength=count + 1) < np.bincount(labels.ravel())
    for end, is_free in zip((0, -1), free_ends, strict=True):
        is_pore[labels[end] * is_free] = False  # the air beyond a rough or slanted end; and label 0
    return (mantle > 0) & scipy.ndimage.maximum_filter(is_pore[labels], 2 * SKIN + 3)
