"""Multinomial logistic regression with weights shared between the classes."""

import numpy as np

RIDGE = 0.3
MOST_STEPS = 20
TOLERANCE = 2e-3


def fit_softmax(
    features: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    prior: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """w, near `prior`, such that softmax over k of `features[k] @ w` predicts `truth`.

    `features` is float32 (classes, sites, terms), and `weights` says what each site counts for.
    """
    classes, count, terms = features.shape
    rows, sites = features.reshape(-1, terms), np.arange(count)

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray]:
        scores = (rows @ w.astype(np.float32)).reshape(classes, count)
        scores -= scores.max(axis=0)
        odds = np.exp(np.maximum(scores, -30))
        total = odds.sum(axis=0)
        misfit = weights @ (np.log(total) - scores[truth, sites])
        return float(misfit + RIDGE * ((w - prior) ** 2).sum() / 2), odds / total

    w = start
    loss, chances = evaluate(w)
    for _ in range(MOST_STEPS):
        errors = chances * weights
        errors[truth, sites] -= weights
        gradient = errors.reshape(-1) @ rows + RIDGE * (w - prior)
        direction = np.linalg.solve(_curvature(features, chances, weights), gradient)
        for length in 0.5 ** np.arange(12):
            new_loss, new_chances = evaluate(w - length * direction)
            if new_loss <= loss:
                break
        else:
            break
        w, chances, gain, loss = w - length * direction, new_chances, loss - new_loss, new_loss
        if gain < TOLERANCE * loss:
            break
    return w


def _curvature(features: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From each site's likeliest class against its rivals: exact for two, and near for more."""
    best, sites = chances.argmax(axis=0), np.arange(chances.shape[1])
    doubts = chances * chances[best, sites]
    doubts[best, sites] = 0
    k, i = np.nonzero(doubts * weights > 1e-3)
    rows = features[k, i] - features[best[i], i]
    rows *= np.sqrt(doubts[k, i] * weights[i])[:, None]
    curvature = (rows.T @ rows).astype(float)
    return curvature + np.diag(RIDGE + 1e-5 * curvature.diagonal())
