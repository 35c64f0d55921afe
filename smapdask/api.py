"""`segment`, `fit` and `preview`: the options, the inputs and a saved model, checked and opened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from threadpoolctl import threadpool_limits

from smapdask.config.options import ALL_TIMES, Options, mask_keyword
from smapdask.errors import InputError
from smapdask.io.formats import is_path, open_stored
from smapdask.io.places import place
from smapdask.io.scan_files import open_scan
from smapdask.io.selection import size_along
from smapdask.job.execution import execute
from smapdask.job.fitting import fit_alone
from smapdask.job.preview import Preview, make_preview
from smapdask.job.saving import save_result
from smapdask.job.steps import Request
from smapdask.job.time_series import segment_times
from smapdask.kernels.jit import on_first_compilation
from smapdask.model import Model
from smapdask.report.repeat import InMemory
from smapdask.result import Result
from smapdask.runtime.progress import Progress
from smapdask.scanner.scan import Scan

COMPILING = "Compiling the kernels for this machine. Later runs load them from a cache."


def segment(
    image: Any,
    classes: int | None = Options.classes,
    *,
    mask: Any = None,
    margin: int | None = Options.margin,
    scribbles: Any = None,
    names: Sequence[str] | None = Options.names,
    spacing: Sequence[float] | float | None = Options.spacing,
    unit: str | None = Options.unit,
    channel_axis: int | None = Options.channel_axis,
    channel: int | None = Options.channel,
    time: int | str | None = Options.time,
    dataset: str | None = Options.dataset,
    crop: Any = Options.crop,
    shape: Any = Options.shape,
    dtype: Any = Options.dtype,
    method: str = Options.method,
    preset: str = Options.preset,
    whole_chain: bool = Options.whole_chain,
    probabilities: bool = Options.probabilities,
    ome_version: str = Options.ome_version,
    chunks: int | None = Options.chunks,
    workers: int | None = Options.workers,
    memory: int | str | None = Options.memory,
    scheduler: str | None = Options.scheduler,
    cluster: str | None = Options.cluster,
    scratch: str | None = Options.scratch,
    seed: int = Options.seed,
    model: Model | str | PathLike[str] | None = None,
    output: str | PathLike[str] | None = None,
    overwrite: bool = Options.overwrite,
    progress: Progress | None = None,
) -> Result | Any:
    """Split a 2D or 3D image into phases, without training labels.

    The labels do not depend on `chunks`, `workers` or the scheduler.

    Args:
        image: A path, an s3:// URL, a list of paths with one for each channel, or a NumPy,
            Dask, Zarr or xarray array in z, y, x order.
        classes: The number of phases; by default it is inferred.
        mask: A path or array of the image's shape, or one slice for all. Non-zero includes.
            By default the air and holder around a specimen are left out. "none" keeps them,
            and "cylinder" fits one to the sample.
        margin: Voxels to stay inside a fitted outline; by default it follows from the blur.
        scribbles: Marks that say what each phase is: an array or file of the image's shape, a
            folder of painted slices, or napari's points as a CSV file.
        names: One for each class, from dark to bright. A repeated name joins classes.
        spacing, unit, channel_axis, channel, time, dataset, crop, shape, dtype: See `open_volume`.
        method: The engine that labels the volume: "smap" or "rjmcmc".
        preset: "paper" runs the method as published.
        whole_chain: Let the sampler split and merge classes on the whole volume, not a sample.
        probabilities: Also keep the probability of each class.
        ome_version: "0.4" writes Zarr 2, for viewers that read no newer.
        chunks: The longest edge of a block, in voxels.
        workers: Local threads; by default one a core.
        memory: A cap such as "2GB", beside arrays that the caller holds; by default most of
            what the machine, cgroup or SLURM job allows.
        scheduler: The address of a Dask scheduler. By default an active client is used.
        cluster: A configuration file of a Dask cluster to start.
        scratch: A folder or URL for temporary arrays; by default they are beside the output.
        seed: For the sample and for the sampler.
        model: A `Model` or its JSON file, to apply instead of fitting one. It follows greys
            that have shifted or scaled.
        output: An OME-Zarr folder, or a TIFF or NIfTI file, to write. The same call resumes a
            stopped run. Without it, large labels go to a temporary folder.
        overwrite: Whether `output` may replace an earlier result.
        progress: Where to report; by default nowhere.

    Returns:
        A `Result`. With `time="all"` it is a `Series`: every time point, labelled with one model.

    Raises:
        InputError: For wrong arguments or input. Nothing has been written then.
    """
    given = locals()
    options = _at_first_time({name: given[name] for name in Options.__dataclass_fields__})
    path, report = None if output is None else place(output), progress or Progress()
    with computing(report):
        if time == ALL_TIMES:
            times = size_along(open_stored(image, options), "t")
            at = partial(_request_at, image, mask, scribbles, model, options)
            return segment_times(at, times, path, report)
        request = _request(image, mask, scribbles, model, options)
        saver = partial(save_result, request.sources, options)
        return replace(execute(request, path, report), saver=saver)


def fit(
    image: Any,
    classes: int | None = Options.classes,
    *,
    mask: Any = None,
    scribbles: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Learn the phases of an image from a sample of it, without labelling it.

    It takes the options of `segment`, but for `model` and `output`. With the same options,
    `segment(image, model=fit(image))` gives the labels of `segment(image)`, unless the whole
    volume shows something that the sample lacks.
    """
    chosen, report = _at_first_time(options | {"classes": classes}), progress or Progress()
    request = _request(image, mask, scribbles, None, chosen)
    with computing(report):
        if chosen.jumps_on_whole_volume:  # that chain learns its classes by labelling
            return execute(request, None, report).model
        steered = fit_alone(request, report)
        return steered.kept(steered.learned.model, chosen)


