"""A model of the scanner, y = Gaussian blur * mean[labels] + noise, and scans simulated with it."""

import math
from typing import NamedTuple

import numpy as np

from smapdask.kernels.blur import blurred, gaussian_weights
from smapdask.kernels.shares import class_shares

BLUR_SITES = (8_000, 40_000)
BLUR_TAPS = 5_000_000  # a wide blur is fitted at fewer sites
TAPS_A_FILTERED_VOXEL = 6  # what filtering one class's whole field costs instead
MEAN_SITES = 400_000  # an error of 1% of the contrast in a mean moves a fraction by half a point
WIDEST_BLUR = 3.0  # voxels
OVERSHOOT = 1.6  # the fit answers only part of a change in the true blur
WILD = 6  # standard deviations; a larger residual is a wrong label rather than noise
NUDGE = 0.05  # of a variance, in voxels squared, for its derivative
_SIGMAS = np.linspace(0.1, WIDEST_BLUR, 200)
_OFFSETS = np.arange(-12, 13)
_KERNELS = np.exp(-0.5 * (_OFFSETS / _SIGMAS[:, None]) ** 2)
_VARIANCES = _KERNELS @ _OFFSETS**2 / _KERNELS.sum(axis=1)


class Scanner(NamedTuple):
    """In grey codes.

    Attributes:
        blur: The variance of the sampled Gaussian along z, y and x.
        means: (classes, channels), before the blur.
        noise: (classes, channels), variances.
    """

    blur: np.ndarray
    means: np.ndarray
    noise: np.ndarray

    @property
    def sigmas(self) -> np.ndarray:
        return np.where(self.blur > 0, np.interp(self.blur, _VARIANCES, _SIGMAS), 0)

    def unbiased(self, simulated_with: "Scanner", recovered: "Scanner") -> "Scanner":
        """Labels follow the noise, so a fit finds too little blur. Remove the bias that the same
        fit had on a simulated scan (indirect inference).
        """
        blur = simulated_with.blur + OVERSHOOT * (self.blur - recovered.blur)
        return Scanner(
            np.clip(blur, 0, _VARIANCES[-1]),
            self.means + simulated_with.means - recovered.means,
            self.noise * np.clip(simulated_with.noise / recovered.noise, 0.5, 2),
        )


