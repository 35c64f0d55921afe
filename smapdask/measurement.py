"""`measure`: its options, and what it gives back."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smapdask.api import computing
from smapdask.config.measure_options import MeasureOptions
from smapdask.config.options import Options
from smapdask.errors import InputError
from smapdask.io.formats import open_volume
from smapdask.io.layout import REPORT, SUMMARY, is_label_file
from smapdask.io.places import place, temporary_folder
from smapdask.job.execution import Work, perform
from smapdask.job.measuring import needs_of, run
from smapdask.job.measuring_request import MeasureRequest
from smapdask.job.plan import plan_for
from smapdask.report.measured_files import MAP, MEASURED, OBJECTS
from smapdask.runtime.progress import Progress

if TYPE_CHECKING:
    import dask.array


@dataclass(frozen=True, eq=False)
class Measurement:
    """What was measured of one phase. Each key of its `summary()` is also an attribute.

    Attributes:
        path: The folder with the tables, the report and any maps.
    """

    path: Path
    _summary: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        """Plain values for JSON, and the paths of the files."""
        names = {"summary": MEASURED, "report": REPORT}
        names |= {"table": OBJECTS} if "objects" in self._summary else {}
        for name in self._summary["recipe"].get("maps", ()):
            names |= {f"{name}_map": MAP.format(name)} if self._has_map(name) else {}
        return {key: str(self.path / name) for key, name in names.items()} | self._summary

    def map(self, name: str) -> dask.array.Array:
        """The map of "objects" or of "thickness", if it was asked for."""
        if not self._has_map(name):
            raise InputError(f"there is no map of {name}: ask for it with maps={name!r}")
        return open_volume(self.path / MAP.format(name) / "0").data

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (summary := self.summary()):
            raise AttributeError(f"{name} is not among what was measured")
        return summary[name]

    def __getitem__(self, name: str) -> Any:
        return self.summary()[name]

    def __repr__(self) -> str:
        return f"<smapdask.Measurement of {self.phase} ({self.fraction:.2%}) in {self.path}>"

    def _has_map(self, name: str) -> bool:
        return (self.path / MAP.format(name)).exists()


def measure(
    labels: Any,
    phase: str | int | Sequence[str | int],
    *,
    output: str | PathLike[str] | None = None,
    connectivity: int = MeasureOptions.connectivity,
    outside: int | str | None = MeasureOptions.outside,
    only: str | Sequence[str] = MeasureOptions.only,
    maps: str | Sequence[str] = MeasureOptions.maps,
    ome_version: str = Options.ome_version,
    spacing: Sequence[float] | float | None = Options.spacing,
    unit: str | None = Options.unit,
    channel_axis: int | None = Options.channel_axis,
    channel: int | None = Options.channel,
    time: int | str | None = Options.time,
    dataset: str | None = Options.dataset,
    crop: Any = Options.crop,
    shape: Any = Options.shape,
    dtype: Any = Options.dtype,
    chunks: int | None = Options.chunks,
    workers: int | None = Options.workers,
    memory: int | str | None = Options.memory,
    scheduler: str | None = Options.scheduler,
    cluster: str | None = Options.cluster,
    scratch: str | None = Options.scratch,
    overwrite: bool = Options.overwrite,
    progress: Progress | None = None,
) -> Measurement:
    """Measure the objects, the connectivity and the local thickness of one phase.

    No number depends on `chunks`, `workers` or the scheduler. Options that are not listed here
    are those of `segment`.

    Args:
        labels: A `Result`, or the path or array of any image of labels.
        phase: Its name or its label. Several are measured as one.
        output: A folder to write. The same call resumes a stopped run. Without it, the files go
            to a temporary folder that lasts until Python exits.
        connectivity: 6 joins voxels by their faces, and 26 also by their edges and corners.
        outside: The label of what is not the specimen, or "none". By default it is 0, unless
            that is the phase, or the only other label of an image that smapdask did not make.
        only: Some of "objects", "thickness" and "scatter".
        maps: "objects" and "thickness" also write each voxel's object number or thickness.

    Raises:
        InputError: For wrong arguments or input. Nothing has been written then.
    """
    given = locals()
    asked = MeasureOptions(**{each.name: given[each.name] for each in fields(MeasureOptions)})
    options = Options(
        **{each.name: given[each.name] for each in fields(Options) if each.name in given}
    )
    request = MeasureRequest.open(labels, asked, options)
    if output is None:
        output = temporary_folder(place(options.scratch or tempfile.gettempdir())) / "measured"
    elif is_label_file(place(output)):
        raise InputError(f"measurements go into a folder, and {output} is named like an image")
    elif (place(output) / SUMMARY).exists():
        raise InputError(f"{output} holds a segmentation: name another folder for measurements")
    identity = "measure", request.recipe, request.names
    plan = partial(plan_for, needs_of(request), options)
    work = Work(options, [request.labels], identity, plan, partial(run, request))
    with computing(report := progress or Progress()):
        summary = perform(work, place(output), report)
    return Measurement(place(output).absolute(), summary)
