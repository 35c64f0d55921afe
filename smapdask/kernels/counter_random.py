"""Random numbers as a hash of a key and a voxel's index in the whole volume."""

import numpy as np

from smapdask.geometry import Triple
from smapdask.kernels.jit import helper, kernel


@helper
def random_bits(key: np.uint64, counter: np.uint64) -> np.uint32:
    """The top of output number `counter` of the splitmix64 stream that starts at `key`."""
    state = key + counter * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint32(state >> np.uint64(32))


@kernel
def _uniforms(key: np.uint64, counters: np.ndarray) -> np.ndarray:
    values = np.empty(counters.size)
    for i in range(counters.size):
        values[i] = (random_bits(key, np.uint64(counters[i])) + 0.5) / 2.0**32
    return values


def uniforms(key: int, origin: Triple, shape: Triple, whole: Triple) -> np.ndarray:
    """Numbers in (0, 1) for the box of `shape` at `origin` in a volume of shape `whole`."""
    z, y, x = (np.arange(start, start + size) for start, size in zip(origin, shape, strict=True))
    counters = (z[:, None, None] * whole[1] + y[:, None]) * whole[2] + x
    return _uniforms(np.uint64(key), counters.reshape(-1)).reshape(shape)
