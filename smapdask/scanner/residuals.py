"""What the classes' greys leave unexplained of an image. Flaws are fitted to that, so that real
layers, windings and gradients of porosity are not taken for them.
"""

from typing import NamedTuple

import numpy as np

from smapdask.geometry import Box, Level
from smapdask.kernels.blur import blurred_means, gaussian_weights
from smapdask.kernels.jit import plain
from smapdask.kernels.plateaus import clipped_residuals, insides, nearest_centres
from smapdask.scanner.tables import Residuals

WILD = 3  # standard deviations; a larger residual is a wrong label rather than a flaw
LEAST_CLOSENESS = 0.3  # a farther neighbour says nothing of edges


class Plateaus(NamedTuple):
    """The greys of the classes, in codes.

    Attributes:
        centres: (class, channel).
        noises: (channel,), the spread of the voxels about them.
        spreads: And that of their local means.
        smoothing: In voxels; what it takes to tell the classes apart.
        is_firm: Whether they lie so far apart that labels do not just follow any correction.
    """

    centres: np.ndarray
    noises: np.ndarray
    spreads: np.ndarray
    smoothing: float
    is_firm: bool

    @property
    def halo(self) -> int:
        return len(gaussian_weights(self.smoothing)) // 2 + 1

    def local_means(self, codes: np.ndarray, level: Level) -> np.ndarray:
        """0 where there is no data."""
        weights = [gaussian_weights(self.smoothing * each) for each in level.closeness]
        return blurred_means(codes, weights)

    def interiors(self, means: np.ndarray, level: Level) -> np.ndarray:
        """The label of the nearest centre to each local mean; 0 on edges and without data."""
        centres = plain(self.centres, np.float32)
        nearest = nearest_centres(means.reshape(len(means), -1), centres, self.noises)
        return insides(
            nearest.reshape(means.shape[1:]), np.greater(level.closeness, LEAST_CLOSENESS)
        )

    def refitted(self, codes: np.ndarray, means: np.ndarray, labels: np.ndarray) -> Plateaus:
        """To the voxels with `labels`. A class without any keeps its centre."""
        sites = np.flatnonzero(labels != 0)
        sites = sites[:: len(sites) // 200_000 | 1]
        own = labels.take(sites) - 1
        values, local = (each.reshape(len(codes), -1).take(sites, 1) for each in (codes, means))
        sums = np.transpose([np.bincount(own, row, len(self.centres)) for row in values])
        sizes = np.bincount(own, minlength=len(self.centres))[:, None]
        centres = (sums + 1e-3 * self.centres) / (sizes + 1e-3)
        noises, spreads = (
            np.sqrt(((each - centres[own].T) ** 2).sum(axis=1) / max(len(own), 1) + 1)
            for each in (values, local)
        )
        return self._replace(centres=centres, noises=noises, spreads=spreads)

    def residuals(
        self, codes: np.ndarray, labels: np.ndarray, c: int, pivot: float, box: Box
    ) -> Residuals:
        """Of channel `c`."""
        centres, labels = np.append(pivot, self.centres[:, c]).astype(np.float32), plain(labels)
        reach = np.float32(WILD * self.noises[c])
        values = clipped_residuals(codes[c].ravel(), labels.ravel(), centres, reach)
        return Residuals(box, labels, centres - centres[0], values.reshape(labels.shape))
