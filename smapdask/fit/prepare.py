"""Looks at a scan before it is labelled: what to leave out, and what to correct."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from smapdask.config.options import Options
from smapdask.fit.first_model import distinct_values
from smapdask.fit.greys import Greys
from smapdask.fit.joint_search import JointSearch
from smapdask.fit.sample import EncodedSample, Sample, draw_sample
from smapdask.fit.search import Search, search_classes
from smapdask.geometry import Box
from smapdask.model import Model
from smapdask.runtime.runner import Runner
from smapdask.scanner import jitter, shine
from smapdask.scanner.blank_slices import find_blanks
from smapdask.scanner.drift import steps
from smapdask.scanner.masks import MASKS, OUTLINE
from smapdask.scanner.outliers import find_outliers
from smapdask.scanner.padding import Padding, find_padding
from smapdask.scanner.scan import Scan, inside
from smapdask.scanner.spill import find_spill
from smapdask.volume import Volume

FEW_VALUES = 8


@dataclass
class Preparation:
    """`run` gives `scan` its corrections and any fitted `mask`, and lists them in `findings`.

    Flaws are found together with classes, and `search` has those.
    """

    runner: Runner
    scan: Scan
    options: Options
    classes: int | None
    saved: Model | None = None
    extra_boxes: list[Box] = field(default_factory=list)
    findings: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    mask: Volume | None = None
    search: Search | None = None
    has_steps: bool = False

    def run(self, mask_keyword: str | None = None) -> EncodedSample:
        raw = draw_sample(self.runner, self.scan, self.options.seed, self.extra_boxes)
        if self.options.paper:
            return self._masked(raw, mask_keyword).encoded(self.scan)
        raw = self._without_blanks(raw, may_be_a_phase=mask_keyword not in MASKS)
        may_outline = not self.scan.mask and (not self.saved or self.saved.outlined)
        return self._evened(self._masked(raw, mask_keyword or (OUTLINE if may_outline else None)))

    def _without_blanks(self, raw: Sample, may_be_a_phase: bool) -> Sample:
        blanks, columns = find_blanks(self.runner, self.scan, raw)
        self.has_steps = len(raw.boxes) > 1 and columns.size > 0 and steps(columns) is not None
        if blanks:
            self.scan = self._corrected(blanks=blanks)
            self.findings |= blanks.findings
        if padding := find_padding(*raw.cleaned(self.scan)):
            with_padding, self.scan = (raw, self.scan), self._corrected(padding=padding)
            raw = self._topped_up(raw)
            if may_be_a_phase and self._is_a_phase(padding, raw):
                raw, self.scan = with_padding
        return raw

    def _masked(self, raw: Sample, keyword: str | None) -> Sample:
        kind = MASKS.get(keyword or "")
        found = (
            kind.find(self.runner, self.scan, raw.encoded(self.scan), self.options)
            if kind
            else None
        )
        self.warnings += [found.warning] if found is not None and found.warning else []
        if not found:
            return raw
        self.mask, self.scan = found.mask, replace(self.scan, mask=found.mask)
        self.findings |= found.findings
        return self._topped_up(raw.under(self.scan))

    def _topped_up(self, raw: Sample) -> Sample:
        return raw.topped_up(self.runner, self.scan, self.options.seed, self.extra_boxes)

    def _evened(self, raw: Sample) -> EncodedSample:
        if self.scan.mask and not self.mask:
            tiles = ((tile[0].values, inside(tile[1].values)) for tile in raw.patches)
            if spill := find_spill(tiles, self.scan.image.level):
                self.scan, self.findings["spill"] = self._corrected(spill=spill), max(spill.sigmas)
        outliers = find_outliers(*raw.cleaned(self.scan), self.scan.image.shape)
        self.scan = self._corrected(outliers=outliers)
        sample = raw.encoded(self.scan, without_saturated=True)
        if len(distinct_values(sample, FEW_VALUES)):  # it is segmented already, and has no flaws
            return raw.encoded(self.scan)
        joint = JointSearch(self.runner, self.scan, sample, self.has_steps)
        self.search = joint.run()
        if sample.saturated and self.search.winner().count + 1 == self.classes:
            sample = raw.encoded(self.scan)  # the saturated voxels are the class that is lacking
            joint = JointSearch(self.runner, self.scan, sample, self.has_steps)
            self.search = joint.run()
        if brightness := joint.brightness:
            self.scan = self._corrected(uneven=brightness)
            self.findings |= brightness.sizes()
            sample = raw.encoded(self.scan, brightness.scales, without_saturated=sample.saturated)
        if jump := jitter.jitter(sample.codes[0][place.slices()] for place in sample.places):
            self.warnings.append(jitter.WARNING.format(jump))
        if found := joint.shine(self.search):
            self.scan, self.search = self._corrected(shine=found), None
            self.findings[shine.FINDING] = abs(found.delay)
            self.warnings.append(shine.WARNING.format(abs(found.delay) + 1))
            sample = raw.encoded(self.scan, sample.scales, without_saturated=sample.saturated)
        return sample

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
        if not self.classes:
            return False
        search = search_classes(self.runner.on_threads(), Greys.of(sample.codes, sample.level))
        return search.winner().count == self.classes - 1
