"""Blurred labels at a few sites."""

import numpy as np

from smapdask.kernels.jit import kernel


@kernel
def class_shares(
    labels: np.ndarray,
    sites: np.ndarray,
    classes: int,
    kz: np.ndarray,
    ky: np.ndarray,
    kx: np.ndarray,
) -> np.ndarray:
    """(classes, n): each class's share of a separable kernel around `sites` (3, n), without 0."""
    depth, height, width = labels.shape
    shares = np.zeros((sites.shape[1], classes + 1))
    for i in range(sites.shape[1]):
        z0, y0, x0 = (
            sites[0, i] - kz.size // 2,
            sites[1, i] - ky.size // 2,
            sites[2, i] - kx.size // 2,
        )
        for z in range(max(z0, 0), min(z0 + kz.size, depth)):
            for y in range(max(y0, 0), min(y0 + ky.size, height)):
                weight = kz[z - z0] * ky[y - y0]
                for x in range(max(x0, 0), min(x0 + kx.size, width)):
                    shares[i, labels[z, y, np.uint64(x)]] += weight * kx[np.uint64(x - x0)]
        total = shares[i, 1:].sum()
        for k in range(1, classes + 1):
            shares[i, k] /= total
    return shares.T[1:]
