"""Looks at a scan before it is labelled: what to leave out, and what to correct."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from smapdask.config.options import Options
from smapdask.fit.grey_scale import with_fine_steps
from smapdask.fit.sample import EncodedSample, Sample, draw_sample
from smapdask.fit.start import candidate_phases
from smapdask.geometry import Box, Triple
from smapdask.model import Model, decoded
from smapdask.runtime.runner import Runner
from smapdask.scanner.brightness import Brightness, no_shading
from smapdask.scanner.drift import fit_drift, shows_drift
from smapdask.scanner.masks import MASKS, OUTLINE
from smapdask.scanner.outliers import find_outliers
from smapdask.scanner.overview import overview
from smapdask.scanner.padding import Padding, find_padding
from smapdask.scanner.scan import Scan
from smapdask.scanner.shading import find_shading
from smapdask.volume import Volume

DRIFT_COLUMNS = 64**2
MOST_DRIFT_VALUES = 1 << 23


@dataclass
class Preparation:
    """`run` gives `scan` its corrections and any fitted `mask`, and lists them in `findings`."""

    runner: Runner
    scan: Scan
    options: Options
    classes: int | None
    saved: Model | None = None
    extra_boxes: list[Box] = field(default_factory=list)
    findings: dict[str, Any] = field(default_factory=dict)
    mask: Volume | None = None

    def run(self, mask_keyword: str | None = None) -> EncodedSample:
        runner, seed = self.runner, self.options.seed
        raw = draw_sample(runner, self.scan, seed, self.extra_boxes)
        if not self.options.paper and (padding := find_padding(*raw.cleaned(self.scan))):
            with_padding, self.scan = (raw, self.scan), self._corrected(padding=padding)
            raw = raw.topped_up(runner, self.scan, seed, self.extra_boxes)
            if mask_keyword not in MASKS and self._is_a_phase(padding, raw):
                raw, self.scan = with_padding
        may_outline = not (self.options.paper or self.scan.mask) and (
            not self.saved or self.saved.outlined
        )
        kind = MASKS.get(mask_keyword or (OUTLINE if may_outline else ""))
        if found := kind and kind.find(runner, self.scan, raw.encoded(self.scan), self.options):
            self.mask, self.scan = found[0], replace(self.scan, mask=found[0])
            self.findings |= found[1]
            raw = raw.under(self.scan).topped_up(runner, self.scan, seed, self.extra_boxes)
        if self.options.paper:
            return raw.encoded(self.scan)
        outliers = find_outliers(*raw.cleaned(self.scan), self.scan.image.shape)
        self.scan = self._corrected(outliers=outliers)
        sample = raw.encoded(self.scan, without_saturated=True)
        if sample.saturated and self._lacks_a_class(sample):
            return self._evened(raw, raw.encoded(self.scan))
        return self._evened(raw, sample)

    def _corrected(self, **changes: Any) -> Scan:
        return replace(self.scan, corrections=replace(self.scan.corrections, **changes))

    def _is_a_phase(self, padding: Padding, raw: Sample) -> bool:
        """Whether the user's class count, or the saved model, takes the padding for a class."""
        if not self.saved:
            return self._lacks_a_class(raw.encoded(self.scan))
        near = 3 * np.array([scale.least_spread for scale in self.saved.grey_scales])
        for mixture in self.saved.mixtures:
            main = mixture.weights.argmax()
            offsets = np.abs(mixture.means[main] - padding.values)
            if (np.maximum(offsets, np.sqrt(mixture.covariances[main].diagonal())) < near).all():
                return True
        return False

    def _lacks_a_class(self, sample: EncodedSample) -> bool:
        return bool(
            self.classes and candidate_phases(sample, self.classes).max() == self.classes - 1
        )

    def _evened(self, raw: Sample, sample: EncodedSample) -> EncodedSample:
        scales = tuple(map(with_fine_steps, sample.scales))
        middle = [np.median(channel[sample.valid][::7]) for channel in sample.codes]
        uneven = Brightness(decoded(sample.scales, np.array(middle)))
        for name, find in (("drift", self._find_drift), ("shading", self._find_shading)):
            if (found := find(sample, uneven.pivots)) is not None:
                uneven = replace(uneven, **{name: found})
                self.scan = self._corrected(uneven=uneven)
                sample = raw.encoded(self.scan, scales, without_saturated=sample.saturated)
        return sample

    def _find_drift(self, sample: EncodedSample, pivots: np.ndarray) -> np.ndarray | None:
        scales, (depth, height, width) = sample.scales, self.scan.image.shape
        drifts = [
            shows_drift(
                [channel[place.slices()] for place in sample.places], scale.span / scale.step
            )
            for channel, scale in zip(sample.codes, scales, strict=True)
        ]
        if not any(drifts):
            return None
        columns = min(DRIFT_COLUMNS, MOST_DRIFT_VALUES // (depth * len(scales)) + 1)
        stride = math.ceil(math.sqrt(height * width / columns))
        strides: Triple = (1, stride, stride)
        means = overview(self.runner, self.scan, scales, strides, 2, "Measuring the drift")
        table = np.tile([0.0, 1.0], (len(scales), depth, 1))
        for c in np.flatnonzero(drifts):
            found = fit_drift(
                scales[c].decode(means[c].reshape(depth, -1).astype(float)) - pivots[c]
            )
            if found is not None:
                table[c] = found
                self.findings["drift"] = max(
                    self.findings.get("drift", 0), float(found[:, 0].std() / scales[c].span)
                )
        return table if "drift" in self.findings else None

    def _find_shading(self, sample: EncodedSample, pivots: np.ndarray) -> np.ndarray | None:
        features, random = sample.features(1.0), np.random.default_rng([self.options.seed, 3])
        flat, fields = features.flatness > 0, []
        sites = sample.volume_sites(features.sites[flat])
        for scale, codes, pivot in zip(sample.scales, features.mean_codes, pivots, strict=True):
            found = find_shading(
                sites, scale.decode(codes[flat]), self.scan.image.level, pivot, random
            )
            fields.append(found.fields if found else no_shading())
            if found:
                self.findings["shading"] = max(self.findings.get("shading", 0), found.amplitude)
        return np.array(fields) if "shading" in self.findings else None