def preview(
    image: Any,
    folder: str | PathLike[str],
    *,
    mask: Any = None,
    scribbles: Any = None,
    model: Model | str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Preview:
    """Fit as `segment` would with these options, and write a report, the model and a few planes."""
    request = _request(image, mask, scribbles, model, _at_first_time(options))
    with computing(report := progress or Progress()):
        return make_preview(request, place(folder), report)


def _at_first_time(options: dict[str, Any]) -> Options:
    first: dict[str, Any] = {"time": 0} if options.get("time") == ALL_TIMES else {}
    return Options(**options | first)


def _request_at(
    image: Any,
    mask: Any,
    scribbles: Any,
    model: Any,
    options: Options,
    time: int,
    fitted: Model | None,
) -> Request:
    """Scribbles mark the time point that the model is fitted on. `fitted` has its names already."""
    options = replace(options, time=time)
    if fitted:
        options, scribbles, model = replace(options, names=None, classes=None), None, fitted
    request = _request(image, mask, scribbles, model, options)
    return replace(request, recipe=request.recipe | {"time": ALL_TIMES})


def _request(image: Any, mask: Any, scribbles: Any, model: Any, options: Options) -> Request:
    keyword = mask_keyword(mask)
    scan = Scan(*open_scan(image, None if keyword else mask, scribbles, options))
    saved = _saved_model(model, scan, options)
    named = {"input": image, "mask": mask, "scribbles": scribbles, "model": model}
    recipe = {key: _named(value) for key, value in named.items() if value is not None}
    recipe |= options.deciding()
    names = options.names or getattr(scan.scribbles and scan.scribbles.array, "names", None)
    options = replace(options, names=None)
    if saved:
        options = replace(options, classes=saved.classes, whole_chain=False)
    return Request(scan, options, saved, keyword, recipe, names)


@contextmanager
def computing(progress: Progress) -> Iterator[None]:
    # BLAS's threads would only spin beside ours, and make the model depend on the core count.
    with on_first_compilation(lambda: progress.note(COMPILING)), threadpool_limits(1, "blas"):
        yield


def _named(source: Any) -> str | list[str]:
    if isinstance(source, list | tuple) and all(map(is_path, source)):
        return list(map(str, source))
    return str(source) if is_path(source) else InMemory(type(source).__name__.upper())


def _saved_model(model: Any, scan: Scan, options: Options) -> Model | None:
    if model is None:
        return None
    saved, image = model if isinstance(model, Model) else Model.load(place(model)), scan.image
    if len(saved.grey_scales) != image.channels:
        raise InputError(
            f"the model is for {len(saved.grey_scales)} channels, the image has {image.channels}"
        )
    if options.classes not in (None, saved.classes, saved.phase_count) and not scan.scribbles:
        raise InputError(f"the model has {saved.phase_count} classes, not {options.classes}")
    return saved
