"""Separable filters on small float32 volumes, several times faster than SciPy's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from smapdask.kernels.jit import bare_kernel, inlined, plain

STRIP = 2048


def gaussian_weights(sigma: float, reach: float = 2.5) -> np.ndarray:
    if sigma <= 0:
        return np.ones(1)
    radius = max(round(reach * sigma), 1)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def blurred(values: np.ndarray, weights: list[np.ndarray], threads: int = 1) -> np.ndarray:
    """Filter a volume with odd, symmetric `weights` along each axis. Beyond its edges are zeros.

    An axis of one voxel is left as it is.
    """
    (depth, height, width), result = values.shape, np.empty(values.shape, np.float32)
    along_z, along_y, along_x = (
        (each[each.size // 2 :] if size > 1 else np.ones(1)).astype(np.float32)
        for each, size in zip(weights, values.shape, strict=True)
    )
    pitch, values = width + along_x.size, plain(values, np.float32)

    def fill(first: int, stop: int) -> None:
        work = np.zeros((3, (height + 2 * along_y.size) * pitch), np.float32)
        _blur(values, along_z, along_y, along_x, pitch, first, stop, work, result)

    cuts = [depth * part // threads for part in range(threads + 1)]
    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(fill, cuts[1:-1], cuts[2:])
        fill(*cuts[:2])
        list(others)
    return result


def blurred_means(values: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """Of the voxels of each channel (c, z, y, x) that have data. The others are 0, and stay so."""
    means, (shares, planes) = (
        [blurred(each, weights) for each in values],
        _shares(values[0] != 0, weights),
    )
    for channel in means:
        for plane, index in zip(channel, planes, strict=True):
            plane *= shares[index]
    return means[0][None] if len(means) == 1 else np.array(means)


def blur_shares(valid: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """What turns `blurred` values, which are 0 where not `valid`, into means of the valid ones."""
    shares, planes = _shares(valid, weights)
    return shares if len(shares) == len(planes) else shares[planes]


def _shares(valid: np.ndarray, weights: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The planes of shares that differ, and which of them each plane has."""
    reach, planes = len(weights[0]) // 2, np.arange(len(valid))
    if len(valid) > 2 * reach + 1 and (valid == valid[0]).all():  # then all inner planes are alike
        planes = np.minimum(planes, reach) + np.maximum(planes - (len(valid) - 1 - reach), 0)
        valid = valid[: 2 * reach + 1]
    totals = blurred(valid, weights)
    return np.divide(valid, np.maximum(totals, 1e-6, out=totals), out=totals), planes


@inlined
def _filter(
    source: np.ndarray, first: int, count: int, stride: int, half: np.ndarray, target: np.ndarray
) -> None:
    for start in range(first, first + count, STRIP):
        sums, middle = target[start : min(start + STRIP, first + count)], source[start:]
        for i in range(sums.size):
            sums[i] = half[0] * middle[i]
        for tap in range(1, half.size, 2):  # two at a time, which halves the stores
            next_tap = min(tap + 1, half.size - 1)
            near, far = half[tap], half[next_tap] * np.float32(next_tap > tap)
            a, b = source[start - tap * stride :], source[start + tap * stride :]
            c, d = source[start - next_tap * stride :], source[start + next_tap * stride :]
            for i in range(sums.size):
                sums[i] = sums[i] + near * (a[i] + b[i]) + far * (c[i] + d[i])


@bare_kernel
def _blur(
    values: np.ndarray,
    along_z: np.ndarray,
    along_y: np.ndarray,
    along_x: np.ndarray,
    pitch: int,
    front: int,
    back: int,
    work: np.ndarray,
    result: np.ndarray,
) -> None:
    (depth, height, width), first = values.shape, along_y.size * pitch
    planes, targets = values.reshape((depth, -1)), result.reshape((depth, -1))
    for z in range(front, back):
        last = min(z + along_z.size, depth) - 1
        for start in range(0, height * width, STRIP):
            sums = targets[z, start : start + STRIP]
            for i in range(sums.size):
                sums[i] = 0
            for one in range(max(z - along_z.size + 1, 0), last + 1, 2):
                two = min(one + 1, last)
                near, far = along_z[abs(one - z)], along_z[abs(two - z)] * np.float32(two > one)
                a, b = planes[one, start:], planes[two, start:]
                for i in range(sums.size):
                    sums[i] = sums[i] + near * a[i] + far * b[i]
        for y in range(height):
            row, own = work[0, first + y * pitch :], result[z, y]
            for x in range(width):
                row[x] = own[x]
        _filter(work[0], first, height * pitch, pitch, along_y, work[1])
        _filter(work[1], first, height * pitch, 1, along_x, work[2])
        for y in range(height):
            row, own = work[2, first + y * pitch :], result[z, y]
            for x in range(width):
                own[x] = row[x]
