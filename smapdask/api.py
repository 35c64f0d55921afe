"""`segment`: opens the inputs, finds workers and storage, runs the job and stores the result."""

import atexit
import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from smapdask import job
from smapdask.errors import InputError
from smapdask.geometry import Triple, shrunk
from smapdask.io import ome_labels
from smapdask.io.formats import location, open_volume
from smapdask.io.workspace import MODEL, SUMMARY, building, check_destination
from smapdask.kernels.jit import on_first_compilation
from smapdask.model import Model
from smapdask.options import Options
from smapdask.result import Result
from smapdask.runtime.cluster import connect, worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch
from smapdask.stages.ingest import ingest
from smapdask.stages.scan import Scan
from smapdask.stages.smap import finest_grid
from smapdask.stages.thumbnails import subsample
from smapdask.volume import Volume

COMPILING = "Compiling the kernels for this machine. Later runs load them from a cache."


def segment(
    image: Any,
    classes: int | None = Options.classes,
    *,
    mask: Any = None,
    spacing: Sequence[float] | float | None = Options.spacing,
    unit: str | None = Options.unit,
    channel_axis: int | None = Options.channel_axis,
    method: str = Options.method,
    preset: str = Options.preset,
    chunks: int | None = Options.chunks,
    workers: int | None = Options.workers,
    scheduler: str | None = Options.scheduler,
    seed: int = Options.seed,
    model: Model | str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = Options.overwrite,
    progress: Progress | None = None,
) -> Result:
    """Split a 2D or 3D image into phases, without training labels.

    The labels do not depend on `chunks`, `workers` or the scheduler.

    Args:
        image: A path, or a NumPy, Dask or Zarr array in z, y, x order.
        classes: The number of phases.
        mask: A path or array of the image's shape, or one slice for all. Non-zero includes.
        spacing: Voxel size (z, y, x), where the image has none or a wrong one.
        unit: The unit of `spacing`, such as "um".
        channel_axis: The axis of the channels, where the image does not name its axes.
        method: The engine that labels the volume.
        preset: "paper" runs the method as published.
        chunks: The edge of a block, in voxels.
        workers: Local threads; by default one a core.
        scheduler: The address of a Dask scheduler. By default an active client is used.
        seed: Chooses the sample that the model is first fitted on.
        model: A `Model` or its JSON file, to apply instead of fitting one.
        output: An OME-Zarr folder to write. Without it, large labels go to a temporary folder.
        overwrite: Whether `output` may replace an earlier result.
        progress: Where to report; by default nowhere.

    Raises:
        InputError: For wrong arguments or input. Nothing has been written then.
    """
    given = locals()
    options = Options(**{name: given[name] for name in Options.__dataclass_fields__})
    scan = _open_scan(image, mask, options)
    saved = _saved_model(model, scan.image, options)
    destination = None if output is None else Path(output).expanduser()
    if destination:
        inputs = [place for place in map(location, (image, mask)) if place]
        check_destination(destination, inputs, overwrite)
    progress = progress or Progress()

    with ExitStack() as stack:
        stack.enter_context(on_first_compilation(lambda: progress.note(COMPILING)))
        client = stack.enter_context(connect(options.scheduler))
        workspace = stack.enter_context(building(destination, overwrite)) if destination else None
        folder = workspace.scratch if workspace else Path(stack.enter_context(_temporary_folder()))
        scratch = Scratch.beside(scan.image, folder, shared=client is not None)
        threads = worker_threads(client, options.workers)
        runner = Runner(threads, options.chunks, client, scratch, progress)

        axes = ome_labels.spatial_axes(scan.image)
        scan = Scan(ingest(runner, scan.image), scan.mask and ingest(runner, scan.mask))
        fitted = saved or job.fit_model(runner, scan, options)
        block = finest_grid(runner, scan.image, fitted).block
        if workspace:
            labels = ome_labels.create_level(workspace.result / "0", scan.image.shape, axes, block)
        else:
            labels = _unsaved_labels(scratch, scan.image.shape, axes, block)
        result = job.label_scan(runner, scan, fitted, labels, refit=saved is None)
        if workspace:
            _store(runner, result, workspace.result)
    if destination:
        stored = open_volume(destination / "0").array
        return replace(
            result, volume=replace(result.volume, array=stored), path=destination.absolute()
        )
    return result


def _open_scan(image: Any, mask: Any, options: Options) -> Scan:
    volume = open_volume(
        image, channel_axis=options.channel_axis, spacing=options.spacing, unit=options.unit
    )
    if mask is None:
        return Scan(volume)
    region = open_volume(mask)
    if region.shape == (1, *volume.shape[1:]):
        plane = region.read(region.whole)
        region = Volume(np.broadcast_to(plane, (len(plane), *volume.shape)), "czyx")
    if region.shape != volume.shape:
        raise InputError(f"the mask's shape {region.shape} is not the image's {volume.shape}")
    return Scan(volume, region)


def _saved_model(model: Any, image: Volume, options: Options) -> Model | None:
    if model is None:
        if options.classes is None:
            raise InputError("give the number of classes with --classes (classes in Python)")
        return None
    saved = model if isinstance(model, Model) else Model.load(model)
    if len(saved.grey_scales) != image.channels:
        raise InputError(
            f"the model is for {len(saved.grey_scales)} channels, the image has {image.channels}"
        )
    if options.classes not in (None, saved.classes):
        raise InputError(f"the model has {saved.classes} classes, not {options.classes}")
    return saved


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="smapdask-")


def _unsaved_labels(scratch: Scratch, shape: Triple, axes: str, block: Triple) -> Volume:
    if scratch.fits_in_memory(shape, 1):
        return Volume(np.empty(shape[-len(axes) :], np.uint8), axes)
    # Dask arrays derived from the labels can outlive the result, so only exit is safe.
    folder = tempfile.mkdtemp(prefix="smapdask-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return ome_labels.create_level(Path(folder), shape, axes, block)


def _store(runner: Runner, result: Result, folder: Path) -> None:
    fine, runner = result.volume, replace(runner, edge=None)
    levels = ome_labels.label_levels(fine.level)
    for index, level in enumerate(levels[:-1], start=1):
        grid = runner.grid(level.shape)
        block = shrunk(grid.block, level.factors)
        coarse = ome_labels.create_level(folder / str(index), levels[index].shape, fine.axes, block)
        subsample(runner, grid, fine, coarse, level.factors)
        fine = coarse
    result.model.save(folder / MODEL)
    (folder / SUMMARY).write_text(json.dumps(result.summary(), indent=1) + "\n")
    ome_labels.write_group(folder, levels, fine.axes, result.volume.unit, result.classes)