def fit_scanner(
    codes: np.ndarray, labels: np.ndarray, guess: Scanner, rounds: int, random: np.random.Generator
) -> Scanner:
    """Least squares, by Gauss-Newton steps from `guess`."""
    classes = len(guess.means)
    blur, many = guess.blur, _sites(labels, classes, random)
    wanted = np.clip(BLUR_TAPS // _taps(blur), *BLUR_SITES)
    few = many[:, :: many.shape[1] // wanted + 1].copy()
    weights = 1 / np.sqrt(guess.noise.mean(axis=0))
    axes = [axis for axis in range(3) if labels.shape[axis] > 1]

    def fit(blur: np.ndarray, sites: np.ndarray = few) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = codes[:, *sites].T.astype(float)
        shares = _shares(labels, sites, classes, blur)
        # A class without voxels keeps its mean.
        normal = shares @ shares.T + 1e-3 * np.eye(classes)
        means = np.linalg.solve(normal, shares @ values + 1e-3 * guess.means)
        return values - shares.T @ means, shares, means

    for _ in range(rounds):
        residuals = fit(blur)[0]
        nudged = (fit(blur + NUDGE * np.eye(3)[axis])[0] for axis in axes)
        slopes = np.array([((residuals - each) * weights).ravel() / NUDGE for each in nudged])
        change = np.zeros(3)
        change[axes] = np.linalg.solve(
            slopes @ slopes.T + np.eye(len(axes)), slopes @ (residuals * weights).ravel()
        )
        blur = np.clip(blur + change.clip(-1, 1 + blur), 0, _VARIANCES[-1] - NUDGE)
    residuals, shares, means = fit(blur, many)
    purity = np.square(shares**2)
    squares = np.minimum(residuals**2, WILD**2 * (shares.T @ guess.noise))
    noise = (purity @ squares + 1e-3 * guess.noise) / (purity.sum(axis=1)[:, None] + 1e-3)
    return Scanner(blur, means, np.maximum(noise, 1 / 12))


def simulate(
    codes: np.ndarray,
    labels: np.ndarray,
    fitted: Scanner,
    scanner: Scanner,
    random: np.random.Generator,
) -> np.ndarray:
    """A scan of `labels` by `scanner`, in float codes.

    Its noise is what `fitted` leaves of the real scan, flipped and shifted. That keeps the
    noise's correlation and shape, and parts it from the labels.
    """
    explained, real_spread = clean_scan(labels, fitted)
    clean, spread = clean_scan(labels, scanner)
    noise = ((codes - explained) / real_spread).clip(-WILD, WILD).reshape(len(codes), -1)
    return clean + spread * noise[:, _elsewhere(labels != 0, random)]


def clean_scan(labels: np.ndarray, scanner: Scanner) -> tuple[np.ndarray, np.ndarray]:
    """The scan without its noise, and that noise's standard deviation, as (c, z, y, x)."""
    table = np.vstack([scanner.means.T, np.sqrt(scanner.noise.T)])
    weights, table = list(map(_kernel, scanner.blur)), np.pad(table, ((0, 0), (1, 0)))
    fields = blurred(table.astype(np.float32).take(labels, 1), weights)
    fields /= np.maximum(blurred(labels != 0, weights), 1e-6)
    clean, spread = np.split(fields, 2)
    return clean, np.maximum(spread, 0.03)


def _shares(labels: np.ndarray, sites: np.ndarray, classes: int, blur: np.ndarray) -> np.ndarray:
    """Each class's share of the blur at `sites`, by whichever way is quicker."""
    weights = list(map(_kernel, blur))
    if _taps(blur) * sites.shape[1] < TAPS_A_FILTERED_VOXEL * classes * labels.size:
        return class_shares(labels, sites, classes, *weights)
    flat = np.ravel_multi_index(tuple(sites), labels.shape)
    shares = np.array([blurred(labels == k + 1, weights).take(flat) for k in range(classes)], float)
    return shares / shares.sum(axis=0)


def _taps(blur: np.ndarray) -> int:
    return math.prod(_kernel(variance).size for variance in blur)


def _kernel(variance: float) -> np.ndarray:
    return gaussian_weights(np.interp(variance, _VARIANCES, _SIGMAS) * (variance > 0), 2.7)


def _sites(labels: np.ndarray, classes: int, random: np.random.Generator) -> np.ndarray:
    """Half of them shared equally between the classes, so that a rare one is measured too."""
    flat = labels.reshape(-1)
    groups = [np.flatnonzero(flat == k) for k in range(1, classes + 1)]
    total = sum(map(len, groups))
    wanted = (round(MEAN_SITES * (1 / classes + len(group) / total) / 2) for group in groups)
    picked = [
        group if len(group) <= n else random.choice(group, n)
        for group, n in zip(groups, wanted, strict=True)
    ]
    return np.array(np.unravel_index(np.sort(np.concatenate(picked)), labels.shape))


def _elsewhere(valid: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each valid voxel the flat index of another, such that neighbours mostly stay so."""
    mirrored = np.where(valid, np.arange(valid.size, dtype=np.int32).reshape(valid.shape), -1)[
        ::-1, ::-1, ::-1
    ]
    sources = np.full(valid.shape, -1, np.int32)
    for _ in range(8):
        missing = valid & (sources < 0)
        if not missing.any():
            return sources
        shifted = np.roll(mirrored, tuple(random.integers(valid.shape)), (0, 1, 2))
        np.copyto(sources, shifted, where=missing)
    missing = valid & (sources < 0)
    sources[missing] = np.roll(np.flatnonzero(valid), valid.sum() // 2)[: missing.sum()]
    return sources
