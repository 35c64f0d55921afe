"""The rows whose outer products make the curvature of a softmax regression."""

import numpy as np

from smapdask.kernels.jit import kernel

LEAST_DOUBT = 1e-3


@kernel
def doubtful_contrasts(
    features: np.ndarray, chances: np.ndarray, weights: np.ndarray, most: int
) -> np.ndarray:
    """Each doubtful class's features less the likeliest one's, times the root of the doubt.

    Beyond `most` rows they are drawn in proportion to their doubt. Class 1's features are 0.
    """
    (classes, count), terms = chances.shape, features.shape[2]
    best, total = np.zeros(count, np.int64), 0.0
    for i in range(count):
        for k in range(1, classes):
            if chances[k, i] > chances[best[i], i]:
                best[i] = k
        total += chances[best[i], i] * (1 - chances[best[i], i]) * weights[i]
    worth = max(total / most, LEAST_DOUBT)
    rows, taken, owed = np.zeros((most + 2, terms), np.float32), 0, 0.0
    for i in range(count):
        for k in range(classes):
            doubt = chances[k, i] * chances[best[i], i] * weights[i] * (k != best[i])
            owed += min(doubt, worth)
            if (doubt >= worth or owed >= worth) and taken < len(rows):
                owed -= worth
                for rival, sign in ((k, 1), (best[i], -1)):
                    root = np.float32(sign * np.sqrt(max(doubt, worth)))
                    for j in range(terms if rival else 0):
                        rows[taken, j] += root * features[rival - 1, i, j]
                taken += 1
    return rows[:taken]
