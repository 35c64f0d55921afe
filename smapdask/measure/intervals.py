"""An interval for each phase fraction.

Sampling error vanishes in a large scan. What stays is that each interface may lie a little to one
side, everywhere at once, so a fraction is uncertain by its interfaces' area times that distance.
"""

from typing import Any

import numpy as np

from smapdask.geometry import UNSCALED, Level
from smapdask.measure.interfaces import interface_areas, spanned_axes
from smapdask.model import Model

# These five were chosen on 150 random simulated scans; docs/accuracy.md has the coverage on others.
ONE_SIDED = 0.35  # of the wrong voxels, the share that may fail to cancel
EDGE_SHIFT = 0.06  # blurs; as if the grey of an edge were off by 2.5% of the contrast
RARE_SHIFT, RARE_SHARE = 0.5, 0.03  # blurs; a rare class's own grey is hardly seen
FINEST = 0.7  # voxels; a feature of about this radius is as likely lost as kept
FALSE_SHELL = 0.6  # blurs; of a middle grey, where a darker and a brighter class meet
MARGIN = 2  # for the terms that estimate an error rather than bound it


def fraction_intervals(
    model: Model,
    level: Level,
    counts: np.ndarray,
    crossings: np.ndarray,
    moments: tuple[np.ndarray, np.ndarray],
    unfit: float,
    leeway: Any = 0,
) -> np.ndarray:
    """(class, low or high), from the voxels of each class and their means and spreads.

    `leeway` is how far each fraction moves among the close candidates and the rounds of the fit.
    """
    fractions, (means, spreads) = counts / counts.sum(), map(np.nan_to_num, moments)
    # In voxels, whatever their shape, as the blur and the noise are.
    densities = interface_areas(crossings, Level(level.shape, UNSCALED)) / counts.sum()
    floors = np.array([scale.least_spread for scale in model.grey_scales])
    # Noise over contrast, in voxels: how far the noise moves one place on an edge.
    jitter = 1 / np.maximum(_separations(means, np.maximum(spreads, 1e-12 * floors)), 1)
    if (boundary := model.boundary) and densities.any():
        blur = np.sqrt(np.mean(boundary.blur[spanned_axes(level)] ** 2))
        # Blur keeps the mean grey. One that the model does not expect, as from a saved model on
        # a brighter scan, slides every edge along its slope.
        excess = fractions @ (means - boundary.origin - boundary.unit * boundary.centres)
        sliding = np.linalg.norm(excess / np.maximum(fractions @ spreads, floors)) * jitter
        smaller = np.minimum.outer(fractions, fractions)
        shifts = np.sqrt(
            (ONE_SIDED * boundary.simulated_error / (densities.sum() / 2)) ** 2
            + (EDGE_SHIFT * blur * (1 + boundary.fringe)) ** 2
            + (RARE_SHIFT * blur / (1 + (smaller / RARE_SHARE) ** 2)) ** 2
            + (FINEST * _curvatures(densities, fractions)) ** 2
            + (MARGIN * sliding) ** 2 * (1 + 2 * np.pi * blur**2)
        )
        own = FALSE_SHELL * blur * _skipping(densities, means)
    else:
        # Nothing has measured or undone the prior's pull, so all of the jitter may be one-sided.
        shifts, own = jitter, 0
    # In a small image the jitter has not averaged out.
    chance = MARGIN * np.sqrt((densities * jitter**2).sum(axis=1) / counts.sum())
    # What fits no class could belong to any.
    reach = np.hypot((densities * shifts).sum(axis=1), chance) + unfit * (model.classes > 1)
    reach = np.sqrt(reach**2 + own**2 + leeway**2)
    return np.column_stack([fractions - reach, fractions + reach]).clip(0, 1)


def _curvatures(densities: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """For each pair, one over the radius of spheres like its finer phase, A / 3V.

    Blur and noise move an edge inwards in proportion to this.
    """
    own = densities.sum(axis=1) / np.maximum(3 * fractions, 1e-300)
    return np.maximum.outer(own, own)


def _skipping(densities: np.ndarray, means: np.ndarray) -> np.ndarray:
    """For each class, the area of edges that pass through its grey, or from it through another."""
    lies_between = ((means[:, None, None] - means[:, None]) * (means[:, None, None] - means)).sum(
        3
    ) < 0
    through = (lies_between * densities).sum(axis=(1, 2)) / 2
    return through + (lies_between.any(axis=0) * densities).sum(axis=1)


def _separations(means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Contrast over noise for each pair. As Bhattacharyya's distance, it sees spreads too."""
    pooled = (spreads[:, None] ** 2 + spreads**2) / 2
    by_mean = (means[:, None] - means) ** 2 / pooled
    by_spread = 4 * np.log(pooled / (spreads[:, None] * spreads))
    return np.sqrt(np.maximum(by_mean + by_spread, 0).sum(axis=2))
