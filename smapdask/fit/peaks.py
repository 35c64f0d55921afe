"""Finds a model's classes among the peaks of another scan's histogram, to within a small move."""

import itertools
from typing import NamedTuple

import numpy as np

from smapdask.fit.sample import EncodedSample
from smapdask.kernels.blur import blurred, gaussian_weights
from smapdask.model import Landmarks, decoded, decoding
from smapdask.runtime.sites import thinning_period

# Shifts and widths are in units of `Model.contrast`.
USUAL_GAIN, USUAL_SHIFT = 0.1, 1 / 3  # between two scans of a series; larger ones need evidence
PEAK_WIDTH = 0.2  # broad, so that the shape of a peak does not matter
GAINS = np.exp(np.linspace(-0.5, 0.5, 21))  # tried around each guess
FLAT_SHARE = 0.75  # the rest are edges; with fewer, a phase of small grains has no peak
BETWEEN = np.arange(1, 6) / 6
SMOOTHING, MOST_SITES = 1.2, 100_000  # voxels
POINTS, CLASS_POINTS = 400, 16  # quantiles that stand for a scan, and for a class
SHARE_STEPS = 10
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
    axis = 2 - int(np.argmax(np.array(sample.boxes[0].shape[::-1]) > 1))  # x, if it has any
    valid, is_pair = sample.valid, np.zeros(sample.valid.shape, bool)
    along = np.moveaxis(valid, axis, -1)
    np.moveaxis(is_pair, axis, -1)[..., :-1] = along[..., 1:] & along[..., :-1]
    sites = np.flatnonzero(is_pair)
    sites, rows = sites[:: len(sites) // 100_000 + 1], sample.codes.reshape(len(sample.codes), -1)
    steps = np.abs(rows.take(sites, 1).astype(np.int32) - rows.take(sites + valid.strides[axis], 1))
    usual = np.sort(steps)[:, : steps.shape[1] * 4 // 5]
    return decoding(sample.scales)[:, 1] * (usual.sum(axis=1) + 1) / (usual.shape[1] + 1)


def class_peaks(sample: EncodedSample, labels: np.ndarray, greys: np.ndarray) -> np.ndarray:
    """Quantiles (class, point, channel) of each class's flat greys. A thin one has only `greys`."""
    sites, flat = _flat_greys(sample)
    members = (flat[labels.take(sites) == k + 1] for k in range(len(greys)))
    owns = (own if len(own) else grey[None] for own, grey in zip(members, greys, strict=True))
    return np.array([_quantiles(own, CLASS_POINTS) for own in owns])


def match_peaks(
    own: Landmarks, contrast: np.ndarray, sample: EncodedSample, earlier: Move | None
) -> tuple[Move, bool]:
    """The likeliest move, whatever each class's share; and whether other classes fit as well."""
    flat, guess = _flat_greys(sample)[1], roughness(sample) / own.roughness
    width, unmoved = PEAK_WIDTH * contrast * guess, Move(np.ones_like(guess), np.zeros_like(guess))
    # Broadened as the model's peaks will be, or too small a gain would fit best.
    points = _quantiles(np.random.default_rng(0).normal(flat, width), POINTS)
    # The highest peak is that of one of the classes, or else the mean grey is where it was.
    anchors = [(_mode(peak, PEAK_WIDTH * contrast), _mode(points, width)) for peak in own.peaks]
    anchors.append((np.average(own.peaks.mean(axis=1), 0, own.shares), points.mean(axis=0)))
    # Blurred edges fill the range between two classes, and must not pass for a third.
    edges = own.greys[:-1, None] + BETWEEN[:, None] * np.diff(own.greys, axis=0)[:, None]
    rarities, matches = -np.log(np.maximum(own.shares, 0.01)), []
    for (old, new), base, factor in itertools.product(anchors, (unmoved.gain, guess), GAINS):
        move = Move(base * factor, new - base * factor * old)
        peaks, between = (_nearness(points, move(each), width) for each in (own.peaks, edges))
        classes, usuals = peaks.argmax(axis=1), (unmoved, earlier or unmoved)
        cost = min(_surprise(move, usual, own.greys, contrast) for usual in usuals)
        cost += np.log1p((np.log(move.gain / guess) ** 2).mean() / NOISE_GAIN**2)
        cost += RARITY * rarities[classes].mean()
        matches.append((POINTS * _fit(np.hstack([peaks, between])) - cost, move, classes))
    best, move, classes = max(matches, key=lambda match: match[0])
    close = (other for score, _, other in matches if score > best - CLOSE)
    return move, any(np.mean(other != classes) > 0.5 for other in close)


def _surprise(move: Move, usual: Move, greys: np.ndarray, contrast: np.ndarray) -> float:
    """In nats, with heavy tails. A gain may act about zero, or about the middle grey."""
    pivots = np.array([np.zeros_like(contrast), greys.mean(axis=0)])
    shift = (((move(pivots) - usual(pivots)) / (usual.gain * contrast)) ** 2).mean(axis=1).min()
    gain = (np.log(move.gain / usual.gain) ** 2).mean()
    return 2 * float(np.log1p(gain / USUAL_GAIN**2) + np.log1p(shift / USUAL_SHIFT**2))


def _flat_greys(sample: EncodedSample) -> tuple[np.ndarray, np.ndarray]:
    """Some sites that are not on an edge, and their smoothed greys (site, channel)."""
    weights = [gaussian_weights(SMOOTHING * each) for each in sample.level.closeness]
    sites, cover = np.flatnonzero(sample.valid), blurred(sample.valid, weights)
    sites = sites[:: thinning_period(sample.level.shape, len(sites) // MOST_SITES)]
    strides = np.c_[list(sample.valid.strides)]
    around = np.vstack([sites, sites - strides, sites + strides]).clip(0, cover.size - 1)
    around = np.where(sample.valid.take(around), around, sites)
    smooth = np.array([blurred(each, weights).take(around) for each in sample.codes])
    smooth /= cover.take(around)
    units = roughness(sample) / decoding(sample.scales)[:, 1]
    slopes = (((smooth[:, 1:4] - smooth[:, 4:]) / units[:, None, None]) ** 2).sum(axis=(0, 1))
    is_flat = slopes <= np.quantile(slopes, FLAT_SHARE)
    return sites[is_flat], decoded(sample.scales, smooth[:, 0, is_flat].astype(float)).T


def _quantiles(points: np.ndarray, count: int) -> np.ndarray:
    ranks = ((np.arange(count) + 0.5) / count * len(points)).astype(int)
    return points[np.argsort(points.sum(axis=1), kind="stable")[ranks]]


def _mode(points: np.ndarray, width: np.ndarray) -> np.ndarray:
    nearness = _nearness(points, points[:, None], width)
    return np.average(points, 0, nearness[nearness.sum(axis=1).argmax()])


def _nearness(points: np.ndarray, groups: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Of each point to each group of points. Its floor keeps a new phase from dragging a class."""
    squares = (((points[:, None, None] - groups) / width) ** 2).mean(axis=3)
    return np.exp(-squares / 2).mean(axis=2) + 1e-4


def _fit(nearness: np.ndarray) -> float:
    """The mean log likelihood, with the best share for each peak."""
    shares = np.full(nearness.shape[1], 1 / nearness.shape[1])
    for _ in range(SHARE_STEPS):
        shares *= (nearness / (nearness @ shares)[:, None]).mean(axis=0)
    return float(np.log(nearness @ shares).mean())
