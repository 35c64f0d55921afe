"""Regions of one exact value around a noisy subject: padding, or a mask baked into the image."""

from dataclasses import dataclass

import numpy as np

from smapdask.kernels.lattice import Lattice

LEAST_SHARE = 0.002
LEAST_SHARE_IF_BRIGHTEST = 0.2  # less is saturation
MOST_RAMP_SHARE = 0.12


@dataclass(frozen=True)
class Padding:
    """Attributes:
    values: One for each channel.
    also_occurs: Whether the subject has this value by chance, so that only patches of it count.
    """

    values: tuple[float, ...]
    also_occurs: bool

    @property
    def halo(self) -> int:
        return 2 * self.also_occurs

    def where(self, values: np.ndarray) -> np.ndarray:
        equal = np.logical_and.reduce(
            [v == one for v, one in zip(values, self.values, strict=True)]
        )
        return equal & _grown(_patch_centres(equal)) if self.also_occurs else equal


def find_padding(values: np.ndarray, valid: np.ndarray) -> Padding | None:
    repeats = valid[..., 1:] & valid[..., :-1] & (values[..., 1:] == values[..., :-1]).all(axis=0)
    pairs = (valid[..., 1:] & valid[..., :-1]).sum()
    runs = repeats[..., 2:] & repeats[..., 1:-1] & repeats[..., :-2]
    if runs.sum() < max(LEAST_SHARE * pairs, 1):
        return None
    candidates = values[..., 3:][:, runs]
    candidates = candidates[:, :: candidates.shape[1] // 2000 + 1]
    distinct, counts = np.unique(candidates, axis=1, return_counts=True)
    padding = Padding(tuple(distinct[:, counts.argmax()].tolist()), False)
    equal = padding.where(values) & valid
    rest, centres = valid & ~equal, _patch_centres(equal)
    is_noisy = (repeats & rest[..., 1:]).sum() < 0.5 * (rest[..., 1:] & rest[..., :-1]).sum()
    if not is_noisy or centres.sum() < max(LEAST_SHARE * valid.sum(), 0.3 * equal.sum()):
        return None
    subject, value = values[0][rest], float(padding.values[0])
    if value >= subject.max() and equal.sum() < LEAST_SHARE_IF_BRIGHTEST * valid.sum():
        return None
    if not subject.min() < value < subject.max():
        # A clipped phase fades into its limit through blur and noise. Padding ends in a step.
        border = rest & np.logical_or.reduce(
            list(Lattice.of(centres | equal).neighbours()), dtype=bool
        )
        distances = np.abs(values[0][border] - value)
        near = np.abs(subject - value)
        ramp = (distances < 0.25 * np.median(near)).mean() if distances.size else 0
        if ramp > MOST_RAMP_SHARE + (near < 0.25 * np.median(near)).mean() * (
            np.quantile(near, 0.001) > 0.03 * np.median(near)
        ):
            return None
    strays = equal & ~_grown(centres)
    touching = np.sum(list(Lattice.of(equal).neighbours()), axis=0, dtype=np.uint8)
    return Padding(padding.values, bool((strays & (touching == 0)).sum() > 1e-4 * rest.sum()))


def _patch_centres(equal: np.ndarray) -> np.ndarray:
    """Voxels whose four neighbours in the slice are equal too. The image's edge counts as equal."""
    centres = equal.copy()
    centres[:, 1:] &= equal[:, :-1]
    centres[:, :-1] &= equal[:, 1:]
    centres[..., 1:] &= equal[..., :-1]
    centres[..., :-1] &= equal[..., 1:]
    return centres


def _grown(region: np.ndarray) -> np.ndarray:
    """By the 3 x 3 square in each slice."""
    rows = region.copy()
    rows[:, 1:] |= region[:, :-1]
    rows[:, :-1] |= region[:, 1:]
    grown = rows.copy()
    grown[..., 1:] |= rows[..., :-1]
    grown[..., :-1] |= rows[..., 1:]
    return grown
