"""Euclidean distances on a lattice, as the lower envelope of parabolas along each axis in turn."""

import numpy as np

from smapdask.kernels.jit import kernel

FAR = 1e30


@kernel
def spread_squares(squares: np.ndarray, step: float) -> None:
    """Along the last of three axes: the least of each value plus its squared distance. In place."""
    length = squares.shape[2]
    sites, heights, starts = np.empty(length, np.int64), np.empty(length), np.empty(length + 1)
    for a in range(squares.shape[0]):
        for b in range(squares.shape[1]):
            line, count = squares[a, b], 0
            for x in range(length):
                # Inside a run of zeros, a site is nearest only to itself.
                is_inner = line[x] == 0 and 0 < x < length - 1 and line[x - 1] + line[x + 1] == 0
                if line[x] >= FAR or is_inner:
                    continue
                start = -np.inf
                while count:
                    last = sites[count - 1]
                    rise = (line[x] - heights[count - 1]) / step**2 + x * x - last * last
                    start = rise / (2 * (x - last))
                    if start > starts[count - 1]:
                        break
                    count, start = count - 1, -np.inf
                sites[count], heights[count], starts[count] = x, line[x], start
                count += 1
            starts[count], own = np.inf, 0
            for x in range(length if count else 0):
                while starts[own + 1] < x:
                    own += 1
                line[x] = min(line[x], heights[own] + (step * (x - sites[own])) ** 2)
