"""`segment`: opens the inputs, finds workers and storage, runs the job and stores the result."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from smapdask.errors import InputError
from smapdask.io.scan_files import open_scan
from smapdask.io.workspace import building, check_destination
from smapdask.job import Job
from smapdask.kernels.jit import on_first_compilation
from smapdask.model import Model
from smapdask.options import Options
from smapdask.outputs import Outputs, reopened, store
from smapdask.result import Result
from smapdask.runtime.cluster import connect, worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch
from smapdask.stages.ingest import ingest
from smapdask.stages.scan import Scan
from smapdask.volume import Volume

COMPILING = "Compiling the kernels for this machine. Later runs load them from a cache."


def segment(
    image: Any,
    classes: int | None = Options.classes,
    *,
    mask: Any = None,
    scribbles: Any = None,
    names: Sequence[str] | None = Options.names,
    spacing: Sequence[float] | float | None = Options.spacing,
    unit: str | None = Options.unit,
    channel_axis: int | None = Options.channel_axis,
    channel: int | None = Options.channel,
    time: int | None = Options.time,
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
        image: A path, or a NumPy, Dask or Zarr array in z, y, x order.
        classes: The number of phases; by default it is inferred.
        mask: A path or array of the image's shape, or one slice for all. Non-zero includes.
            "cylinder" fits one to the sample.
        scribbles: A path or array of sparse labels 1..K, which fix what each class is.
        names: One for each class.
        spacing: Voxel size (z, y, x), where the image has none or a wrong one.
        unit: The unit of `spacing`, such as "um".
        channel_axis: The axis of the channels, where the image does not name its axes.
        method: The engine that labels the volume: "smap" or "rjmcmc".
        preset: "paper" runs the method as published.
        whole_chain: Let the sampler split and merge classes on the whole volume, not a sample.
        probabilities: Also keep the probability of each class.
        chunks: The edge of a block, in voxels.
        workers: Local threads; by default one a core.
        scheduler: The address of a Dask scheduler. By default an active client is used.
        seed: For the sample and for the sampler.
        model: A `Model` or its JSON file, to apply instead of fitting one.
        output: An OME-Zarr folder to write. Without it, large labels go to a temporary folder.
        overwrite: Whether `output` may replace an earlier result.
        progress: Where to report; by default nowhere.

    Raises:
        InputError: For wrong arguments or input. Nothing has been written then.
    """
    given = locals()
    options = Options(**{name: given[name] for name in Options.__dataclass_fields__})
    cylinder = isinstance(mask, str) and mask == "cylinder"
    mask = None if cylinder else mask
    scan = Scan(*open_scan(image, mask, scribbles, options))
    saved = _saved_model(model, scan.image, options)
    destination = None if output is None else Path(output).expanduser()
    if destination:
        inputs = [path for read in scan.reads() for path in read.volume.sources]
        check_destination(destination, inputs, overwrite)
    progress = progress or Progress()

    with ExitStack() as stack:
        stack.enter_context(on_first_compilation(lambda: progress.note(COMPILING)))
        # Its threads would only spin beside ours, and make the model depend on the core count.
        stack.enter_context(threadpool_limits(1, "blas"))
        client = stack.enter_context(connect(options.scheduler, options.cluster, progress))
        workspace = stack.enter_context(building(destination, overwrite)) if destination else None
        folder = workspace.scratch if workspace else Path(stack.enter_context(_temporary_folder()))
        arrays = Scratch.beside(scan.image, folder, shared=client is not None)
        threads = worker_threads(client, options.workers)
        runner = Runner(threads, options.chunks, client, arrays, progress)

        outputs = Outputs(
            scan.image, options.probabilities, arrays, workspace.result if workspace else None
        )
        extras = [each and ingest(runner, each) for each in (scan.mask, scan.scribbles)]
        scan = Scan(ingest(runner, scan.image), extras[0], extras[1])
        result = Job(runner, scan, options, outputs.create, {}).run(saved, cylinder)
        if workspace:
            store(runner, result, workspace.result)
    return reopened(result, destination.absolute()) if destination else result


def _saved_model(model: Any, image: Volume, options: Options) -> Model | None:
    if model is None:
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
