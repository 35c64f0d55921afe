"""Calibrates a model without labels, on scans simulated from its own answer.

Each round fits the scanner to the current labels, simulates a scan of them, learns the boundary
stage on that scan, whose truth is known, and applies it to the real sample.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from smapdask.boundary.apply import Planes, refine_block
from smapdask.boundary.train import Effort, Starts, Trainer
from smapdask.fit.engines import class_statistics
from smapdask.fit.sample import EncodedSample
from smapdask.fit.shells import without_shells
from smapdask.geometry import Box
from smapdask.model import Boundary, Mixture, Model, decoding
from smapdask.runtime.runner import Runner
from smapdask.scanner.imaging import (
    Scanner,
    class_sizes,
    clean_scan,
    first_scanner,
    fit_scanner,
    noise_sources,
    real_noise,
    simulate,
)
from smapdask.smap.likelihood import evidence_for

SETTLED_SHARE = 0.005  # of the smallest class; with fewer errors, more rounds gain nothing
CLEARLY = 1.02  # two trainings differ by about 1% by chance
GREY_LIMIT = 4.0  # standard deviations beyond the outermost classes

# (model, grey codes) -> labels
Engine = Callable[[Model, np.ndarray], np.ndarray]


class SelfCalibration:
    def __init__(
        self,
        runner: Runner,
        sample: EncodedSample,
        model: Model,
        labels: np.ndarray,
        kept_apart: Callable[[np.ndarray], np.ndarray],
        seed: int,
    ) -> None:
        self.sample, self.model, self.labels = sample, model, labels
        self.runner, self.starts = runner, Starts()
        self.kept_apart, self.fractions = kept_apart, list[np.ndarray]()
        self.random = np.random.default_rng([seed, 2])
        low, step = decoding(self.model.grey_scales).T
        means = np.array([(mixture.mean - low) / step for mixture in model.mixtures])
        noise = np.array([mixture.covariance.diagonal() / step**2 for mixture in model.mixtures])
        guess = Scanner(0.3 * (np.array(labels.shape) > 1), means, noise)
        self.scanner = first_scanner(sample.codes, labels, guess)
        self.sources = noise_sources(labels != 0, self.random)
        self.last_simulation: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def is_settled(self) -> bool:
        counts, boundary = class_sizes(self.labels, self.model.classes), self.model.boundary
        return bool(
            boundary and boundary.simulated_error * counts.sum() < SETTLED_SHARE * counts.min()
        )

    def remove_shells(self) -> None:
        self.labels = without_shells(self.sample.codes, self.labels, self.scanner)

    def round(self, engine: Engine, effort: Effort, variants: Sequence[Model] = ()) -> None:
        """Of any `variants` of the model, the first is kept unless another makes fewer errors.

        The engine labels the real sample only when it is given some, so a new engine needs them.
        """
        codes, simulated, boundary = self.sample.codes, self._simulated(), self._untrained()
        planes, trials = self._planes(boundary, simulated), list[Any]()
        for model in variants or [self.model]:
            first = engine(model, simulated)
            trainer = Trainer(self.runner, planes, self.sample.level, first, self.labels)
            steps = tuple(trainer.train(effort, self.random, self.starts))
            error = trainer.errors / np.count_nonzero(self.labels)
            trials.append((error * (CLEARLY if trials else 1), error, steps, model, trainer.labels))
            del trainer
        _, error, steps, self.model, labels = min(trials, key=operator.itemgetter(0))
        if variants:
            self.engine_labels = engine(self.model, codes)
        self.last_simulation = simulated, labels
        boundary = replace(boundary, steps=steps, simulated_error=error)
        self.labels = self._refined(boundary, self._planes(boundary, codes), self.engine_labels)
        self.model = replace(self.model, boundary=boundary)
        sizes = class_sizes(self.labels, self.model.classes)
        self.fractions.append(sizes / sizes.sum())

    def _simulated(self) -> np.ndarray:
        """Fit the scanner anew, and scan the labels with it."""
        codes, truth, scales = self.sample.codes, self.labels, self.model.grey_scales
        scans = [(codes, truth), *filter(None, [self.last_simulation])]
        fitted, *recovered = self.runner.map(
            lambda scan: fit_scanner(*scan, self.scanner, 1), scans
        )
        scanner = fitted.unbiased(self.scanner, *recovered) if recovered else fitted
        low, step = decoding(scales).T
        self.scanner = scanner._replace(
            means=(self.kept_apart(low + step * scanner.means) - low) / step
        )
        jobs: list[Callable[[], Any]] = [
            partial(clean_scan, truth, self.scanner),
            partial(real_noise, codes, truth, fitted),
        ]
        clean, noise = self.runner.map(operator.call, jobs)
        return simulate(clean, noise, self.sources, [scale.levels for scale in scales])

    def _refined(self, boundary: Boundary, planes: Planes, labels: np.ndarray) -> np.ndarray:
        """In two halves along y, each on its own copy of the labels."""
        depth, height, width = planes.shape
        cuts = itertools.pairwise(sorted({0, height // 2, height}))

        def half(rows: tuple[int, int]) -> np.ndarray:
            box, own = Box((0, rows[0], 0), (depth, rows[1], width)), labels.copy()
            refine_block(boundary, planes, own, (0, 0, 0), box, False)
            return own[box.slices()]

        return np.concatenate(self.runner.map(half, list(cuts)), axis=1)

    def refit_mixtures(self, components: Sequence[Mixture | None]) -> None:
        """Only once: mixtures and boundaries that follow each other drift on uneven phases."""
        model, statistics = self.model, class_statistics(self.model, self.sample.codes, self.labels)
        self.model = replace(model, mixtures=statistics.refitted(model, starts=components))

    def _planes(self, boundary: Boundary, codes: np.ndarray) -> Planes:
        return Planes(boundary, self.model.grey_scales, evidence_for(self.model, codes), codes)

    def _untrained(self) -> Boundary:
        (low, step), (_, means, noise, _) = decoding(self.model.grey_scales).T, self.scanner
        origin = means.mean(axis=0)
        unit = np.maximum(np.sqrt(noise.mean(axis=0)), np.ptp(means, axis=0) / 6)
        centres, reach = (means - origin) / unit, GREY_LIMIT * np.sqrt(noise) / unit
        # Noise that channels share is worth less than noise of their own.
        pooled = np.mean([mixture.covariance for mixture in self.model.mixtures], axis=0)
        spreads = np.sqrt(pooled.diagonal())
        loadings = centres @ np.linalg.inv(pooled / np.outer(spreads, spreads))
        loadings *= np.abs(centres).max() / max(np.abs(loadings).max(), 1e-12)
        limits = np.array([(centres - reach).min(axis=0), (centres + reach).max(axis=0)])
        return Boundary(
            origin=low + step * origin,
            unit=step * unit,
            limits=limits,
            centres=centres,
            loadings=loadings,
            steps=(),
            blur=self.scanner.sigmas,
            noise=step * np.sqrt(noise),
            simulated_error=0.0,
            fringe=self.scanner.fringe,
        )
