"""Where the labels and probabilities go, and the rest of a stored result."""

import itertools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smapdask.config.options import MOST_CLASSES
from smapdask.geometry import Triple, shrunk
from smapdask.io import label_arrays, ome_labels
from smapdask.io.checksums import seal
from smapdask.io.formats import open_volume
from smapdask.io.layout import PROBABILITIES, folder_of, is_label_file
from smapdask.io.places import is_remote
from smapdask.job.documents import write_documents
from smapdask.job.label_pyramid import subsample
from smapdask.result import Result
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume


@dataclass(frozen=True)
class Outputs:
    """Attributes:
    path: The OME-Zarr folder or the file to build, or None to keep the arrays in memory.
    scratch: Where labels wait to be copied into a file.
    """

    image: Volume
    probabilities: bool
    path: Path | None = None
    scratch: Path | None = None

    def most_bytes(self, classes: int | None) -> int:
        voxel_bytes = 1 + 4 * (classes or MOST_CLASSES) * self.probabilities
        return math.prod(self.image.shape) * voxel_bytes

    def create(self, classes: int, block: Triple) -> list[Volume]:
        shape, axes = self.image.shape, label_arrays.spatial_axes(self.image)
        if self.path is None:
            sizes = shape[-len(axes) :]
            volumes = [Volume(np.empty(sizes, np.uint8), axes)]
            if self.probabilities:
                volumes.append(Volume(np.empty((classes, *sizes), np.float32), "c" + axes))
            return volumes
        if self.scratch and is_label_file(self.path):
            volumes = [label_arrays.create_level(self.scratch / "labels", shape, axes, block)]
        else:
            volumes = [label_arrays.create_two_levels(self.path, self.image.level, axes, block)]
        if self.probabilities:
            path = folder_of(self.path) / PROBABILITIES / "0"
            volumes.append(label_arrays.create_level(path, shape, axes, block, classes))
        return volumes

    def store(self, runner: Runner, result: Result) -> None:
        """Add all else to the arrays. The checksums come last."""
        assert self.path
        folder, arrays = folder_of(self.path), {}
        if not is_remote(folder):
            folder.mkdir(parents=True, exist_ok=True)
        if is_label_file(self.path):
            with runner.progress.step(f"Writing {self.path.name}"):
                _export(result, self.path, runner.task_bytes)
        else:
            arrays = {str(n): level for n, level in enumerate(_pyramid(runner, result, folder))}
        if chances := result.probability_volume:
            ome_labels.write_probabilities_group(folder / PROBABILITIES, chances, result.names)
            arrays[f"{PROBABILITIES}/0"] = chances
        write_documents(result, folder)
        chunks = itertools.starmap(label_arrays.chunk_names, arrays.items())
        seal(self.path, itertools.chain.from_iterable(chunks))


def _pyramid(runner: Runner, result: Result, folder: Path) -> Iterator[Volume]:
    """Writes the levels beyond the two that labelling wrote, then the group. Yields all."""
    labels, runner = result.volume, replace(runner, edge=None)
    levels, fine = label_arrays.label_levels(labels.level), Volume(labels.array.coarse, labels.axes)
    yield from (labels, fine)
    for index, (level, next_level) in enumerate(itertools.pairwise(levels[1:]), start=2):
        grid = runner.grid(level.shape)
        block = shrunk(grid.block, level.factors)
        coarse = label_arrays.create_level(folder / str(index), next_level.shape, fine.axes, block)
        subsample(runner, grid, fine, coarse, level.factors)
        yield (fine := coarse)
    ome_labels.write_labels_group(folder, levels, labels, result.names)


def _export(result: Result, path: Path, most_bytes: int) -> None:
    from smapdask.io.label_files import export_labels

    if not is_remote(path):
        export_labels(result.volume, path, result.names, most_bytes)
        return
    with tempfile.TemporaryDirectory() as folder:  # the writers seek, which an upload cannot
        export_labels(result.volume, local := Path(folder, path.name), result.names, most_bytes)
        path.fs.put_file(str(local), path.path)  # type: ignore[attr-defined]


def detached(result: Result) -> Result:
    """Without its arrays, which are about to move."""
    labels, chances = result.volume, result.probability_volume
    return replace(
        result,
        volume=replace(labels, array=None),
        probability_volume=chances and replace(chances, array=None),
    )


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
