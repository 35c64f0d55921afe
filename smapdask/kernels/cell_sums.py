"""Sums of residuals over the cells of a flaw's table."""

import numpy as np

from smapdask.kernels.jit import inlined, kernel

MOST_PLANES = 1024  # their residuals add up within 32 bits


@kernel
def add_cell_sums(
    labels: np.ndarray,
    greys: np.ndarray,
    residuals: np.ndarray,
    by_plane: np.ndarray,
    in_plane: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add 1, m, m m, r and m r of each voxel with a label to integer `sums` (cell, fold, 5).

    m is its label's one of `greys`, and r its rounded residual. `by_plane` (z,) and `in_plane`
    (y, x) hold twice a part of the cell, plus a part of the fold.
    """
    (depth, height, width), flat, first = labels.shape, sums.reshape(-1), 0
    rounded, terms = np.empty(width, np.int32), np.empty((5, width), np.int64)
    counts, totals = np.empty((2, len(greys), width), np.int32)
    while first < depth:
        # The planes of one cell are summed first, side by side, and their sums placed once.
        stop, plane = first + 1, by_plane[first]
        while stop < min(depth, first + MOST_PLANES) and by_plane[stop] == plane:
            stop += 1
        for y in range(height):
            counts[:], totals[:], terms[:] = 0, 0, 0
            for z in range(first, stop):
                own, values = labels[z, y], residuals[z, y]
                for x in range(width):
                    rounded[x] = np.int32(np.rint(values[x]))
                for k in range(1, len(greys)):
                    count, total, label = counts[k], totals[k], np.uint8(k)
                    for x in range(width):
                        count[x] += np.int32(own[x] == label)
                        total[x] += rounded[x] & -np.int32(own[x] == label)
            for k in range(1, len(greys)):
                _add_terms(counts[k], totals[k], np.int32(greys[k]), terms)
            _place_terms(terms, in_plane[y], plane, flat)
        first = stop


@inlined
def _add_terms(counts: np.ndarray, totals: np.ndarray, grey: np.int32, terms: np.ndarray) -> None:
    for power in range(3):
        target, weight = terms[power], np.int32(grey**power)
        for x in range(target.size):
            target[x] += np.int64(counts[x]) * np.int64(weight)
    plain, weighted = terms[3], terms[4]
    for x in range(plain.size):
        plain[x] += totals[x]
        weighted[x] += np.int64(totals[x]) * np.int64(grey)


@inlined
def _place_terms(terms: np.ndarray, places: np.ndarray, plane: int, sums: np.ndarray) -> None:
    """Summing each run in registers spares a cell's stores from waiting for each other."""
    n = m = mm = r = mr = np.int64(0)
    for x in range(places.size):
        n, m, mm = n + terms[0, x], m + terms[1, x], mm + terms[2, x]
        r, mr = r + terms[3, x], mr + terms[4, x]
        if x + 1 == places.size or places[np.uint64(x + 1)] != places[x]:
            at = np.uint64(5 * ((plane & -2) + (places[x] ^ (plane & 1))))
            sums[at] += n
            sums[at + np.uint64(1)] += m
            sums[at + np.uint64(2)] += mm
            sums[at + np.uint64(3)] += r
            sums[at + np.uint64(4)] += mr
            n = m = mm = r = mr = np.int64(0)


@kernel
def likeness_along_circles(
    sums: np.ndarray, counts: np.ndarray, row: float, column: float, cells_a_voxel: int
) -> float:
    """Of planes (y, x, slab) of `sums` of `counts` (y, x) residuals: what their rings explain."""
    height, width, slabs = sums.shape
    farthest = np.hypot(height + abs(row), width + abs(column))
    rings = np.zeros((int(cells_a_voxel * farthest) + 2, slabs + 1))
    for y in range(height):
        for x in range(width):
            ring = int(cells_a_voxel * np.sqrt((y - row) ** 2 + (x - column) ** 2) + 0.5)
            rings[ring, slabs] += counts[y, x]
            for slab in range(slabs):
                rings[ring, slab] += sums[y, x, slab]
    total = 0.0
    for ring in range(len(rings)):
        for slab in range(slabs):
            total += rings[ring, slab] ** 2 / (rings[ring, slabs] + 1)
    return total
