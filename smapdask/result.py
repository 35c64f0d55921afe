"""What a segmentation gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from smapdask.io.layout import MODEL, PROBABILITIES, SUMMARY, TRACES
from smapdask.model import Model
from smapdask.volume import Volume

if TYPE_CHECKING:
    import dask.array

SUMMARY_VERSION = 1


@dataclass(frozen=True, eq=False)
class Result:
    """Attributes:
    volume: The labels, with their voxel size.
    probability_volume: Each class's probability, if they were asked for.
    model: What gave them; pass it as `model` to label another scan alike.
    counts: Voxels with each label 0..K.
    means: Mean value (class, channel) of each class's voxels; NaN if it has none.
    spreads: Their standard deviation.
    unfit: The share of the valid voxels that are far from every class.
    findings: Counts of flawed voxels, and any shading, drift or cylinder that was found.
    changes: How far each pass over the volume moved the class means; 1 or less is converged.
    class_count: The evidence for the number of classes, if it was inferred.
    traces: For each chain of the sampler: k, the class parameters and the acceptance rates.
    warnings: What a reader of the fractions should know.
    path: The OME-Zarr folder, if one was written.
    """

    volume: Volume
    probability_volume: Volume | None
    model: Model
    counts: np.ndarray
    means: np.ndarray
    spreads: np.ndarray
    unfit: float
    findings: dict[str, Any]
    changes: list[float]
    class_count: dict[str, Any] | None
    traces: list[dict[str, Any]]
    warnings: list[str]
    path: Path | None = None

    @property
    def labels(self) -> "dask.array.Array":
        """uint8: 1..K by rising mean, and 0 for masked or non-finite voxels."""
        return self.volume.data

    @property
    def probabilities(self) -> "dask.array.Array | None":
        """float32, with a leading axis of classes; 0 where the label is."""
        volume = self.probability_volume
        return volume.data.reshape(self.classes, *self.labels.shape) if volume else None

    @property
    def classes(self) -> int:
        return self.model.classes

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names or tuple(f"class {k + 1}" for k in range(self.classes))

    @property
    def fractions(self) -> list[float]:
        """Each class's share of the valid voxels."""
        return (self.counts[1:] / self.counts[1:].sum()).tolist()

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return {
            "version": SUMMARY_VERSION,
            "shape": self.volume.shape,
            "spacing": self.volume.spacing,
            "unit": self.volume.unit,
            "classes": self.classes,
            "names": self.names,
            "fractions": self.fractions,
            "voxels": self.counts[1:].tolist(),
            "excluded_voxels": int(self.counts[0]),
            "means": _or_null(self.means),
            "spreads": _or_null(self.spreads),
            "unfit": self.unfit,
            "findings": self.findings,
            "converged": self.changes[-1] <= 1 if self.changes else None,
            "changes": self.changes,
            "class_count": self.class_count,
            "warnings": self.warnings,
        }

    def files(self) -> dict[str, str]:
        names = {"labels": "0", "model": MODEL, "report": SUMMARY}
        if self.probability_volume:
            names["probabilities"] = f"{PROBABILITIES}/0"
        if self.traces:
            names["traces"] = TRACES
        return {key: str(self.path / name) for key, name in names.items()} if self.path else {}

    def __repr__(self) -> str:
        fractions = ", ".join(f"{fraction:.2%}" for fraction in self.fractions)
        return f"<smapdask.Result of shape {self.volume.shape}: {fractions}>"


def _or_null(values: np.ndarray) -> list[Any]:
    return np.where(np.isnan(values), np.array(None), values).tolist()
