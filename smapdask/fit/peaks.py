"""Finds a model's classes among the peaks of another scan's histogram, to within a small move."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from smapdask.fit.sample import EncodedSample
from smapdask.model import Model, decoded, decoding

# Shifts and widths are in units of `Model.contrast`.
USUAL_GAIN, USUAL_SHIFT = 0.1, 1 / 3  # between two scans of a series; larger ones need evidence
PEAK_WIDTH = 0.2  # broad, so that the shape of a peak does not matter
GAINS = np.exp(np.linspace(-0.5, 0.5, 21))  # tried around each guess
FLAT_SHARE = 0.75  # the rest are edges; with fewer, a phase of small grains has no peak
BETWEEN = np.arange(1, 6) / 6
POINTS, SHARE_STEPS = 400, 10
EVIDENCE = POINTS  # each of them counts as one independent voxel
# Two hints for when the peaks cannot decide, as when only one is left.
NOISE_GAIN = 0.03  # noise mostly scales with the gain, and is measured about this well
RARITY = 1.5  # nats for each factor e in a class's share: rare phases vanish more often than common
CLOSE = 1.0  # nats between two matches


class Move(NamedTuple):
    """For each channel, a grey v of the model's scan is `gain * v + offset` in this one."""

    gain: np.ndarray
    offset: np.ndarray

    def __call__(self, greys: np.ndarray) -> np.ndarray:
        return self.gain * greys + self.offset


def roughness(sample: EncodedSample) -> np.ndarray:
    """The usual difference between neighbours in each channel. The largest are edges."""
    axis = 3 - int(np.argmax(np.array(sample.boxes[0].shape[::-1]) > 1))  # x, if it has any
    codes = np.moveaxis(sample.codes, axis, -1)
    is_pair = (codes[0, ..., 1:] != 0) & (codes[0, ..., :-1] != 0)
    steps = np.abs(np.diff(codes.astype(np.int32))[:, is_pair][:, :: is_pair.sum() // 100_000 + 1])
    usual = np.sort(steps)[:, : steps.shape[1] * 4 // 5]
    return decoding(sample.scales)[:, 1] * (usual.sum(axis=1) + 1) / (usual.shape[1] + 1)


def match_peaks(
    model: Model, greys: np.ndarray, sample: EncodedSample, earlier: Move | None
) -> tuple[Move, bool]:
    """The likeliest move of the classes' `greys`, and whether other classes fit about as well."""
    points, contrast, own = _flat_greys(sample), model.contrast, model.landmarks
    spans = np.divide([s.span for s in sample.scales], [s.span for s in model.grey_scales])
    guess = roughness(sample) / own.roughness if own else spans
    width, unmoved = PEAK_WIDTH * contrast * guess, Move(np.ones_like(guess), np.zeros_like(guess))
    nearness = _nearness(points, points, width)
    crowd = nearness[nearness.sum(axis=1).argmax()]
    mode, matches = crowd @ points / crowd.sum(), []
    rarities = -np.log(np.maximum(own.shares, 0.01)) if own else np.zeros(model.classes)
    # The highest peak is one of the classes. The gain is near 1, or near that of the noise.
    for grey, base, factor in itertools.product(greys, (unmoved.gain, guess), GAINS):
        move = Move(base * factor, mode - base * factor * grey)
        nearness = _nearness(points, move(greys), width)
        classes = nearness.argmax(axis=1)
        # Blurred edges fill the range between two classes, and must not pass for a third.
        edges = [
            _nearness(points, move(s * greys[1:] + (1 - s) * greys[:-1]), width) for s in BETWEEN
        ]
        nearness = np.hstack([nearness, np.mean(edges, axis=0)])
        cost = min(
            _surprise(move, usual, greys, contrast) for usual in (unmoved, earlier or unmoved)
        )
        cost += np.log1p((np.log(move.gain / guess) ** 2).mean() / NOISE_GAIN**2) * bool(own)
        cost += RARITY * rarities[classes].mean()
        matches.append((EVIDENCE * _fit(nearness) - cost, move, classes))
    best, move, classes = max(matches, key=lambda match: match[0])
    close = (other for score, _, other in matches if score > best - CLOSE)
    return move, any(np.mean(other != classes) > 0.5 for other in close)


def _surprise(move: Move, usual: Move, greys: np.ndarray, contrast: np.ndarray) -> float:
    """In nats, with heavy tails. A gain may act about zero, or about the middle grey."""
    pivots = np.array([np.zeros_like(contrast), greys.mean(axis=0)])
    shift = (((move(pivots) - usual(pivots)) / (usual.gain * contrast)) ** 2).mean(axis=1).min()
    gain = (np.log(move.gain / usual.gain) ** 2).mean()
    return 2 * float(np.log1p(gain / USUAL_GAIN**2) + np.log1p(shift / USUAL_SHIFT**2))


def _flat_greys(sample: EncodedSample) -> np.ndarray:
    """Quantiles (point, channel) of the smoothed greys, where those are not on an edge."""
    sigmas, valid = 1.2 * np.array(sample.level.closeness), sample.valid
    cover = np.maximum(
        ndimage.gaussian_filter(valid.astype(np.float32), sigmas, truncate=2.5), 1e-6
    )
    step, greys, slopes = np.count_nonzero(valid) // 100_000 + 1, [], 0
    for channel, unit in zip(
        sample.codes, roughness(sample) / decoding(sample.scales)[:, 1], strict=True
    ):
        smooth = ndimage.gaussian_filter(channel.astype(np.float32), sigmas, truncate=2.5) / cover
        greys.append(smooth[valid][::step])
        for axis in np.flatnonzero(sigmas):
            slopes = slopes + (np.gradient(smooth, axis=axis)[valid][::step] / unit) ** 2
    flat = np.array(greys)[:, slopes <= np.quantile(slopes, FLAT_SHARE)]
    quantiles = ((np.arange(POINTS) + 0.5) / POINTS * flat.shape[1]).astype(int)
    return decoded(sample.scales, flat[:, np.argsort(flat.sum(axis=0), kind="stable")[quantiles]]).T


def _nearness(points: np.ndarray, peaks: np.ndarray, width: np.ndarray) -> np.ndarray:
    """(point, peak). It has a floor, so that a phase that the model lacks drags no class."""
    return np.exp(-(((points[:, None] - peaks) / width) ** 2).mean(axis=2) / 2) + 1e-4


def _fit(nearness: np.ndarray) -> float:
    """The mean log likelihood, with the best share for each peak."""
    shares = np.full(nearness.shape[1], 1 / nearness.shape[1])
    for _ in range(SHARE_STEPS):
        shares *= (nearness / (nearness @ shares)[:, None]).mean(axis=0)
    return float(np.log(nearness @ shares).mean())
