"""Where the labels and probabilities go, and the rest of a stored result."""

import itertools
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from smapdask.geometry import Box, Level, Triple, shrunk
from smapdask.io import label_arrays, ome_labels
from smapdask.io.formats import open_volume
from smapdask.io.layout import PROBABILITIES, folder_of, is_label_file
from smapdask.io.places import is_remote
from smapdask.job.documents import write_documents
from smapdask.result import Result
from smapdask.runtime.blocks import Patch, Read, Write
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

COARSE_SHARDS = 8  # these levels take little time, so few workers need share them


def create(
    runner: Runner,
    image: Volume,
    chances: bool,
    path: Path | None,
    classes: int,
    block: Triple,
    ome_version: str = "0.5",
) -> list[Volume]:
    """The labels, then the probabilities if `chances`. Without a `path` they are in memory."""
    shape, axes = image.shape, label_arrays.spatial_axes(image)
    if path is None:
        sizes = shape[-len(axes) :]
        volumes = [Volume(np.empty(sizes, np.uint8), axes)]
        if chances:
            volumes.append(Volume(np.empty((classes, *sizes), np.float32), "c" + axes))
        return volumes
    if is_label_file(path):  # they wait here to be copied into it
        waiting = runner.scratch.folder / "labels"  # type: ignore[operator]
        volumes = [label_arrays.create_level(waiting, shape, axes, block)]
        volumes[0].array.is_scratch = True
    else:
        level = image.level
        volumes = [label_arrays.create_two_levels(path, level, axes, block, "uint8", ome_version)]
    if chances:
        form = folder_of(path) / PROBABILITIES / "0", shape, axes, block, classes
        volumes.append(label_arrays.create_level(*form, ome_version=ome_version))
    return volumes


def store(runner: Runner, result: Result, path: Path) -> None:
    """Add all else to the arrays."""
    folder = folder_of(path)
    if is_label_file(path):
        with runner.progress.step(f"Writing {path.name}"):
            _export(result, path, runner.task_bytes)
    else:
        labels, levels = result.volume, label_arrays.label_levels(result.volume.level)
        write_further_levels(runner, labels, labels.level, folder)
        ome_labels.write_labels_group(folder, levels, labels, result.names)
    if chances := result.probability_volume:
        ome_labels.write_probabilities_group(folder / PROBABILITIES, chances, result.names)
    write_documents(result, folder)


def write_further_levels(runner: Runner, written: Volume, finest: Level, folder: Path) -> None:
    """Those beyond the two of `create_two_levels`."""
    runner, levels = replace(runner, edge=None), label_arrays.label_levels(finest)
    fine = Volume(written.array.coarser, written.axes)
    version = "0.4" if (folder / "0" / ".zarray").exists() else "0.5"
    for index, (level, next_level) in enumerate(itertools.pairwise(levels[1:]), start=2):
        grid, path = runner.grid(level.shape, voxel_bytes=4 * fine.voxel_bytes), folder / str(index)
        block = shrunk(grid.block, level.factors)
        group = label_arrays.block_group(next_level.shape, block, fine.voxel_bytes, COARSE_SHARDS)
        form = next_level.shape, fine.axes, block, 0, fine.dtype, group, version
        coarse = label_arrays.create_level(path, *form)
        function, writes = partial(every_second, level.factors), [Write(coarse, level.factors)]
        runner.map_blocks("Writing the pyramid", function, grid, [Read(fine)], writes)
        fine = coarse


def every_second(factors: Triple, core: Box, labels: Patch) -> tuple[list[np.ndarray], None]:
    """Unlike a vote, this keeps the phases' fractions on average."""
    return [labels.values[:, :: factors[0], :: factors[1], :: factors[2]]], None


def _export(result: Result, path: Path, most_bytes: int) -> None:
    from smapdask.io.label_files import export_labels

    if not is_remote(path):
        export_labels(result.volume, path, result.names, most_bytes)
        return
    with tempfile.TemporaryDirectory() as folder:  # the writers seek, which an upload cannot
        export_labels(result.volume, local := Path(folder, path.name), result.names, most_bytes)
        path.fs.put_file(str(local), path.path)  # type: ignore[attr-defined]


def reopened(result: Result, output: Path) -> Result:
    """The result, reading from where it was published."""

    def moved(volume: Volume, path: Path) -> Volume:
        stored = open_volume(path)
        return replace(volume, array=stored.array, axes=stored.axes)

    chances = result.probability_volume
    return replace(
        result,
        volume=moved(result.volume, output if is_label_file(output) else output / "0"),
        probability_volume=chances and moved(chances, folder_of(output) / PROBABILITIES / "0"),
        path=output,
    )
