"""How well one model follows a simulated series: `python benchmarks/series.py`."""

import numpy as np
from scipy import ndimage

import smapdask

import phantoms

# For each time point: the shares of the darkest and brightest phase, the gain, and the offset
# in contrasts.
POINTS = (
    (0.20, 0.20, 1.00, 0),
    (0.22, 0.15, 1.03, 1 / 9),
    (0.24, 0.08, 1.07, 2 / 9),
    (0.26, 0, 1.10, 1 / 3),
    (0, 0.20, 0.90, -1 / 3),
)
# Greys, noise and blur.
SCANS = (
    ((70, 150), 20, 1.0),
    ((100, 140), 30, 0.7),
    ((50, 120, 190), 12, 0.8),
    ((60, 110, 200), 25, 1.2),
)


def make(greys, noise, blur, shape=(96, 96, 96), seed=0):
    """(time, z, y, x), and the true fractions at each time."""
    random, images, fractions = np.random.default_rng(seed), [], []
    pores, grains = (phantoms.field(random, shape, 3) for _ in range(2))
    for dark, bright, gain, offset in POINTS:
        truth = 1 + (grains > np.quantile(grains, 1 - bright)) * (len(greys) > 2)
        truth[pores < np.quantile(pores, dark)] = 0
        image = ndimage.gaussian_filter(np.float32(greys)[truth], blur)
        image += noise * phantoms.noise(random, shape)
        images.append(gain * image + offset * min(np.diff(greys)))
        fractions.append(np.bincount(truth.ravel(), minlength=len(greys)) / truth.size)
    return np.float32(images), np.array(fractions)


if __name__ == "__main__":
    print("| Greys | Noise | Blur | Largest error at each time, in points |\n|---|---|---|---|")
    for greys, noise, blur in SCANS:
        images, fractions = make(greys, noise, blur, seed=100)
        found = smapdask.segment(images, len(greys), time="all").fractions
        errors = ", ".join(f"{e:.2f}" for e in 100 * np.abs(found - fractions).max(axis=1))
        print(f"| {', '.join(map(str, greys))} | {noise} | {blur} | {errors} |")
