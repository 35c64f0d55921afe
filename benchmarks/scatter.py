"""The error from a specimen's finite size, as estimated from one specimen and as found among many.

python benchmarks/scatter.py
"""

import numpy as np
from scipy.special import ndtri

import smapdask

SPECIMENS = 80
CASES = (((96,) * 3, 2, 0.3), ((96,) * 3, 5, 0.3), ((96,) * 3, 2, 0.03), ((1, 600, 600), 5, 0.3))


def specimen(random, shape, smoothing, fraction):
    """Labels 1 and 2. The field is not scaled to its own mean, or the fraction would not vary."""
    frequencies = np.ix_(*(np.fft.fftfreq(size) for size in shape))
    gain = np.exp(-2 * (np.pi * smoothing) ** 2 * sum(each**2 for each in frequencies))
    field = np.fft.ifftn(np.fft.fftn(random.normal(size=shape)) * gain).real
    return np.where(field < ndtri(fraction) * np.sqrt((gain**2).mean()), 1, 2).astype(np.uint8)


def main():
    print("| Shape | Smoothing | Fraction | True error | Estimated | Within two errors |")
    print("|---" * 6 + "|")
    random = np.random.default_rng(0)
    for shape, smoothing, fraction in CASES:
        labels = (specimen(random, shape, smoothing, fraction) for _ in range(SPECIMENS))
        found = [smapdask.measure(each, 1, only="scatter") for each in labels]
        misses = np.array([each.fraction - fraction for each in found])
        errors = np.array([each.scatter["error"] for each in found])
        true, covered = np.sqrt((misses**2).mean()), (np.abs(misses) < 2 * errors).mean()
        print(f"| {shape} | {smoothing} | {fraction:.0%} | {true:.2%} |", end=" ")
        print(f"{errors.mean():.2%} ± {errors.std():.2%} | {covered:.0%} |")


if __name__ == "__main__":
    main()
