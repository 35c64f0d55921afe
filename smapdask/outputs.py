"""Where the labels and probabilities go, and the rest of a stored result."""

import atexit
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smapdask.documents import write_documents
from smapdask.geometry import Triple, shrunk
from smapdask.io import label_arrays, ome_labels
from smapdask.io.formats import open_volume
from smapdask.io.layout import PROBABILITIES
from smapdask.result import Result
from smapdask.runtime.runner import Runner
from smapdask.runtime.scratch import Scratch
from smapdask.stages.thumbnails import subsample
from smapdask.volume import Volume


@dataclass(frozen=True)
class Outputs:
    """Attributes:
    folder: The result being built, or None if the user named no output.
    """

    image: Volume
    probabilities: bool
    scratch: Scratch
    folder: Path | None

    def create(self, classes: int, block: Triple) -> list[Volume]:
        shape, axes = self.image.shape, label_arrays.spatial_axes(self.image)
        voxel_bytes = 1 + 4 * classes * self.probabilities
        if self.folder is None and self.scratch.fits_in_memory(shape, voxel_bytes):
            sizes = shape[-len(axes) :]
            volumes = [Volume(np.empty(sizes, np.uint8), axes)]
            if self.probabilities:
                volumes.append(Volume(np.empty((classes, *sizes), np.float32), "c" + axes))
            return volumes
        folder = self.folder or _until_exit()
        volumes = [label_arrays.create_level(folder / "0", shape, axes, block)]
        if self.probabilities:
            path = folder / PROBABILITIES / "0"
            volumes.append(label_arrays.create_level(path, shape, axes, block, classes))
        return volumes


def _until_exit() -> Path:
    """Dask arrays derived from the labels can outlive the result, so only exit is safe."""
    folder = tempfile.mkdtemp(prefix="smapdask-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def store(runner: Runner, result: Result, folder: Path) -> None:
    """Add the pyramid, the JSON files and the metadata to the arrays in `folder`."""
    fine, runner = result.volume, replace(runner, edge=None)
    levels = label_arrays.label_levels(fine.level)
    for index, level in enumerate(levels[:-1], start=1):
        grid = runner.grid(level.shape)
        block = shrunk(grid.block, level.factors)
        coarse = label_arrays.create_level(
            folder / str(index), levels[index].shape, fine.axes, block
        )
        subsample(runner, grid, fine, coarse, level.factors)
        fine = coarse
    write_documents(result, folder)
    if result.probability_volume:
        ome_labels.write_probabilities_group(folder / PROBABILITIES, result.probability_volume)
    ome_labels.write_labels_group(folder, levels, result.volume, result.names)


def reopened(result: Result, folder: Path) -> Result:
    """The result, reading from where it was published."""

    def moved(volume: Volume, array: Path) -> Volume:
        return replace(volume, array=open_volume(array).array)

    chances = result.probability_volume
    return replace(
        result,
        volume=moved(result.volume, folder / "0"),
        probability_volume=chances and moved(chances, folder / PROBABILITIES / "0"),
        path=folder,
    )
