"""Copies what cannot be read in cubes into scratch storage, once."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from smapdask.geometry import Triple, compact_shape, shrunk, triple
from smapdask.io.lazy import ZARR_CONCURRENCY, Part, working_bytes
from smapdask.runtime.blocks import Read, Write, copy_block
from smapdask.runtime.checkpoint import Checkpoint
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import BLOCK_VOXELS, WINDOW_OVERHEAD, Runner
from smapdask.runtime.scratch import Scratch
from smapdask.volume import Volume

# Each is a least and a most.
CHUNK_BYTES = 512 << 10, 2 << 20  # Zarr's work for a smaller chunk outweighs its bytes
BLOCK_BYTES = 4 << 20, 32 << 20  # malloc maps fresh pages for each larger one
THICK_CHUNK_EDGE = 16
BLOCK_EDGE = round(BLOCK_VOXELS ** (1 / 3))
SHARD_EDGE = 2 * BLOCK_EDGE  # a task on a cluster holds whole shards of the result
FEWEST_BLOCKS = 8
MOST_WASTE = 2.0


class Copy(NamedTuple):
    """Each task reads a `block` and writes it as whole chunks, and holds `held` bytes."""

    block: Triple
    chunk: Triple
    held: int


def ingest(runner: Runner, volume: Volume) -> Volume:
    """A volume that every worker can read block by block, at little waste.

    A small one goes to memory, which spares decoding it for the sample and for each pass.
    """
    if runner.holds_scan and not isinstance(volume.array, np.ndarray):
        if not (volume.is_in_rows or _needs_copy(volume, False)):
            runner.hold(volume, [volume.whole])
            return volume
        runner = replace(runner, scratch=Scratch(), checkpoint=Checkpoint())
    elif not _needs_copy(volume, runner.crew is not None, runner.window_bytes):
        return volume
    block, chunk, _ = _plan(volume, runner.task_bytes)
    copy = runner.scratch.create(volume.shape, volume.channels, volume.dtype, chunk)
    copier = runner.on_threads() if _lives_in_this_process(volume) else runner
    grid, in_order = Grid(volume.shape, block), getattr(volume.array, "in_order", False)
    copier.map_blocks("Reading", copy_block, grid, [Read(volume)], [Write(copy)], in_order)
    return replace(volume, array=copy.array, axes=copy.axes, sources=copy.sources)


def copied_bytes(volume: Volume, on_cluster: bool, window_bytes: int = 0) -> int:
    """The most scratch storage that `ingest` takes. Chunks at the edges are stored whole."""
    if not _needs_copy(volume, on_cluster, window_bytes):
        return 0
    chunks = (triple(map(min, copy.chunk, volume.shape)) for copy in _copies(volume))
    voxels = max(math.prod(shrunk(volume.shape, chunk)) * math.prod(chunk) for chunk in chunks)
    return voxels * volume.voxel_bytes


def least_task_bytes(volume: Volume) -> int:
    """What one task needs to read this source at all."""
    if _needs_copy(volume, on_cluster=False):
        return _plan(volume, 0).held
    unit = math.prod(map(min, volume.read_unit, volume.shape)) * volume.voxel_bytes
    return unit + working_bytes(volume.array, unit)


def _needs_copy(volume: Volume, on_cluster: bool, window_bytes: int = 0) -> bool:
    if volume.is_dask or getattr(volume.array, "read_once", False):
        return True
    # A window that is as wide as the rows reads each of them once.
    band = (
        WINDOW_OVERHEAD
        * (SHARD_EDGE**2 if on_cluster else 2 * BLOCK_EDGE**2)
        * volume.shape[2]
        * volume.voxel_bytes
    )
    is_streamed = volume.is_in_rows and band <= MOST_WASTE * window_bytes
    return (_waste(volume) > MOST_WASTE and not is_streamed) or (
        on_cluster and _lives_in_this_process(volume)
    )


def _lives_in_this_process(volume: Volume) -> bool:
    array = volume.array
    while isinstance(array, Part):
        array = array.whole
    is_in_memory = type(getattr(array, "store", None)).__name__ == "MemoryStore"
    return (
        is_in_memory or isinstance(array, np.ndarray) or type(array).__module__.startswith("h5py")
    )


def _waste(volume: Volume) -> float:
    """How many times over a pass in blocks would decode the volume."""
    block = compact_shape(volume.shape, BLOCK_VOXELS)
    waste = 1.0
    for size, edge, unit in zip(volume.shape, block, volume.read_unit, strict=True):
        if size > edge:
            waste *= (edge + min(unit, size) - math.gcd(edge, unit)) / edge
    return waste


def _plan(volume: Volume, task_bytes: int) -> Copy:
    """The thickest chunks that fit, in a block that is then widened: a file is opened for each."""
    copies = list(_copies(volume))
    copy = next((each for each in copies if each.held <= task_bytes), None)
    if copy is None:
        return min(copies, key=lambda each: each.held)
    share = math.prod(volume.shape) * volume.voxel_bytes // FEWEST_BLOCKS
    for axis in (2, 1, 0):
        while copy.block[axis] < volume.shape[axis]:
            block = triple(edge * (1 + (i == axis)) for i, edge in enumerate(copy.block))
            wider = _copy(volume, block, copy.chunk)
            if wider.held > task_bytes or _bytes(volume, block) > np.clip(share, *BLOCK_BYTES):
                break
            copy = wider
    return copy


def _copies(volume: Volume) -> Iterator[Copy]:
    """For ever thinner chunks, the least block that spans what the source decodes at once."""
    unit = list(map(min, volume.read_unit, volume.shape))
    if getattr(volume.array, "in_order", False):
        for axis in ["zyx".index(axis) for axis in volume.axes if axis in "zyx"][1:]:
            unit[axis] = volume.shape[axis]
    thin = min(range(3), key=lambda axis: (volume.shape[axis] == 1, unit[axis]))
    for units in (4, 1):
        for chunk in _chunks(volume, thin):
            yield _copy(
                volume, triple(map(partial(_span, units), unit, chunk, volume.shape)), chunk
            )


def _chunks(volume: Volume, thin: int) -> Iterator[Triple]:
    """Slabs as wide as the blocks that will read them. The thinnest are wider, to stay large."""
    plane = triple(1 if axis == thin else size for axis, size in enumerate(volume.shape))
    least, most = (max(size // volume.voxel_bytes, 1) for size in CHUNK_BYTES)
    face = min(max(most // THICK_CHUNK_EDGE, 1), math.prod(min(size, BLOCK_EDGE) for size in plane))
    depth = 1 << (min(most // face, 2 * volume.shape[thin] - 1).bit_length() - 1)
    while depth:
        edges = compact_shape(plane, max(face, least // depth))
        yield triple(depth if axis == thin else edge for axis, edge in enumerate(edges))
        depth //= 2


def _span(units: int, unit: int, edge: int, size: int) -> int:
    """In whole chunks. A unit that is cut is decoded twice, so such cuts are `units` apart."""
    span = min(math.lcm(unit, edge), units * unit, size)
    return -(-span // edge) * edge


def _copy(volume: Volume, block: Triple, chunk: Triple) -> Copy:
    size, chunk_bytes = _bytes(volume, block), _bytes(volume, chunk)
    writing = 2 * min(ZARR_CONCURRENCY * chunk_bytes, max(size, chunk_bytes))
    swapped = size * (np.dtype(volume.array.dtype) != volume.dtype)
    return Copy(block, chunk, size + max(working_bytes(volume.array, size), swapped, writing))


def _bytes(volume: Volume, shape: Triple) -> int:
    return math.prod(map(min, shape, volume.shape)) * volume.voxel_bytes
