"""What the tables and the report are made from. None of it grows with the volume but `profiles`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smapdask.fit.rivals import Rival
from smapdask.geometry import Level
from smapdask.measure.pictures import Picture
from smapdask.model import Model
from smapdask.scanner.brightness import Brightness


@dataclass(frozen=True, eq=False)
class Exhibits:
    """What the report shows beside the summary.

    Attributes:
        pictures: A few planes along each axis.
        histograms: Counts (channel, class, grey code).
        uneven: The shading and drift that were taken out, if any.
        model: As it fits this scan, with one class a phase.
        rare: A plane through each rare class, by its label.
        rivals: The counts of classes that were compared, on one plane of the sample.
    """

    pictures: list[Picture]
    histograms: np.ndarray
    uneven: Brightness | None
    model: Model | None = None
    rare: dict[int, Picture] = field(default_factory=dict)
    rivals: list[Rival] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Contents:
    """`Result` says what each is."""

    summary: dict[str, Any]
    level: Level
    model: Model
    profiles: np.ndarray
    traces: list[dict[str, Any]]
    exhibits: Exhibits

    @property
    def slice_fractions(self) -> np.ndarray:
        """(z, class); NaN for a slice without valid voxels."""
        with np.errstate(invalid="ignore"):
            return self.profiles / self.profiles.sum(axis=1, keepdims=True)

    @property
    def has_jumped(self) -> bool:
        """Whether a chain split or merged classes."""
        return any(len(set(trace["k"])) > 1 for trace in self.traces)
