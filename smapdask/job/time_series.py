"""Segments every time point of an image with one model, into one OME-Zarr with a time axis."""

import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from smapdask.config.options import MOST_CLASSES
from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.fit.peaks import Move
from smapdask.fit.phases import class_shares
from smapdask.geometry import Triple, shrunk
from smapdask.io import label_arrays, layout, ome_labels
from smapdask.io.formats import open_stored
from smapdask.io.lazy import LazyArray
from smapdask.io.own_arrays import dividing_chunk, own_array
from smapdask.io.places import write_whole
from smapdask.job.execution import Work, perform
from smapdask.job.outputs import every_second
from smapdask.job.plan import Plan, make_plan
from smapdask.job.saving import copied, copying_grid
from smapdask.job.steering import FOLLOWED
from smapdask.job.steps import Job, Request, fit_model
from smapdask.model import Model
from smapdask.report.panels import panels
from smapdask.report.series import Point
from smapdask.report.units import Units
from smapdask.result import Result
from smapdask.runtime.blocks import Read, Write
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.series import TABLE, Series
from smapdask.volume import Volume

MOST_PICTURES = 8

# (a time point, the series' model once there is one) -> what to do at that time
RequestAt = Callable[[int, Model | None], Request]


def segment_times(at: RequestAt, times: int, output: Path | None, progress: Progress) -> Series:
    first = at(0, None)
    scan, options = first.scan, first.options
    if output and layout.is_label_file(output):
        raise InputError(f"cannot write all time points to {output.name}: name it *.ome.zarr")
    if options.jumps_on_whole_volume:
        raise InputError("all time points share one model, so this chain needs --classes")
    voxel_bytes = 1 + 4 * (options.classes or MOST_CLASSES) * options.probabilities
    size = math.prod(scan.image.shape) * voxel_bytes

    def plan(*facts: Any) -> Plan:
        own = make_plan(scan, options, *facts)
        return replace(own, scratch_bytes=own.scratch_bytes + size)

    inputs, saved = [read.volume for read in scan.reads()], first.saved and first.saved.to_json()
    run = partial(_run, at, times, first)
    series = perform(
        Work(options, inputs, (first.recipe, saved), plan, run, times * size), output, progress
    )
    if not output:
        return series
    chances = series.probabilities is not None and output / layout.PROBABILITIES / "0"
    return replace(
        series,
        labels=_lazy(open_stored(output / "0", ReadOptions()).array),
        probabilities=_lazy(open_stored(chances, ReadOptions()).array) if chances else None,
        path=output.absolute(),
    )


def _run(at: RequestAt, times: int, first: Request, runner: Runner, folder: Path | None) -> Series:
    fitted_at, model, recipe = _fitting_point(at, times, first, runner), None, first.recipe
    points, stack = (
        dict[int, Point](),
        _Stack(replace(runner, edge=None), times, folder, first.options.ome_version),
    )
    pictured = np.linspace(0, times - 1, MOST_PICTURES).round()
    for time in dict.fromkeys([fitted_at or 0, *range(times)]):
        runner.progress.note(f"Time point {time} ({len(points) + 1} of {times}).")
        moved = time - 1 in points and points[time - 1].summary["findings"].get(FOLLOWED)
        earlier = Move(np.array(moved["gain"]), np.array(moved["offset"])) if moved else None
        request, waiting = replace(at(time, model), earlier=earlier), list[Volume]()
        job = Job(
            runner.with_nothing_held(), request, partial(_create_waiting, runner, request, waiting)
        )
        result = job.run(with_rare_planes=False)
        result = replace(result, recipe=recipe)
        model, points[time] = model or result.model, _point(time, result, time in pictured)
        stack.add(time, result)
        for volume in (*waiting, *job.copies):
            runner.scratch.release(volume)
    assert model
    series = Series(*stack.lazy(), model, fitted_at, [points[t] for t in range(times)], recipe)
    if folder:
        stack.describe(folder, result)
        texts = {
            layout.MODEL: model.to_json(),
            layout.SUMMARY: json.dumps(series.summary(), indent=1) + "\n",
            layout.REPORT: series.report(),
            TABLE: series.table(),
        }
        for name, text in texts.items():
            write_whole(folder / name, text.encode(errors="replace"))
    return series


def _fitting_point(at: RequestAt, times: int, first: Request, runner: Runner) -> int | None:
    """The first, unless the last shows more phases, as when cracks or pores have formed."""
    if first.saved:
        return None
    if times == 1 or first.scan.scribbles:
        return 0

    def standing(time: int) -> tuple[int, int]:
        steered = fit_model(runner.on_threads().with_nothing_held(), at(time, None))
        shares = class_shares(*steered.model_and_sample)
        return int(np.count_nonzero(shares)), -len(steered.learned.notes.warnings)

    return runner.checkpoint.remembered(lambda: max((0, times - 1), key=standing))


