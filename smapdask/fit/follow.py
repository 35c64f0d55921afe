"""Lets a saved model follow a scan whose greys have shifted or scaled.

A model keeps `landmarks`: the grey of each class before the blur, as measured under the model's
own labels of its sample. On another scan it is moved until the same measurement finds them again.
That measurement does not depend on how much of each class there is, as a histogram would. The
histogram's peaks only say where to begin.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from smapdask.boundary.apply import Planes, refine_block
from smapdask.boundary.train import fraction_biases
from smapdask.fit.engines import smap_labels
from smapdask.fit.peaks import Move, class_peaks, match_peaks, roughness
from smapdask.fit.sample import EncodedSample
from smapdask.geometry import Box
from smapdask.model import GreyScale, Landmarks, Mixture, Model, decoding
from smapdask.runtime.sites import thinning_period
from smapdask.scanner import imaging
from smapdask.smap.likelihood import evidence_for

# Moves are in units of `Model.contrast`.
UNMOVED = 0.005  # a smaller move changes a fraction by less than a quarter of a point
UNMOVED_WITHOUT_LANDMARKS = 0.1  # the calibrated greys stand in for them, and differ by up to this
NEAR = 0.05  # the classes are surely the same ones after so small a move
STANDARD_ERRORS = 3
LEAST_SHARE = 0.005  # a rarer class may be absent, and only strays have its label
CHANGED_SHARE = 0.03  # more than two samples of one scan differ by
MOST_ROUNDS = 8
MOST_SITES = 500_000  # their mean is known to a five-hundredth of the noise
STRANGE = 4  # standard deviations
INSIDE = 0.15  # a voxel that the blur has moved this far counts a quarter


class Followed(NamedTuple):
    """The model for this scan, the move that gave it, if any, and whether another was as good."""

    model: Model
    move: Move | None = None
    is_ambiguous: bool = False


class Seen(NamedTuple):
    """A sample under a model: its labels, the scanner that it expects, and the greys found."""

    labels: np.ndarray
    scanner: imaging.Scanner
    greys: np.ndarray  # (class, channel), before the blur, in the image's units
    error: np.ndarray  # the standard error of their mean
    shares: np.ndarray  # of the voxels, without those that fit no class
    weights: np.ndarray  # how well each class's grey is known; 0 if it may be absent
    contrast: np.ndarray

    def length(self, offsets: np.ndarray, weights: np.ndarray | None = None) -> float:
        """The root mean square over the voxels of offsets (class, channel), in contrasts."""
        squares = ((offsets / self.contrast) ** 2).sum(axis=1)
        return float(
            np.sqrt(np.average(squares, weights=self.weights if weights is None else weights))
        )


def with_landmarks(model: Model, sample: EncodedSample) -> Model:
    if model.classes == 1:
        return model
    seen = _look(sample, replace(model, grey_scales=sample.scales))
    peaks = class_peaks(sample, seen.labels, seen.greys)
    return replace(model, landmarks=Landmarks(seen.greys, peaks, seen.shares, roughness(sample)))


def follow(model: Model, sample: EncodedSample, seed: int, earlier: Move | None = None) -> Followed:
    """The model itself, unless the greys have clearly moved. Its blur and noise are this scan's.

    `earlier` is the move at the time point before, which this one is likely to resemble.
    """
    if not (model.landmarks or model.boundary):
        return Followed(model)
    here, contrast = replace(model, grey_scales=sample.scales), model.contrast
    seen = first = _look(sample, here)
    greys, even = _expected_greys(model), np.ones(model.classes)
    own = model.landmarks or Landmarks(greys, greys[:, None], even, roughness(sample))
    least = UNMOVED if model.landmarks else UNMOVED_WITHOUT_LANDMARKS
    least = max(least, STANDARD_ERRORS * float(np.linalg.norm(seen.error / contrast)))
    distance = seen.length(seen.greys - own.greys)
    # Most voxels, in classes near their places, are no chance. Any others are then a new phase.
    is_near = distance < max(NEAR, least) and np.minimum(seen.shares, own.shares).sum() > 0.5
    if distance > least or not is_near:
        unmoved = Move(np.ones_like(contrast), np.zeros_like(contrast)), False
        move, is_ambiguous = unmoved if is_near else match_peaks(own, contrast, sample, earlier)
        for _ in range(MOST_ROUNDS):
            seen = _look(sample, _moved(model, move, sample.scales))
            before, move = move, _regressed(own.greys, seen, move)
            if seen.length(move(own.greys) - before(own.greys)) < UNMOVED / 10:
                break
        if first.length(move(own.greys) - own.greys, seen.weights) > least:
            moved = _as_scanned(_moved(model, move, sample.scales), sample, seen, seed, True)
            # Without its own peaks, a model may take a broad phase for its neighbour.
            return Followed(moved, move, is_ambiguous or not model.landmarks)
    has_changed = bool(model.landmarks and np.abs(first.shares - own.shares).max() > CHANGED_SHARE)
    here = _as_scanned(here, sample, first, seed, has_changed)
    return Followed(replace(here, grey_scales=model.grey_scales))


def _moved(model: Model, move: Move, scales: tuple[GreyScale, ...]) -> Model:
    gain, boundary = move.gain, model.boundary
    mixtures = tuple(
        Mixture(each.weights, move(each.means), each.covariances * np.outer(gain, gain))
        for each in model.mixtures
    )
    if boundary:
        boundary = replace(boundary, origin=move(boundary.origin), unit=gain * boundary.unit)
    return replace(model, grey_scales=scales, mixtures=mixtures, boundary=boundary, landmarks=None)


def _labelled(
    model: Model, sample: EncodedSample, codes: np.ndarray, with_chances: bool = False
) -> tuple[np.ndarray, np.ndarray | None]:
    labels = smap_labels(sample.level, model, codes)
    if not (boundary := model.boundary):
        return labels, None
    planes = Planes(boundary, model.grey_scales, evidence_for(model, codes), codes)
    whole = Box.whole(planes.shape)
    return labels, refine_block(boundary, planes, labels, (0, 0, 0), whole, with_chances)


def _look(sample: EncodedSample, model: Model) -> Seen:
    labels, (low, step) = _labelled(model, sample, sample.codes)[0], decoding(sample.scales).T
    noise = np.array([each.covariance.diagonal() / step**2 for each in model.mixtures])
    boundary = model.boundary
    blur, fringe = (boundary.blur**2, boundary.fringe) if boundary else (np.zeros(3), 0.0)
    scanner = imaging.Scanner(blur, (_expected_greys(model) - low) / step, noise, fringe)
    sites = _some_sites(sample, labels)
    classes, contrast = labels.take(sites) - 1, (model.contrast / step)[:, None]
    clean, codes = (
        each.reshape(len(step), -1)[:, sites]
        for each in (imaging.clean_scan(labels, scanner)[0], sample.codes)
    )
    # A phase that the model lacks must not drag a class with it.
    reach = np.maximum(STRANGE * np.sqrt(noise.T)[:, classes], contrast / 2)
    fits = (np.abs(codes - clean) < reach).all(axis=0)
    # Greys near an edge follow wherever the labels put it, so those inside a class count most.
    blurring = (((clean - scanner.means.T[:, classes]) / contrast) ** 2).sum(axis=0)
    insides = fits / (1 + blurring / INSIDE**2) ** 2
    residuals, total = insides * (codes - clean), partial(np.bincount, minlength=model.classes)
    sizes, shares = total(classes, insides) + 1e-9, total(classes, fits) / len(classes)
    greys = scanner.means + np.transpose([total(classes, row) / sizes for row in residuals])
    # Tiles differ by more than their noise, and another seed draws others.
    rows = np.unravel_index(sites, labels.shape)[1]
    groups = np.searchsorted([place.start[1] for place in sample.places], rows, "right")
    groups = groups if len(sample.places) > 1 else np.arange(len(sites))
    strays = [np.bincount(groups, row - insides * row.sum() / sizes.sum()) for row in residuals]
    error = step * np.linalg.norm(strays, axis=1) / sizes.sum()
    weights = sizes * (shares > LEAST_SHARE) + 1e-9
    return Seen(labels, scanner, low + step * greys, error, shares, weights, model.contrast)


def _expected_greys(model: Model) -> np.ndarray:
    if boundary := model.boundary:
        return boundary.origin + boundary.unit * boundary.centres
    return np.array([each.mean for each in model.mixtures])


def _regressed(landmarks: np.ndarray, seen: Seen, move: Move) -> Move:
    """The line through the classes' greys. Where they are too alike to give a gain, it stays."""
    weights = seen.weights / seen.weights.sum()
    old, new = weights @ landmarks, weights @ seen.greys
    inertia = LEAST_SHARE / 5 * (seen.contrast / move.gain) ** 2
    gain = (weights @ ((landmarks - old) * (seen.greys - new)) + inertia * move.gain) / (
        weights @ (landmarks - old) ** 2 + inertia
    )
    gain = gain.clip(move.gain / 2, 2 * move.gain)
    return Move(gain, new - gain * old)


