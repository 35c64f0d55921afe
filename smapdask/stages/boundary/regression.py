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
    sites = np.arange(len(truth))

    def evaluate(w: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ w.astype(np.float32)
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        loss = (
            weights @ (np.log(total) - scores[truth, sites]) + RIDGE * ((w - prior) ** 2).sum() / 2
        )
        return float(loss), odds / total

    w, observed = start, features[truth, sites]
    loss, chances = evaluate(w)
    for _ in range(MOST_STEPS):
        expected = np.einsum("kn,knf->nf", chances, features)
        gradient = weights @ (expected - observed) + RIDGE * (w - prior)
        # Only classes that are in doubt at a site add to the curvature.
        k, i = np.nonzero(chances * (1 - chances) > 1e-3)
        rows = (features[k, i] - expected[i]) * np.sqrt(chances[k, i] * weights[i])[:, None]
        curvature = (rows.T @ rows).astype(float)
        curvature += np.diag(RIDGE + 1e-5 * curvature.diagonal())
        direction = np.linalg.solve(curvature, gradient)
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
