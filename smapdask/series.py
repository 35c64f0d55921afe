"""What segmenting every time point gives back."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smapdask.io import layout
from smapdask.model import Model
from smapdask.report.repeat import title
from smapdask.report.series import Point, series_csv, series_page

if TYPE_CHECKING:
    import dask.array

TABLE = "fractions.csv"
# The keys of a time point's summary that hold for all. Each other key gets a list over time.
SHARED = ("version", "smapdask", "inputs", "shape", "offset", "spacing", "unit", "classes", "names")


@dataclass(frozen=True, eq=False)
class Series:
    """The labels of every time point of an image, by one model.

    Attributes:
        labels: uint8, with a leading axis of time.
        probabilities: float32 (time, class, ...), if they were asked for.
        fitted_at: The time point that the model was fitted on; None for a saved model.
        path: The OME-Zarr folder, if one was written.
    """

    labels: dask.array.Array
    probabilities: dask.array.Array | None
    model: Model
    fitted_at: int | None
    points: list[Point]
    recipe: dict[str, Any]
    path: Path | None = None

    @property
    def classes(self) -> int:
        return self.model.phase_count

    @property
    def names(self) -> tuple[str, ...]:
        return self.points[0].summary["names"]

    @property
    def fractions(self) -> list[list[float]]:
        """For each time point, each class's share of its valid voxels."""
        return [point.summary["fractions"] for point in self.points]

    @property
    def warnings(self) -> list[str]:
        return [f"Time {p.label}: {line}" for p in self.points for line in p.summary["warnings"]]

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON."""
        first = self.points[0].summary
        lists = {key: [point.summary[key] for point in self.points] for key in first}
        own = {"recipe": self.recipe, "times": len(self.points), "fitted_at": self.fitted_at}
        return lists | {key: first[key] for key in SHARED} | own | {"warnings": self.warnings}

    def files(self) -> dict[str, str]:
        names = {"labels": "0", "model": layout.MODEL, "summary": layout.SUMMARY}
        names |= {"report": layout.REPORT, "table": TABLE}
        if self.probabilities is not None:
            names["probabilities"] = f"{layout.PROBABILITIES}/0"
        return {key: str(self.path / name) for key, name in names.items()} if self.path else {}

    def table(self) -> str:
        """CSV, with a row for each class at each time."""
        return series_csv("time", self.points)

    def report(self) -> str:
        """An HTML page of the fractions against time."""
        return series_page(title(self.recipe), "Time point", self.points, has_one_model=True)

    def __repr__(self) -> str:
        return f"<smapdask.Series of shape {self.labels.shape}, with {self.classes} classes>"
