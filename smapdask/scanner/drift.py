"""Finds changes of brightness from slice to slice.

Each slice is shifted and scaled until the peaks of its histogram sit on the stack's. The
heights of the peaks are free, so a phase may grow or shrink along the stack.
"""

import itertools

import numpy as np
import scipy

from smapdask.kernels.flatten import GAIN_RANGE

FEWEST_SLICES = 6
LEAST_COHERENCE = 2.5
LEAST_JUMP = 0.004  # of the range of the values
LEAST_PERSISTENCE = 0.3
FEWEST_VOXELS = 32  # of a slice
BINS = 160


def shows_drift(tiles: list[np.ndarray], span: float) -> bool:
    """Whether most slices of the tiles (z, y, x) jump against their neighbours as a whole."""
    together, apart, changes = [], [], []
    for codes in (tile for tile in tiles if len(tile) >= FEWEST_SLICES and tile.shape[2] > 1):
        values = np.where(codes, codes.astype(np.float32), np.nan)
        bends = values[:-2] - 2 * values[1:-1] + values[2:]
        # Medians, because edges bend too, but only here and there.
        left, right = (
            _medians(half.reshape(len(bends), -1)) for half in np.array_split(bends, 2, 2)
        )
        enough = np.isfinite(left + right)
        left, right = left[enough], right[enough]
        together += [np.abs(left + right) / 2]
        changes += [np.abs(np.diff(left + right)) / 2]
        apart += [np.abs(left - right) / 2]
    if sum(map(len, changes)) < FEWEST_SLICES - 3:
        return False
    jump, chance, change = (np.median(np.concatenate(each)) for each in (together, apart, changes))
    # Large shapes bend whole slices too, but by much the same from one slice to the next.
    return bool(change > jump > max(LEAST_COHERENCE * chance, LEAST_JUMP * span))


def _medians(rows: np.ndarray) -> np.ndarray:
    """Of the finite values in each row; NaN if they are too few."""
    counts = np.isfinite(rows).sum(axis=1)
    return np.where(
        counts >= FEWEST_VOXELS, np.sort(rows)[np.arange(len(rows)), counts // 2], np.nan
    )


def fit_drift(columns: np.ndarray) -> np.ndarray | None:
    """Rows of (offset, gain), for local means (slices, columns) less the pivot; NaN is no data."""
    usable = np.flatnonzero(np.isfinite(columns).sum(axis=1) >= FEWEST_VOXELS)
    if len(usable) < FEWEST_SLICES or _persistence(columns[usable]) < LEAST_PERSISTENCE:
        return None  # flat layers look just like drift
    slices = [row[np.isfinite(row)] for row in columns[usable]]
    found = np.tile([0.0, 1.0], (len(slices), 1))
    middle = len(slices) // 2
    template = _Template(slices[middle])
    for path in (range(middle, len(slices)), range(middle, -1, -1)):
        for before, z in itertools.pairwise(path):
            # Neighbouring slices hold nearly the same phases, which gives a start.
            last = (slices[before] - found[before, 0]) / found[before, 1]
            gain = slices[z].std() / max(last.std(), 1e-9)
            found[z] = template.align(slices[z], slices[z].mean() - gain * last.mean(), gain)
    pooled = [
        ((values - a) / g)[:: len(slices) // 64 + 1]
        for values, (a, g) in zip(slices, found, strict=True)
    ]
    template = _Template(np.concatenate(pooled))
    found = np.array(
        [template.align(values, *start) for values, start in zip(slices, found, strict=True)]
    )
    # A slow trend cannot be told from a change of porosity here. It is left to the shading's fit.
    along = np.polynomial.polynomial.polyvander(usable / len(columns), 2)
    offsets, gains = (along @ np.linalg.lstsq(along, found)[0]).T
    relative = found[:, 1] / np.maximum(gains, GAIN_RANGE[0])
    drift = np.tile([0.0, 1.0], (len(columns), 1))
    drift[usable] = np.column_stack([found[:, 0] - relative * offsets, relative])
    return drift


def _persistence(columns: np.ndarray) -> float:
    """The usual correlation between the patterns of neighbouring slices."""
    centred = np.nan_to_num(columns - np.nanmean(columns, axis=1, keepdims=True))
    lengths = np.maximum(np.linalg.norm(centred, axis=1), 1e-9)
    return float(np.median((centred[1:] * centred[:-1]).sum(axis=1) / (lengths[1:] * lengths[:-1])))


class _Template:
    """A smooth density of local means, as its score function -p'/p."""

    def __init__(self, values: np.ndarray) -> None:
        low, high = np.quantile(values, [0.001, 0.999])
        margin = (high - low) / 4 + 1e-9
        counts, edges = np.histogram(values, BINS, (low - margin, high + margin))
        density = scipy.ndimage.gaussian_filter1d(counts.astype(float), 3) + 0.02 * counts.mean()
        self.centres = (edges[1:] + edges[:-1]) / 2
        self.scores = -np.gradient(np.log(density), self.centres)

    def align(self, values: np.ndarray, offset: float, gain: float) -> tuple[float, float]:
        """Maximum likelihood by Fisher scoring."""
        for _ in range(6):
            gain = float(np.clip(gain, *GAIN_RANGE))
            true = (values - offset) / gain
            scores = np.interp(true, self.centres, self.scores)
            rows = np.stack([scores, scores * true - 1])
            shift, stretch = np.linalg.lstsq(rows @ rows.T, rows.sum(axis=1))[0]
            offset, gain = offset + gain * shift, gain * (1 + np.clip(stretch, -0.2, 0.2))
        return offset, float(np.clip(gain, *GAIN_RANGE))
