"""Regions of one exact value around a noisy subject: padding, or a mask baked into the image."""

from dataclasses import dataclass

import numpy as np

from smapdask.kernels.lattice import Lattice

LEAST_SHARE = 0.002
LEAST_SHARE_IF_BRIGHTEST = 0.2  # less is saturation
MOST_SPECKS = 1e-3
MOST_LONE = 1e-4
NEAR = 0.02  # of the subject's range
FADE = 0.6  # the border's distance from the value, over that of voxels further in
STEP = 0.2  # of the border's median distance from the value: a fade has many voxels nearer


@dataclass(frozen=True)
class Padding:
    """The exact value that fills the scan where there is no subject.

    Attributes:
        values: One for each channel.
        also_occurs: Whether the subject has this value by chance, so that only patches count.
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
    if _fades_in(values[0], value, centres, rest):
        return None
    strays = equal & ~_grown(centres)
    touching = np.sum(list(Lattice.of(equal).neighbours()), axis=0, dtype=np.uint8)
    # Where the subject's noise comes close to the value, even one lone voxel is its own.
    is_near = np.abs(subject - value).min() < NEAR * (float(subject.max()) - float(subject.min()))
    lone = (strays & (touching == 0)).sum()
    return Padding(padding.values, bool(lone > (0 if is_near else MOST_LONE * rest.sum())))


def _fades_in(values: np.ndarray, value: float, centres: np.ndarray, rest: np.ndarray) -> bool:
    """A clipped or noise-free phase fades into its value. Padding ends in a step."""
    specks = rest & _enclosed(values == value)
    if specks.sum() > MOST_SPECKS * centres.sum():
        return True
    rings = [_grown(centres)]
    for _ in range(4):
        rings.append(_grown(rings[-1]))
    border, further = (
        np.abs(values[rest & rings[n] & ~inner] - value)
        for n, inner in ((1, centres), (4, rings[3]))
    )
    if not (border.size and further.size) or np.quantile(border, 0.02) > STEP * np.median(border):
        return False
    return bool((np.quantile(border, [0.15, 0.5]) < FADE * np.quantile(further, [0.15, 0.5])).any())


def _patch_centres(equal: np.ndarray) -> np.ndarray:
    return equal & _enclosed(equal)


def _enclosed(equal: np.ndarray) -> np.ndarray:
    """Voxels whose four neighbours in the slice are `equal`. Beyond the image, all are."""
    centres = np.ones_like(equal)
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
