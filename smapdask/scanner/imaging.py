"""A model of the scanner, y = kernel * mean[labels] + noise, and scans simulated with it.

The kernel is a Gaussian blur, less a share of a wider one where the edges overshoot.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from smapdask.geometry import triple
from smapdask.kernels.blur import gaussian_weights
from smapdask.kernels.jit import plain
from smapdask.kernels.shares import add_noise, class_shares, mixed
from smapdask.runtime.sites import thinning_period

BLUR_SITES = 50_000
FEWEST_BLUR_PLANES = 4
MEAN_SITES = 300_000  # an error of 1% of the contrast in a mean moves a fraction by half a point
WIDEST_BLUR = 7.0  # voxels
OVERSHOOT = 1.6  # the fit answers only part of a change in the true blur
WILD = 6  # standard deviations; a larger residual is a wrong label rather than noise
NUDGE = 0.05  # of a variance, in voxels squared, for its derivative
FRINGE_WIDTH = 4.0  # the variance of the wider blur over that of the blur
LEAST_FRINGE, MOST_FRINGE = 0.5, 3.0  # first labels that follow the noise mimic up to about 0.4
FRINGE_GAIN = 0.03  # of the variance of the noise
_SIGMAS = np.linspace(0.1, WIDEST_BLUR, 500)
_OFFSETS = np.arange(-28, 29)
_KERNELS = np.exp(-0.5 * (_OFFSETS / _SIGMAS[:, None]) ** 2)
_VARIANCES = _KERNELS @ _OFFSETS**2 / _KERNELS.sum(axis=1)


class Scanner(NamedTuple):
    """In grey codes.

    Attributes:
        blur: The variance of the sampled Gaussian along z, y and x.
        means: (classes, channels), before the blur.
        noise: (classes, channels), variances.
        fringe: The share of the wider blur that is taken away.
    """

    blur: np.ndarray
    means: np.ndarray
    noise: np.ndarray
    fringe: float = 0.0

    @property
    def sigmas(self) -> np.ndarray:
        return np.where(self.blur > 0, np.interp(self.blur, _VARIANCES, _SIGMAS), 0)

    def unbiased(self, simulated_with: Scanner, recovered: Scanner) -> Scanner:
        """Labels follow the noise, so a fit finds too little blur. Remove the bias that the same
        fit had on a simulated scan (indirect inference).
        """
        blur = simulated_with.blur + OVERSHOOT * (self.blur - recovered.blur)
        return Scanner(
            np.clip(blur, 0, _VARIANCES[-1]),
            self.means + simulated_with.means - recovered.means,
            self.noise * np.clip(simulated_with.noise / recovered.noise, 0.5, 2),
            float(np.clip(self.fringe + simulated_with.fringe - recovered.fringe, 0, MOST_FRINGE)),
        )


def fit_scanner(codes: np.ndarray, labels: np.ndarray, guess: Scanner, rounds: int) -> Scanner:
    """Least squares, by Gauss-Newton steps from `guess`. Without a fringe it finds none."""
    classes, blur, depth, plane = len(guess.means), guess.blur, len(labels), labels[0].size
    fringe = guess.fringe
    many, middle = _sites(labels, classes), guess.means.mean(axis=0)
    weights = (1 / np.sqrt(guess.noise.mean(axis=0))).astype(np.float32)[:, None]
    axes = [axis for axis in range(3) if labels.shape[axis] > 1]

    def fitter(sites: np.ndarray, period: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """For `sites` in every plane of a `period`."""
        values = codes.reshape(len(codes), -1).take(sites, 1) - middle.astype(np.float32)[:, None]
        depths, held = np.arange(period // 2, depth, period), sites
        if period > 1:
            held = sites - ((z := sites // plane) - z // period) * plane

        def shares_of(blur: np.ndarray) -> np.ndarray:
            fields = class_shares(labels, classes, list(map(_kernel, blur)), depths)
            shares = np.array([each.take(held) for each in fields], np.float32)
            return shares / shares.sum(axis=0)

        def fit(shares: np.ndarray, wide: np.ndarray, fringe: float) -> tuple[np.ndarray, ...]:
            shares = shares + np.float32(fringe) * (shares - wide) if fringe else shares
            # A class without voxels keeps its mean.
            normal = shares @ shares.T + 1e-3 * np.eye(classes)
            means = np.linalg.solve(normal, shares @ values.T + 1e-3 * (guess.means - middle))
            return values - means.T.astype(np.float32) @ shares, means + middle

        return shares_of, fit

    period = max(min(len(many) // BLUR_SITES, depth // FEWEST_BLUR_PLANES), 1)
    shares_of, fit = fitter(many[many // plane % period == period // 2], period)
    for _ in range(rounds):
        shares, change = shares_of(blur), np.zeros(3)
        wide = shares_of(_wider(blur)) if fringe else shares
        residuals = fit(shares, wide, fringe)[0]
        nudged = [fit(shares_of(blur + NUDGE * np.eye(3)[a]), wide, fringe)[0] for a in axes]
        nudged.append(fit(shares, wide, fringe + NUDGE)[0] if fringe else residuals)
        slopes = np.array([((residuals - each) * weights).ravel() / NUDGE for each in nudged])
        normal = slopes @ slopes.T + np.eye(len(slopes))
        pull = slopes @ (residuals * weights).ravel()
        wanted = fringe + np.linalg.solve(normal, pull)[-1].clip(-1, 1)
        moved = float(np.clip(wanted, 0, MOST_FRINGE)) if fringe else 0.0
        change[axes] = np.linalg.solve(
            normal[:-1, :-1], (pull - normal[-1] * (moved - fringe))[:-1]
        )
        blur, fringe = np.clip(blur + change.clip(-1, 1 + blur), 0, _VARIANCES[-1] - NUDGE), moved
    shares_of, fit = fitter(many, 1)
    shares = shares_of(blur)
    residuals, means = fit(shares, shares_of(_wider(blur)) if fringe else shares, fringe)
    purity = np.square(shares**2)
    squares = np.minimum(residuals**2, (WILD**2 * guess.noise.T).astype(np.float32) @ shares)
    noise = (purity @ squares.T + 1e-3 * guess.noise) / (purity.sum(axis=1)[:, None] + 1e-3)
    return Scanner(blur, means, np.maximum(noise, 1 / 12), fringe)


def first_scanner(codes: np.ndarray, labels: np.ndarray, guess: Scanner) -> Scanner:
    """With a fringe only if the edges clearly overshoot.

    In thin structure a fringe could stand in for contrast, but it would explain no more.
    """
    plain = fit_scanner(codes, labels, guess, 2)
    fringed = fit_scanner(codes, labels, plain._replace(fringe=LEAST_FRINGE), 2)
    explains = fringed.noise.sum() < (1 - FRINGE_GAIN) * plain.noise.sum()
    return fringed if explains and fringed.fringe > LEAST_FRINGE else plain


def real_noise(codes: np.ndarray, labels: np.ndarray, fitted: Scanner) -> np.ndarray:
    """What `fitted` leaves of the scan, in standard deviations."""
    noise, spread = clean_scan(labels, fitted)
    np.subtract(codes, noise, out=noise)
    noise /= np.maximum(spread, 0.03, out=spread)
    return noise.clip(-WILD, WILD, out=noise)


def simulate(
    clean: np.ndarray, noise: np.ndarray, sources: np.ndarray, levels: list[int]
) -> np.ndarray:
    """The codes of a `clean_scan` with the `real_noise` from `noise_sources`.

    That keeps the noise's correlation and shape, and parts it from the labels.
    """
    codes = np.empty(noise.shape, np.uint16)
    for c, top in enumerate(levels):
        image, spread, own, target = (each[c].reshape(-1) for each in (*clean, noise, codes))
        add_noise(image, spread, own, sources.reshape(-1), np.float32(top), target)
    return codes


def clean_scan(labels: np.ndarray, scanner: Scanner) -> np.ndarray:
    """The scan without its noise, and that noise's standard deviation, as (2, c, z, y, x)."""
    values = plain(np.vstack([scanner.means.T, np.sqrt(scanner.noise.T)]), np.float32)

    def blurred(blur: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weights, depths = list(map(_kernel, blur)), np.arange(len(labels))
        return mixed(class_shares(labels, len(scanner.means), weights, depths), rows)

    images = blurred(scanner.blur, values).reshape(2, -1, labels.size)
    if scanner.fringe:
        wide = blurred(_wider(scanner.blur), values[: len(values) // 2])
        images[0] += np.float32(scanner.fringe) * (images[0] - wide)
    return images.reshape(2, -1, *labels.shape)


def class_sizes(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.array([np.count_nonzero(labels == k + 1) for k in range(classes)])


def _wider(blur: np.ndarray) -> np.ndarray:
    return np.maximum(FRINGE_WIDTH * blur, blur + 2)


def _kernel(variance: float) -> np.ndarray:
    return gaussian_weights(np.interp(variance, _VARIANCES, _SIGMAS) * (variance > 0), 2.7)


def _sites(labels: np.ndarray, classes: int) -> np.ndarray:
    """Half of them shared equally between the classes, so that a rare one is measured too."""
    sizes = class_sizes(labels, classes)
    wanted = MEAN_SITES * (1 / classes + sizes / sizes.sum()) / 2
    periods = (thinning_period(triple(labels.shape), int(n)) for n in sizes // wanted)
    flat = labels.reshape(-1)
    return np.concatenate([np.flatnonzero(flat[::n] == k + 1) * n for k, n in enumerate(periods)])


def noise_sources(valid: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each valid voxel the flat index of another, and -1 for the rest.

    It is a flip and a shift, so neighbours mostly stay so.
    """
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
