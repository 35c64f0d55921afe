"""Local means on a coarse lattice over the whole volume."""

import math
from functools import partial

import numpy as np

from smapdask.geometry import Box, Triple, shrunk
from smapdask.model import GreyScale
from smapdask.runtime.blocks import Patch
from smapdask.runtime.footprint import encoding_bytes
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Encoder, Scan

Pieces = list[tuple[Box, np.ndarray]]


def overview(
    runner: Runner,
    scan: Scan,
    scales: tuple[GreyScale, ...],
    strides: Triple,
    radius: int,
    purpose: str,
) -> np.ndarray:
    """(c, z, y, x) mean codes of the square of `radius` in the slice; NaN is no data."""
    image = scan.image
    squares = 5 * image.channels * (2 * radius + 1) ** 2 / math.prod(strides)
    thinnest = 2 * (radius + scan.corrections.halo)
    grid = runner.grid(image.shape, thinnest, encoding_bytes(scan) + squares)
    function = partial(_local_means, scan.encoder(scales), strides, radius)
    means = np.empty((image.channels, *shrunk(image.shape, strides)), np.float32)
    for box, piece in runner.map_blocks(purpose, function, grid, scan.reads(radius)):
        means[:, *box.slices()] = piece
    return means


def _local_means(
    encoder: Encoder, strides: Triple, radius: int, core: Box, *source: Patch
) -> tuple[list[np.ndarray], Pieces]:
    box, lattice = core.grown(radius, encoder.whole), core.shrunk(strides)
    codes = encoder(box, *source).codes
    z, y, x = (
        np.arange(start, stop) * stride - origin
        for start, stop, stride, origin in zip(*lattice, strides, box.start, strict=True)
    )
    window = np.arange(-radius, radius + 1)
    rows, columns = (
        (at[:, None] + window).clip(0, size - 1)
        for at, size in zip((y, x), box.shape[1:], strict=True)
    )
    squares = codes[:, z[:, None, None], rows][..., columns]
    sums, counts = squares.sum(axis=(3, 5)), np.count_nonzero(squares, axis=(3, 5))
    means = np.where(squares[:, :, :, radius, :, radius] != 0, sums / np.maximum(counts, 1), np.nan)
    return [], [(lattice, means.astype(np.float32))]
