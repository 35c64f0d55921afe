"""Multinomial logistic regression with weights shared between the classes."""

import numpy as np

from smapdask.kernels.contrasts import doubtful_contrasts

RIDGE = 0.3
MOST_STEPS = 20
TOLERANCE = 2e-3
# Where rare classes have no chance left there is no curvature, and a step is far too long.
HALVINGS, SHORT = 24, 0.1
CURVATURE_ROWS = 20_000  # it only steers the steps, so a part of the sites will do


def fit_softmax(
    features: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """w, near `prior`, such that softmax over k of `features[k] @ w` predicts `truth`.

    `features` is float32 (rivals, sites, terms): those of the first class are 0. `weights` says
    what each site counts for.
    """
    rivals, count, terms = features.shape
    rows = features.reshape(-1, terms)
    is_true = (truth == np.arange(rivals + 1)[:, None]).astype(np.float32)

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.zeros((rivals + 1, count), np.float32)
        np.matmul(rows, w.astype(np.float32), out=scores[1:].reshape(-1))
        scores -= scores.max(axis=0)
        odds = np.exp(np.maximum(scores, -30))
        total = odds.sum(axis=0)
        misfit = weights @ (np.log(total) - (scores * is_true).sum(axis=0))
        return float(misfit + RIDGE * ((w - prior) ** 2).sum() / 2), odds / total

    w = start
    loss, chances = evaluate(w)
    for _ in range(MOST_STEPS):
        errors = (chances - is_true)[1:] * weights
        gradient = errors.reshape(-1) @ rows + RIDGE * (w - prior)
        direction = np.linalg.solve(_curvature(features, chances, weights), gradient)
        for length in 0.5 ** np.arange(HALVINGS):
            new_loss, new_chances = evaluate(w - length * direction)
            if new_loss <= loss:
                break
        else:
            break
        w, chances, gain, loss = w - length * direction, new_chances, loss - new_loss, new_loss
        # A step that had to be cut short gains little even far from the best weights.
        if gain < TOLERANCE * loss and (length > SHORT or gain < TOLERANCE**2 * loss):
            break
    return w


def _curvature(features: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From each site's likeliest class against its rivals: exact for two, and near for more."""
    rows = doubtful_contrasts(features, chances, weights, CURVATURE_ROWS)
    curvature = (rows.T @ rows).astype(float)
    return curvature + np.diag(RIDGE + 1e-5 * curvature.diagonal())
