"""Copies what cannot be read in cubes into scratch storage, once."""

import math
from dataclasses import replace

import numpy as np

from smapdask.geometry import Triple, compact_shape, triple
from smapdask.runtime.blocks import Read, Write, copy_block
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import BLOCK_VOXELS, Runner
from smapdask.volume import Volume

COPY_BYTES = 128 << 20
CHUNK_VOXELS = 128**3
MOST_WASTE = 2.0


def ingest(runner: Runner, volume: Volume) -> Volume:
    """A volume that every worker can read block by block, at little waste."""
    only_here = _lives_in_this_process(volume)
    if not (volume.is_dask or _waste(volume) > MOST_WASTE or (only_here and runner.client)):
        return volume
    block, chunk = _copy_shapes(volume, runner.workers)
    copy = runner.scratch.create(volume.shape, volume.channels, volume.dtype, chunk)
    copier = runner.on_threads() if only_here else runner
    copier.map_blocks(
        "Reading", copy_block, Grid(volume.shape, block), [Read(volume)], [Write(copy)]
    )
    return replace(volume, array=copy.array, axes=copy.axes)


def _lives_in_this_process(volume: Volume) -> bool:
    store = getattr(volume.array, "store", None)
    return isinstance(volume.array, np.ndarray) or type(store).__name__ == "MemoryStore"


def _waste(volume: Volume) -> float:
    """How many times over a pass in blocks would decode the volume."""
    if getattr(volume.array, "read_once", False):
        return math.inf
    block = compact_shape(volume.shape, BLOCK_VOXELS)
    waste = 1.0
    for size, edge, unit in zip(volume.shape, block, volume.read_unit, strict=True):
        if size > edge:
            waste *= (edge + min(unit, size) - math.gcd(edge, unit)) / edge
    return waste


def _copy_shapes(volume: Volume, workers: int) -> tuple[Triple, Triple]:
    """Blocks of whole chunks that span the source's read unit: for slices, a band of rows."""
    chunk = list(compact_shape(volume.shape, CHUNK_VOXELS))
    size = math.prod(volume.shape) * volume.voxel_bytes
    budget = min(COPY_BYTES, max(size // workers, COPY_BYTES // 16))
    while True:
        block = triple(
            math.ceil(unit / edge) * edge
            for unit, edge in zip(volume.read_unit, chunk, strict=True)
        )
        held = math.prod(map(min, block, volume.shape)) * volume.voxel_bytes
        thinnable = [axis for axis in range(3) if chunk[axis] >= 2 * volume.read_unit[axis]]
        if held <= budget or not thinnable:
            return block, triple(chunk)
        axis = max(thinnable, key=chunk.__getitem__)
        chunk[axis] //= 2
        # Keep chunks from becoming tiny files, where the block is long anyway.
        roomy = [other for other in range(3) if chunk[other] < min(256, block[other])]
        for other in [other for other in roomy if other not in thinnable][:1]:
            chunk[other] *= 2
