"""`segment` and `fit`: the options, the inputs and a saved model, checked and opened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from typing import Any

from threadpoolctl import threadpool_limits

from smapdask.config.options import Options, mask_keyword
from smapdask.errors import InputError
from smapdask.io.places import place
from smapdask.io.scan_files import open_scan
from smapdask.job.execution import execute
from smapdask.job.fitting import fit_alone
from smapdask.job.steps import Request
from smapdask.kernels.jit import on_first_compilation
from smapdask.model import Model
from smapdask.result import Result
from smapdask.runtime.progress import Progress
from smapdask.scanner.scan import Scan
from smapdask.volume import Volume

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
) -> Result:
    """Split a 2D or 3D image into phases, without training labels.

    The labels do not depend on `chunks`, `workers` or the scheduler.

    Args:
        image: A path, an s3:// URL, or a NumPy, Dask or Zarr array in z, y, x order.
        classes: The number of phases; by default it is inferred.
        mask: A path or array of the image's shape, or one slice for all. Non-zero includes.
            By default the air and holder around a specimen are left out. "none" keeps them,
            and "cylinder" fits one to the sample.
        margin: Voxels to stay inside a fitted outline; by default it follows from the blur.
        scribbles: A path or array of sparse labels 1..K, which fix what each class is.
        names: One for each class.
        spacing, unit, channel_axis, channel, time, dataset, crop, shape, dtype: See `open_volume`.
        method: The engine that labels the volume: "smap" or "rjmcmc".
        preset: "paper" runs the method as published.
        whole_chain: Let the sampler split and merge classes on the whole volume, not a sample.
        probabilities: Also keep the probability of each class.
        chunks: The longest edge of a block, in voxels.
        workers: Local threads; by default one a core.
        memory: A cap such as "2GB", beside arrays that the caller holds; by default most of
            what the machine, cgroup or SLURM job allows.
        scheduler: The address of a Dask scheduler. By default an active client is used.
        cluster: A configuration file of a Dask cluster to start.
        scratch: A folder or URL for temporary arrays; by default they are beside the output.
        seed: For the sample and for the sampler.
        model: A `Model` or its JSON file, to apply instead of fitting one.
        output: An OME-Zarr folder, or a TIFF or NIfTI file, to write. The same call resumes a
            stopped run. Without it, large labels go to a temporary folder.
        overwrite: Whether `output` may replace an earlier result.
        progress: Where to report; by default nowhere.

    Raises:
        InputError: For wrong arguments or input. Nothing has been written then.
    """
    given = locals()
    options = Options(**{name: given[name] for name in Options.__dataclass_fields__})
    request, report = _request(image, mask, scribbles, model, options), progress or Progress()
    with _computing(report):
        return execute(request, None if output is None else place(output), report)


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
    chosen, report = Options(classes=classes, **options), progress or Progress()
    request = _request(image, mask, scribbles, None, chosen)
    with _computing(report):
        if chosen.jumps_on_whole_volume:  # that chain learns its classes by labelling
            return execute(request, None, report).model
        return fit_alone(request, report).model


def _request(image: Any, mask: Any, scribbles: Any, model: Any, options: Options) -> Request:
    keyword = mask_keyword(mask)
    scan = Scan(*open_scan(image, None if keyword else mask, scribbles, options))
    saved = _saved_model(model, scan.image, options)
    named = {"input": image, "mask": mask, "scribbles": scribbles, "model": model}
    recipe = {key: _named(value) for key, value in named.items() if value is not None}
    recipe |= options.deciding()
    if saved:
        options = replace(options, classes=saved.classes, whole_chain=False)
    return Request(scan, options, saved, keyword, recipe)


@contextmanager
def _computing(progress: Progress) -> Iterator[None]:
    # BLAS's threads would only spin beside ours, and make the model depend on the core count.
    with on_first_compilation(lambda: progress.note(COMPILING)), threadpool_limits(1, "blas"):
        yield


def _named(source: Any) -> str:
    return str(source) if isinstance(source, str | PathLike) else type(source).__name__.upper()


def _saved_model(model: Any, image: Volume, options: Options) -> Model | None:
    if model is None:
        return None
    saved = model if isinstance(model, Model) else Model.load(place(model))
    if len(saved.grey_scales) != image.channels:
        raise InputError(
            f"the model is for {len(saved.grey_scales)} channels, the image has {image.channels}"
        )
    if options.classes not in (None, saved.classes):
        raise InputError(f"the model has {saved.classes} classes, not {options.classes}")
    return saved
