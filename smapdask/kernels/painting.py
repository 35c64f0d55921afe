"""Gives each voxel the size of the largest ball that holds it."""

import math

import numpy as np

from smapdask.kernels.balls import PARTS
from smapdask.kernels.jit import inlined, kernel
from smapdask.kernels.lanes import LANES, below, load, most, store

RADIUS_PARTS = 64  # of the voxel's shortest edge
SIZES = 1 << 15
RIM = 16384  # a ball's squared radius, so that twice that still fits in a lane


@kernel
def paint_balls(
    balls: np.ndarray, origin: np.ndarray, spacing: np.ndarray, canvas: np.ndarray
) -> None:
    """A ball is a row of z, y, x in `PARTS`, its radius in `RADIUS_PARTS`, and its size.

    The int16 `canvas` starts at `origin`, and its rows are `LANES` too long.
    """
    depth, height, pitch = canvas.shape
    across = np.empty(LANES, np.int16)
    for i in range(len(balls)):
        radius, size = balls[i, 3] / RADIUS_PARTS, balls[i, 4]
        cz, cy = balls[i, 0] - PARTS * origin[0], balls[i, 1] - PARTS * origin[1]
        cx = balls[i, 2] - PARTS * origin[2]
        front, back = _span(cz, radius / spacing[0], depth)
        top, bottom = _span(cy, radius / spacing[1], height)
        left, right = _span(cx, radius / spacing[2], pitch - LANES)
        scale = RIM / (PARTS * radius) ** 2
        sz, sy, sx = scale * spacing[0] ** 2, scale * spacing[1] ** 2, scale * spacing[2] ** 2
        for x in range(left, right if top < bottom and front < back else left, LANES):
            for lane in range(LANES):
                along = np.float32(np.int32(PARTS * (x + lane) - cx))
                across[lane] = np.int32(min(along * along * np.float32(sx), np.float32(RIM)))
            squares = load(across, 0)
            for z in range(front, back):
                room = RIM - sz * (PARTS * z - cz) ** 2
                for y in range(top, bottom):
                    at = (z * height + y) * pitch + x
                    holds = below(squares, int(room - sy * (PARTS * y - cy) ** 2))
                    store(canvas, at, most(load(canvas, at), holds & size))


@kernel
def count_sizes(canvas: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Wipes the `canvas` outside the phase, and gives size 1 to what no ball holds inside it."""
    counts = np.zeros(SIZES, np.int64)
    depth, height, width = inside.shape
    for z in range(depth):
        for y in range(height):
            row, is_inside = canvas[z, y], inside[z, y]
            for x in range(width):
                row[x] = max(row[x], np.int16(1)) if is_inside[x] else np.int16(0)
            for x in range(width):
                if is_inside[x]:
                    counts[np.uint16(row[x])] += 1
    return counts


@inlined
def _span(centre: int, reach: float, size: int) -> tuple[int, int]:
    parts = math.floor(PARTS * reach)
    return max(-((parts - centre) // PARTS), 0), min((centre + parts) // PARTS + 1, size)
