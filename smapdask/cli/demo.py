"""A noisy three-phase volume with a known answer, made and checked block by block."""

from pathlib import Path

import numpy as np
import zarr

from smapdask.api import segment
from smapdask.cli.classes_table import print_result
from smapdask.cli.display import progress_bars
from smapdask.errors import InputError
from smapdask.geometry import Box
from smapdask.result import Result
from smapdask.runtime.blocks import Patch, Read, Write
from smapdask.runtime.machine import worker_threads
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

SHAPE = (256, 384, 384)
EDGE = 128
GREYS = np.array([80, 125, 170], np.float32)
NOISE = 28
MARK = {"smapdask": "demo"}


def main(folder: str) -> None:
    with progress_bars() as progress:
        result, wrong, wrong_by_threshold = _run(Path(folder), progress)
    print_result(result)
    print(f"Error: {wrong:.2%} of the voxels; the best plain thresholds: {wrong_by_threshold:.2%}.")


def _run(folder: Path, progress: Progress) -> tuple[Result, float, float]:
    """The result, its share of wrong voxels, and the share under the best plain thresholds."""
    runner = Runner(worker_threads(None, None), EDGE, progress=progress)
    grid, image = runner.grid(SHAPE), Volume(_create(folder / "scan.zarr"), "zyx")
    runner.map_blocks("Making a scan", _scan_block, grid, [Read(image)], [Write(image)])
    output = folder / "phases.ome.zarr"
    result = segment(image, len(GREYS), output=output, overwrite=True, progress=progress)
    wrong = runner.map_blocks("Checking", _count_errors, grid, [Read(image), Read(result.volume)])
    ours, thresholds = wrong / np.prod(SHAPE)
    return result, ours, thresholds


def _create(path: Path) -> zarr.Array:
    try:
        if path.exists() and zarr.open_array(path, mode="r").attrs != MARK:
            raise ValueError("it is not the demo's")
        return zarr.create_array(
            path,
            shape=SHAPE,
            chunks=(EDGE,) * 3,
            dtype="uint8",
            attributes=dict(MARK),
            overwrite=True,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {path}: {error}") from error


def _truth(core: Box) -> np.ndarray:
    """At each voxel the highest of three sums of plane waves wins."""
    random = np.random.default_rng(0)
    waves, phases = random.normal(0, 0.09, (3, len(GREYS), 24)), random.random((len(GREYS), 24))
    z, y, x = (
        np.exp(1j * along[..., None] * np.arange(start, stop)).astype(np.complex64)
        for along, start, stop in zip(waves, *core, strict=True)
    )
    z *= np.exp(2j * np.pi * phases)[..., None]
    fields = np.einsum("kwz,kwy,kwx->kzyx", z, y, x, optimize=["einsum_path", (0, 1), (0, 1)]).real
    return fields.argmax(axis=0).astype(np.uint8)


def _scan_block(core: Box, blank: Patch) -> tuple[list[np.ndarray], None]:
    noise = np.random.default_rng(core.start).standard_normal(core.shape, np.float32)
    return [np.clip(GREYS[_truth(core)] + NOISE * noise + 0.5, 0, 255).astype(np.uint8)], None


def _count_errors(core: Box, image: Patch, labels: Patch) -> tuple[list[np.ndarray], np.ndarray]:
    truth = _truth(core)
    nearest_grey = np.digitize(np.arange(256), (GREYS[1:] + GREYS[:-1]) / 2)[image.values[0]]
    return [], np.array([(labels.values[0] != truth + 1).sum(), (nearest_grey != truth).sum()])
