"""What a segmentation gives back."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from smapdask import __version__
from smapdask.io.layout import (
    MODEL,
    PROBABILITIES,
    REPORT,
    SUMMARY,
    TRACES,
    folder_of,
    is_label_file,
)
from smapdask.measure.interfaces import voxel_measure
from smapdask.model import Model
from smapdask.report.contents import Contents, Exhibits
from smapdask.report.repeat import located
from smapdask.volume import Volume

if TYPE_CHECKING:
    import dask.array

SUMMARY_VERSION = 1


@dataclass(frozen=True, eq=False)
class Result:
    """The labels of an image, and all that was measured of them.

    Attributes:
        volume: The labels, with their voxel size.
        probability_volume: Each class's probability, if they were asked for.
        model: What gave them; pass it as `model` to label another scan alike.
        counts: Voxels with each label 0..K.
        intervals: (class, low or high) for the fractions.
        interfaces: The area (class, class) between two classes, in the voxel size's unit.
        profiles: The voxels (z, class) in each slice.
        means: Mean value (class, channel) of each class's voxels; NaN if it has none.
        spreads: Their standard deviation.
        unfit: The share of the valid voxels that are far from every class.
        findings: Counts of flawed voxels, and any flaw or mask that was found.
        changes: How far each pass over the volume moved the class means; 1 or less is converged.
        class_count: The evidence for the number of classes, if it was inferred.
        traces: For each chain of the sampler: k, the class parameters and the acceptance rates.
        warnings: What a reader of the fractions should know.
        recipe: The input, and each option that decided the labels and was not the default.
        exhibits: What else the report shows.
        path: The OME-Zarr folder or the label file, if one was written.
        folder: Where the run was started, which the recipe's paths are relative to.
        saver: Does the work of `save`. It is a job, and jobs lie above results.
    """

    volume: Volume
    probability_volume: Volume | None
    model: Model
    counts: np.ndarray
    intervals: np.ndarray
    interfaces: np.ndarray
    profiles: np.ndarray
    means: np.ndarray
    spreads: np.ndarray
    unfit: float
    findings: dict[str, Any]
    changes: list[float]
    class_count: dict[str, Any] | None
    traces: list[dict[str, Any]]
    warnings: list[str]
    recipe: dict[str, Any]
    exhibits: Exhibits
    path: Path | None = None
    folder: str = field(default_factory=os.getcwd)
    saver: Callable[[Result, Any, bool], Result] | None = None

    @property
    def labels(self) -> dask.array.Array:
        """uint8: 1..K by rising mean, and 0 for masked or non-finite voxels."""
        return self.volume.data

    @property
    def probabilities(self) -> dask.array.Array | None:
        """float32, with a leading axis of classes; 0 where the label is."""
        volume = self.probability_volume
        return volume.data.reshape(self.classes, *self.labels.shape) if volume else None

    @property
    def classes(self) -> int:
        return self.model.phase_count

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names or tuple(f"class {k + 1}" for k in range(self.classes))

    @property
    def fractions(self) -> list[float]:
        """Each class's share of the valid voxels."""
        return (self.counts[1:] / self.counts[1:].sum()).tolist()

    @property
    def volumes(self) -> list[float]:
        """In the voxel size's unit. Those of a 2D image are areas, and its interfaces lengths."""
        return (self.counts[1:] * voxel_measure(self.volume.level)).tolist()

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON."""
        areas, valid = self.interfaces.tolist(), sum(self.volumes)
        interfaces = [
            {"classes": [a + 1, b + 1], "area": areas[a][b], "area_per_volume": areas[a][b] / valid}
            for a, b in itertools.combinations(range(self.classes), 2)
        ]
        return {
            "version": SUMMARY_VERSION,
            "smapdask": __version__,
            "recipe": self.recipe,
            "inputs": located(self.recipe, self.folder),
            "shape": self.volume.shape,
            "offset": self.volume.offset,
            "spacing": self.volume.spacing,
            "unit": self.volume.unit,
            "classes": self.classes,
            "names": self.names,
            "fractions": self.fractions,
            "intervals": self.intervals.tolist(),
            "voxels": self.counts[1:].tolist(),
            "excluded_voxels": int(self.counts[0]),
            "volumes": self.volumes,
            "surfaces": self.interfaces.sum(axis=1).tolist(),
            "specific_surfaces": (self.interfaces.sum(axis=1) / valid).tolist(),
            "interfaces": interfaces,
            "means": _or_null(self.means),
            "spreads": _or_null(self.spreads),
            "unfit": self.unfit,
            "findings": self.findings,
            "converged": self.changes[-1] <= 1 if self.changes else None,
            "changes": self.changes,
            "class_count": self.class_count,
            "warnings": self.warnings,
        }

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> Result:
        """Write all that `output=path` would have, and return the result that reads from there."""
        assert self.saver, "results come from smapdask.segment"
        return self.saver(self, path, overwrite)

    def files(self) -> dict[str, str]:
        if not self.path:
            return {}
        names = {"labels": "0", "model": MODEL, "summary": SUMMARY, "report": REPORT}
        if self.probability_volume:
            names["probabilities"] = f"{PROBABILITIES}/0"
        if self.traces:
            names["traces"] = TRACES
        paths = {key: str(folder_of(self.path) / name) for key, name in names.items()}
        return paths | {"labels": str(self.path)} if is_label_file(self.path) else paths

    def contents(self) -> Contents:
        """All that the tables and the report need."""
        level, model = self.volume.level, self.exhibits.model or self.model
        return Contents(self.summary(), level, model, self.profiles, self.traces, self.exhibits)

    def report(self) -> str:
        """The HTML report, also for a result without an `output`."""
        from smapdask.report.page import report_page

        return report_page(self.contents())

    def _repr_html_(self) -> str:
        from smapdask.report.page import notebook_fragment

        return notebook_fragment(self.contents())

    def __repr__(self) -> str:
        fractions = ", ".join(f"{fraction:.2%}" for fraction in self.fractions)
        return f"<smapdask.Result of shape {self.volume.shape}: {fractions}>"


def _or_null(values: np.ndarray) -> list[Any]:
    return np.where(np.isnan(values), np.array(None), values).tolist()