def _create_waiting(
    runner: Runner, request: Request, made: list[Volume], classes: int, block: Triple
) -> list[Volume]:
    """Blocks may differ from one time point to the next, and the chunks of the result may not."""
    kinds = [(1, np.uint8), (classes, np.float32)][: 1 + request.options.probabilities]
    made[:] = [runner.scratch.create(request.scan.image.shape, *kind, block) for kind in kinds]
    return list(made)


def _point(time: int, result: Result, with_picture: bool) -> Point:
    level = result.volume.level
    middle = [each for each in result.exhibits.pictures if each.view.has_every_channel]
    shown = panels(middle[:with_picture], level, Units.of(level, result.volume.unit))
    return Point(time, result.summary(), *shown)


class _Stack:
    """The arrays of the result, which have a leading axis of time."""

    def __init__(self, runner: Runner, times: int, folder: Path | None, ome_version: str) -> None:
        self.ome_version = ome_version
        self.runner, self.times, self.folder = runner, times, folder
        self.arrays, self.axes = dict[str, Any](), ""

    def add(self, time: int, result: Result) -> None:
        runner, labels = self.runner, result.volume
        self.axes = self.axes or ("zyx" if labels.shape[0] > 1 else "yx")
        grid = copying_grid(runner, [labels])
        fine = copied(runner, grid, labels, self._at(time, "0", labels.shape, grid.block))
        levels = label_arrays.label_levels(labels.level) if self.folder else []
        for index, (level, coarser) in enumerate(itertools.pairwise(levels), start=1):
            grid, factors = runner.grid(level.shape), level.factors
            coarse = self._at(time, str(index), coarser.shape, shrunk(grid.block, factors))
            function, writes = partial(every_second, factors), [Write(coarse, factors)]
            runner.map_blocks("Writing the pyramid", function, grid, [Read(fine)], writes)
            fine = coarse
        if chances := result.probability_volume:
            grid, name = copying_grid(runner, [chances]), f"{layout.PROBABILITIES}/0"
            copied(
                runner,
                grid,
                chances,
                self._at(time, name, labels.shape, grid.block, result.classes),
            )

    def lazy(self) -> tuple[da.Array, da.Array | None]:
        chances = self.arrays.get(f"{layout.PROBABILITIES}/0")
        return _lazy(self.arrays["0"]), None if chances is None else _lazy(chances)

    def describe(self, folder: Path, result: Result) -> None:
        labels = replace(result.volume, array=self.arrays["0"], axes=f"t{self.axes}")
        if (chances := self.arrays.get(f"{layout.PROBABILITIES}/0")) is not None:
            volume = replace(labels, array=chances, axes=f"tc{self.axes}")
            ome_labels.write_probabilities_group(
                folder / layout.PROBABILITIES, volume, result.names
            )
        levels = label_arrays.label_levels(labels.level)
        ome_labels.write_labels_group(folder, levels, labels, result.names)

    def _at(self, time: int, name: str, shape: Triple, block: Triple, classes: int = 0) -> Volume:
        """One time point of the labels, or of the probabilities of `classes`."""
        leading, count = (self.times, classes)[: 1 + bool(classes)], len(self.axes)
        axes, sizes = "tc"[: len(leading)] + self.axes, (*leading, *shape[-count:])
        if name not in self.arrays:
            chunks = (1,) * len(leading) + dividing_chunk(block, shape)[-count:]
            dtype = "float32" if classes else "uint8"
            self.arrays[name] = (
                own_array(
                    self.folder / name,
                    sizes,
                    chunks,
                    dtype,
                    "shuffle" if classes else "bitshuffle",
                    axes,
                    ome_version=self.ome_version,
                )
                if self.folder
                else np.empty(sizes, dtype)
            )
        array = self.arrays[name]
        return Volume(_Moment(array, time) if self.folder else array[time], axes[1:])


@dataclass(eq=False)
class _Moment(LazyArray):
    """One time point of a stored array."""

    whole: Any
    time: int

    def __post_init__(self) -> None:
        whole = self.whole
        self.shape, self.chunks, self.dtype = whole.shape[1:], whole.chunks[1:], whole.dtype

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        return self.whole[self.time, *box]

    def __setitem__(self, index: tuple[slice, ...], values: np.ndarray) -> None:
        self.whole[self.time : self.time + 1, *index] = values[None]


def _lazy(array: Any) -> da.Array:
    chunks, meta = getattr(array, "chunks", "auto"), np.empty((0,) * array.ndim, array.dtype)
    return da.from_array(array, chunks=chunks, name=False, fancy=False, meta=meta)
