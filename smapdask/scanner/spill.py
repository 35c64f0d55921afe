"""Undoes the blur of the surroundings into a mask that is drawn right on the specimen's outline.

A voxel there shows `(1 - u) * own + u * outside`, where `u` is the blurred outside of the mask.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy

from smapdask.geometry import Level

WORDING = {
    "spill": (
        "Blur of the surroundings into the mask, undone: {:.1f} voxels wide",
        "the blur of the surroundings into the mask",
    )
}
SIGMAS = np.arange(0.0, 1.65, 0.15)  # voxels; a wider blur leaves too little of a voxel to restore
REACH = 3  # voxels
FEWEST_VOXELS = 200  # in each layer beside the edge of the mask
LEAST_CONTRAST = 1.0  # between the two sides, in the spread of the greys outside
MOST_MISFIT = 0.1  # of that contrast: more, and the outline is not where the mask ends
LEAST_OWN = 0.4  # the share of a voxel; noise grows by its inverse
SLAB_VOXELS = 1 << 19


@dataclass(frozen=True)
class Spill:
    """The grey `outside` the mask in each channel, and the blur's `sigmas` along z, y and x."""

    outside: tuple[float, ...]
    sigmas: tuple[float, ...]

    def undone(self, values: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """Exact for any block, but for a halo of `REACH`."""
        restored, height = values, inside.shape[1]
        rows = max(SLAB_VOXELS // inside[:, 0].size, 8 * REACH)
        for start in range(0, height, rows):
            first = max(start - REACH, 0)
            near = inside[:, first : start + rows + REACH]
            if near.all() or not near.any():
                continue
            restored = values.copy() if restored is values else restored
            own = _own_shares(near, self.sigmas)[:, start - first :][:, :rows]
            rim = inside[:, start : start + rows] & (own < 0.99)
            for channel, outside in zip(
                restored[:, :, start : start + rows], self.outside, strict=True
            ):
                greys = outside + (channel[rim] - outside) / np.maximum(
                    own[rim], LEAST_OWN, dtype=float
                )
                if values.dtype.kind != "f":
                    greys = np.rint(greys).clip(
                        np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
                    )
                channel[rim] = greys
        return restored


def find_spill(tiles: Iterable[tuple[np.ndarray, np.ndarray]], level: Level) -> Spill | None:
    """From tiles of values (c, z, y, x) and where they are inside the mask."""
    cut = [_middle(*tile) for tile in tiles if tile[1].any() and not tile[1].all()][:16]
    if not cut or cut[0][0].dtype == bool:
        return None
    layers = np.concatenate([_layers(inside).ravel() for _, inside in cut])
    greys = np.hstack([values.reshape(len(values), -1) for values, _ in cut]).astype(float)
    layers[~np.isfinite(greys).all(axis=0)] = 0
    beside = [layers == n for n in (-REACH, -2, -1, 1, 2, REACH)]
    if min(map(np.count_nonzero, beside)) < FEWEST_VOXELS:
        return None
    profile = np.array([greys[:, each].mean(axis=1) for each in beside])
    contrasts = np.abs(profile[-1] - profile[0])
    clearness = contrasts / np.maximum(greys[:, beside[0]].std(axis=1), 1e-30)
    if clearness.max() < LEAST_CONTRAST:
        return None
    best = clearness.argmax()
    rise = (profile[:, best] - profile[0, best]) / (profile[-1, best] - profile[0, best])
    misfits = []
    for sigma in SIGMAS:
        sigmas = tuple(sigma * each for each in level.closeness)
        own = np.concatenate([_own_shares(inside, sigmas).ravel() for _, inside in cut])
        misfits.append((float(np.abs([own[each].mean() for each in beside] - rise).max()), sigmas))
        if len(misfits) > 3 and misfits[-1][0] > misfits[-2][0]:
            break
    misfit, sigmas = min(misfits)
    if misfit > MOST_MISFIT or max(sigmas) < 0.4:
        return None
    return Spill(tuple(profile[0].tolist()), tuple(map(float, sigmas)))


def _own_shares(inside: np.ndarray, sigmas: tuple[float, ...]) -> np.ndarray:
    return scipy.ndimage.gaussian_filter(inside, sigmas, 0, np.float32, "nearest", radius=REACH)


def _middle(values: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A small scan is one tile, and a slab of it will do."""
    thickness = max(SLAB_VOXELS // inside[0].size, 4 * REACH)
    start = max(int(np.median(np.flatnonzero(inside.any(axis=(1, 2))))) - thickness // 2, 0)
    return values[:, start : start + thickness], inside[start : start + thickness]


def _layers(inside: np.ndarray) -> np.ndarray:
    """1, 2, ... for the steps from the mask's edge inwards, and -1, -2, ... outwards."""
    inwards, outwards = (
        scipy.ndimage.distance_transform_cdt(each, "taxicab") for each in (inside, ~inside)
    )
    return inwards - outwards
