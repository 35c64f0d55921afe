"""Opens the labels to measure, and settles which of them are the phase and which lie outside."""

import hashlib
import json
import math
from dataclasses import dataclass, field, replace
from typing import Any

from smapdask.config.measure_options import NO_OUTSIDE, WHOLE_NUMBER, MeasureOptions
from smapdask.config.options import Options
from smapdask.errors import InputError, reading
from smapdask.io.formats import is_path, name_of, open_volume
from smapdask.io.layout import SUMMARY, folder_of
from smapdask.io.places import place
from smapdask.measure.phase import Census, Phase
from smapdask.measure.thickness import LONGEST_AXIS
from smapdask.report.repeat import InMemory
from smapdask.result import Result
from smapdask.volume import Volume

BINARY = "The image has only two labels, so 0 is taken for a phase, and not for the outside."
EDITED = (
    "The labels no longer have the voxels that their summary counts. "
    "Unless you have edited them, check them with smapdask verify."
)


def digest_of(segmented: dict[str, Any]) -> str:
    """Tells whether a measurement is of the result with this summary, or of an earlier one."""
    return hashlib.sha256(json.dumps(segmented, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class MeasureRequest:
    """Labels that have been opened, and what is to be measured of them.

    Attributes:
        source: What the page calls the labels.
        segmented: The summary of the run that made them, if it was one of smapdask's.
    """

    labels: Volume
    source: str
    asked: MeasureOptions
    options: Options
    segmented: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, labels: Any, asked: MeasureOptions, options: Options) -> MeasureRequest:
        segmented = labels.summary() if isinstance(labels, Result) else {}
        labels = (labels.path or labels.volume) if segmented else labels
        source = str(labels) if is_path(labels) else InMemory("an array")
        volume = open_volume(labels, **options.for_reading())
        if is_path(labels) and (file := folder_of(place(labels)) / SUMMARY).is_file():
            with reading(file):
                stored = json.loads(file.read_bytes())
            segmented = stored if {"smapdask", "names"} <= set(stored) else {}
        if volume.channels > 1:
            raise InputError(
                f"{name_of(labels)} has {volume.channels} channels, and labels have one: "
                "choose it with --channel"
            )
        if max(volume.shape) > LONGEST_AXIS or math.prod(volume.shape) == 1:
            raise InputError(
                f"cannot measure an image of shape {volume.shape}: "
                f"its longest axis must have 2 to {LONGEST_AXIS:,} voxels"
            )
        request = cls(volume, source, asked, options, segmented)
        if (phase := request.phase).outside in phase.labels:
            raise InputError(f"label {phase.outside} cannot be both the phase and the outside")
        return request

    @property
    def names(self) -> list[str]:
        return list(self.segmented.get("names", ()))

    @property
    def phase(self) -> Phase:
        labels = tuple(sorted({each for word in self.asked.phase for each in self._labels(word)}))
        if self.asked.outside is None:
            return Phase(labels, None if 0 in labels and not self.names else 0)
        return Phase(labels, None if self.asked.outside == NO_OUTSIDE else self.asked.outside)

    @property
    def phase_name(self) -> str:
        names = dict(enumerate(self.names, start=1))
        return " + ".join(dict.fromkeys(names.get(k, f"label {k}") for k in self.phase.labels))

    @property
    def recipe(self) -> dict[str, Any]:
        return {"input": self.source} | self.asked.given() | self.options.deciding()

    def settled(self, census: Census) -> tuple[Phase, Census, list[str]]:
        """The phase and its census once the labels have been seen, and what was found."""
        phase, total = self.phase, math.prod(self.labels.shape)
        if not census.valid or not (census.voxels or self.names):
            raise InputError(
                f"no voxel has {self.phase_name}: "
                f"the labels run from {census.lowest} to {census.highest}"
            )
        is_open = self.asked.outside is None and not self.names
        if is_open and len(phase.labels) == 1 and census.voxels == census.valid < total:
            whole = replace(census, valid=total, box=self.labels.whole)
            return replace(phase, outside=None), whole, [BINARY]
        if census.valid == total:
            return replace(phase, outside=None), census, []
        share = 1 - census.valid / total
        finding = f"Label {phase.outside}, {share:.1%} of the image, is outside the specimen."
        return phase, census, [finding + " If it is a phase, pass --outside none." * is_open]

    def doubts(self, census: Census) -> list[str]:
        """A chunk that a stored result has lost would read as label 0."""
        counts = self.segmented.get("voxels")
        is_whole = tuple(self.segmented.get("shape", ())) == self.labels.shape
        if not (counts and is_whole and self.options.time is None and 0 not in self.phase.labels):
            return list(self.labels.notes)
        expected = sum(counts[label - 1] for label in self.phase.labels)
        return [*self.labels.notes, *[EDITED] * (expected != census.voxels)]

    def _labels(self, word: str) -> list[int]:
        if named := [label for label, name in enumerate(self.names, start=1) if name == word]:
            return named
        if WHOLE_NUMBER.fullmatch(word) and (not self.names or 0 <= int(word) <= len(self.names)):
            return [int(word)]
        if not self.names:
            raise InputError(f"these labels have no names: give a number, not {word!r}")
        known = ", ".join(f"{label} ({name})" for label, name in enumerate(self.names, start=1))
        raise InputError(f"there is no phase {word!r}: choose from {known}")
