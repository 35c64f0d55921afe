"""Tells whether slices are out of line with each other, as in FIB-SEM before alignment."""

from collections.abc import Iterable

import numpy as np

from smapdask.kernels.blur import blurred, gaussian_weights

WARNING = (
    "The slices jitter against each other by about {:.0f} voxels, which roughens the edges and "
    "hides thin features. Align them, as with Fiji's StackReg, and run again."
)
EDGE, SMALLEST_EDGE, MOST_PAIRS, FEWEST_PAIRS = 96, 32, 120, 12
REACH = 6  # voxels
LEAST_LIKENESS = 0.5  # the correlation of two slices that show the same structure
LEAST_GAIN = 0.03  # of that correlation; along a layer or a fibre any shift does about as well
IN_PLANE = [np.ones(1), *[gaussian_weights(1.0)] * 2]


def jitter(tiles: Iterable[np.ndarray]) -> float:
    """The usual jump between slices of codes (z, y, x) in voxels, or 0. A steady slant is none."""
    jumps: list[float] = []
    for tile in tiles:
        top, left = (max(size - EDGE, 0) // 2 for size in tile.shape[1:])
        part = tile[:MOST_PAIRS, top : top + EDGE, left : left + EDGE]
        if len(part) > 2 and min(part.shape[1:]) >= SMALLEST_EDGE and part.all():
            jumps += _jumps(part)
        if len(jumps) >= MOST_PAIRS:
            break
    return float(np.median(jumps)) if len(jumps) >= FEWEST_PAIRS else 0.0


def _jumps(codes: np.ndarray) -> list[float]:
    """For each pair of like slices, how far their best shift is from the usual one."""
    planes = blurred(codes - codes.mean(axis=(1, 2), keepdims=True), IN_PLANE)
    planes /= np.sqrt((planes**2).sum(axis=(1, 2), keepdims=True)) + 1e-9
    shape, lags = [size + REACH for size in planes.shape[1:]], np.arange(-REACH, REACH + 1)
    spectra = np.fft.rfft2(planes, shape)
    likeness = np.fft.irfft2(spectra[1:] * spectra[:-1].conj(), shape)[:, lags[:, None], lags]
    best = np.array([np.unravel_index(each.argmax(), each.shape) for each in likeness])
    usual, peaks = np.median(best, axis=0).astype(int), likeness.max(axis=(1, 2))
    jumps = np.hypot(*(best - usual).T) * (peaks - likeness[:, *usual] > LEAST_GAIN)
    return jumps[peaks > LEAST_LIKENESS].tolist()
