"""Calibrates a model without labels, on scans simulated from its own answer.

Each round fits the scanner to the current labels, simulates a scan of them, learns the boundary
stage on that scan, whose truth is known, and applies it to the real sample.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from smapdask.geometry import Box
from smapdask.kernels.lattice import Lattice
from smapdask.model import Boundary, Model, decoding
from smapdask.runtime.runner import Runner
from smapdask.stages.boundary.apply import Planes, refine_block
from smapdask.stages.boundary.scanner import Scanner, fit_scanner, simulate
from smapdask.stages.boundary.shells import without_shells
from smapdask.stages.boundary.train import Effort, Trainer
from smapdask.stages.likelihood import evidence_for
from smapdask.stages.samples import EncodedSample
from smapdask.stages.statistics import measure_classes

SETTLED_SHARE = 0.005  # of the smallest class; with fewer errors, more rounds gain nothing
GREY_LIMIT = 4.0  # standard deviations beyond the outermost classes

# (model, grey codes) -> (an engine's labels, the model with what the engine learned from them)
Engine = Callable[[Model, np.ndarray], tuple[np.ndarray, Model]]
# (model, simulated codes, their truth) -> the model with the engine's best settings
Tuner = Callable[[Model, np.ndarray, np.ndarray], Model]


class SelfCalibration:
    def __init__(
        self,
        runner: Runner,
        sample: EncodedSample,
        model: Model,
        labels: np.ndarray,
        held_back: Callable[[np.ndarray], np.ndarray],
        seed: int,
    ) -> None:
        self.sample, self.model, self.labels = sample, model, labels
        self.runner, self.starts = runner, dict[int, np.ndarray]()
        self.held_back = held_back
        self.random = np.random.default_rng([seed, 2])
        low, step = decoding(self.model.grey_scales).T
        means = np.array([(mixture.mean - low) / step for mixture in model.mixtures])
        noise = np.array([mixture.covariance.diagonal() / step**2 for mixture in model.mixtures])
        guess = Scanner(0.3 * (np.array(labels.shape) > 1), means, noise)
        self.scanner = fit_scanner(sample.codes, labels, guess, 2, self.random)
        self.recovered: Scanner | None = None

    @property
    def is_settled(self) -> bool:
        counts, boundary = np.bincount(self.labels.reshape(-1))[1:], self.model.boundary
        return bool(
            boundary and boundary.simulated_error * counts.sum() < SETTLED_SHARE * counts.min()
        )

    def remove_shells(self) -> None:
        self.labels = without_shells(self.sample.codes, self.labels, self.scanner)

    def round(self, engine: Engine, effort: Effort, tune: Tuner | None = None) -> None:
        codes, truth = self.sample.codes, self.labels
        if not self.recovered:
            # Only once: mixtures and boundaries that follow each other drift on uneven phases.
            self._refit_mixtures()
        fitted = fit_scanner(codes, truth, self.scanner, 1, self.random)
        self.scanner = fitted.unbiased(self.scanner, self.recovered) if self.recovered else fitted
        low, step = decoding(self.model.grey_scales).T
        means = (self.held_back(low + step * self.scanner.means) - low) / step
        self.scanner = self.scanner._replace(means=means)
        levels = np.array([scale.levels for scale in self.model.grey_scales])[:, None, None, None]
        simulated = simulate(codes, truth, fitted, self.scanner, self.random)
        simulated = np.clip(simulated + 0.5, 1, levels).astype(np.uint16) * (truth != 0)
        if tune:
            self.model = tune(self.model, simulated, truth)

        boundary = self._untrained()
        (first, _), real = self.runner.map(partial(engine, self.model), [simulated, codes])
        trainer = Trainer(
            self.runner, self._planes(boundary, simulated), self.sample.level, first, truth
        )
        steps, answer = trainer.train(effort, self.random, self.starts), trainer.labels()
        error = np.count_nonzero(answer != truth) / np.count_nonzero(truth)
        boundary = replace(boundary, steps=tuple(steps), simulated_error=error)
        planes, (self.labels, self.model) = self._planes(boundary, codes), real
        whole = Box.whole(planes.shape)
        jobs: list[Callable[[], Any]] = [
            partial(fit_scanner, simulated, answer, self.scanner, 1, self.random),
            partial(refine_block, boundary, planes, self.labels, whole.start, whole, False),
        ]
        self.recovered, _ = self.runner.map(operator.call, jobs)
        self.model = replace(self.model, boundary=boundary)

    def _refit_mixtures(self) -> None:
        model, shape = self.model, self.sample.level.shape
        statistics = measure_classes(
            self.sample.codes, Lattice.of(self.labels), (0, 0, 0), Box.whole(shape), shape,
            model.classes, model.grey_scales,
        )  # fmt: skip
        self.model = replace(model, mixtures=statistics.refitted(model))

    def _planes(self, boundary: Boundary, codes: np.ndarray) -> Planes:
        return Planes(boundary, self.model.grey_scales, evidence_for(self.model, codes), codes)

    def _untrained(self) -> Boundary:
        (low, step), (_, means, noise) = decoding(self.model.grey_scales).T, self.scanner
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
        )