def _as_scanned(
    model: Model, sample: EncodedSample, seen: Seen, seed: int, rebalance: bool
) -> Model:
    """With this scan's blur and noise, and the share of errors in a simulation of it.

    The boundary stage was balanced to keep the fractions of its own scan. `rebalance` does that
    again for this one, whose phases may meet each other in other proportions.
    """
    if not (boundary := model.boundary):
        return model
    truth, levels = seen.labels, [scale.levels for scale in sample.scales]
    fitted = imaging.fit_scanner(sample.codes, truth, seen.scanner, 2)
    noise = imaging.real_noise(sample.codes, truth, fitted)
    sources = imaging.noise_sources(truth != 0, np.random.default_rng([seed, 2]))
    scanner = seen.scanner._replace(noise=fitted.noise)
    simulated = imaging.simulate(imaging.clean_scan(truth, scanner), noise, sources, levels)
    labels, chances = _labelled(model, sample, simulated, rebalance)
    scanner = fitted.unbiased(scanner, imaging.fit_scanner(simulated, labels, scanner, 1))
    boundary = replace(
        boundary,
        blur=scanner.sigmas,
        fringe=scanner.fringe,
        noise=decoding(sample.scales)[:, 1] * np.sqrt(scanner.noise),
        simulated_error=np.count_nonzero(labels != truth) / np.count_nonzero(truth),
    )
    if chances is not None:
        sites, (*steps, last) = _some_sites(sample, truth), boundary.steps
        scores = np.log(chances.reshape(model.classes, -1)[:, sites] + 1e-6)
        lacking = np.subtract(
            *(imaging.class_sizes(each.take(sites), model.classes) for each in (truth, labels))
        )
        biases = last.biases + fraction_biases(scores - scores.max(axis=0), lacking)
        boundary = replace(boundary, steps=(*steps, replace(last, biases=biases)))
    return replace(model, boundary=boundary)


def _some_sites(sample: EncodedSample, labels: np.ndarray) -> np.ndarray:
    sites = np.flatnonzero(labels != 0)
    return sites[:: thinning_period(sample.level.shape, len(sites) // MOST_SITES)]
