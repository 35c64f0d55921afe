"""How many nats a voxel it takes to describe the image with the help of some labels.

The image is coded as the classes' greys under a blur of free shape, plus autoregressive noise. The
blur explains fringes and the noise explains shading and mottle, so classes spent on those save
little. The labels are coded from their neighbours.
"""

import numpy as np

from smapdask.fit.regions import INNER, Regions
from smapdask.kernels.grey import looked_up

# The voxels that come before a site, nearest first. Labels are coded from the first LABEL_CONTEXT.
EARLIER = np.array([
    (0, 0, -1), (0, -1, 0), (-1, 0, 0), (0, -1, -1), (0, -1, 1), (-1, 0, -1), (-1, 0, 1),
    (-1, -1, 0), (-1, 1, 0), (0, 0, -2), (0, -2, 0), (-2, 0, 0), (-1, -1, -1), (0, 0, -3),
    (0, -3, 0), (0, -1, -2), (0, -1, 2), (0, -2, -1), (0, -2, 1),
])  # fmt: skip
MOST_EARLIER, LABEL_CONTEXT = 15, 11
SITES = 24_000
SITES_A_NEIGHBOUR = 40  # with fewer, the noise's model would fit the very sites that it is tried on
BLURS = (1.6, 2.5, 4.0)  # each on top of the last
LEAST_VARIANCE = 1e-4  # of the image's; finer detail is not worth a class
GREY_BANDS = 24


def stratified(greys: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices of about `wanted` of the greys, the rare ones more often, and their weights."""
    bands = ((greys - greys.min()) * (GREY_BANDS / (np.ptp(greys) + 1e-6))).astype(np.uint8)
    roots = np.sqrt(np.bincount(bands))
    chances = np.minimum(wanted / roots.sum() / np.maximum(roots, 1), 1).astype(np.float32)
    luck = np.random.default_rng(0).random(len(greys), np.float32)
    chosen = np.flatnonzero(luck < looked_up(chances, bands))
    weights = 1 / chances[bands[chosen]].astype(float)
    return chosen, weights / weights.sum()


class Description:
    """Scores every labelling of one sample on the same sites."""

    def __init__(self, regions: Regions) -> None:
        self.greys, valid = regions.greys, regions.greys.valid
        thick = np.array(valid.shape) > 3
        offsets = EARLIER[~EARLIER[:, ~thick].any(axis=1)][:MOST_EARLIER]
        padded, usable, used = np.pad(valid, 3), valid, [np.zeros(3, int)]
        for offset in offsets:
            fewer = usable & padded[*map(slice, 3 + offset, 3 + offset + valid.shape)]
            if np.count_nonzero(fewer) < SITES_A_NEIGHBOUR * len(used):
                break
            usable, used = fewer, [*used, offset]
        chosen, self.weights = stratified(regions.local[0][INNER][usable], SITES)
        steps = np.array(used) @ (valid[0].size, valid.shape[2], 1)
        self.sites = np.flatnonzero(usable)[chosen] + steps[:, None]
        nearest = EARLIER[: LABEL_CONTEXT - 2 * thick.all()].tolist()
        self.context = 1 + sum(offset.tolist() in nearest for offset in used)
        self.roots = np.sqrt(self.weights).astype(np.float32)
        self.images = [channel.take(self.sites) for channel in self.greys.values]

    def image_cost(self, labels: np.ndarray, centres: np.ndarray, by_spread: bool) -> float:
        """`centres` (class, channel) are their greys. `by_spread` gives each its own noise."""
        greys, classes, total = self.greys, len(centres), 0.0
        shares = [greys.smoothed(labels == k, 1.0).take(self.sites) for k in range(2, classes + 1)]
        own = labels.take(self.sites[0]) * np.uint8(by_spread)
        for image, centre in zip(self.images, centres.T, strict=False):
            columns = [image, np.ones_like(image), *shares]
            if classes > 1:
                cartoon = looked_up(np.append(0, centre).astype(np.float32), labels)
                columns.append(cartoon.take(self.sites))
                for sigma in BLURS:
                    cartoon = greys.smoothed(cartoon, sigma)
                    columns.append(cartoon.take(self.sites))
            squares = np.bincount(own, innovations(np.array(columns) * self.roots) ** 2)
            sizes = np.bincount(own, self.weights)
            total += float(sizes @ np.log(squares / np.maximum(sizes, 1e-30) + LEAST_VARIANCE)) / 2
        return total

    def label_cost(self, labels: np.ndarray) -> float:
        """Is a label the first neighbour's, another neighbour's, or new, given which ones agree?"""
        if self.context < 3:
            return 0.0
        own, first, *others = labels.take(self.sites[: self.context])
        agree = np.array(others) == first
        rival = np.where(agree, 0, others).max(axis=0)
        symbols = np.where(own == first, 0, np.where(own == rival, 1, 2))
        contexts = 2 ** np.arange(len(agree)) @ agree
        counts = np.bincount(3 * contexts + symbols, self.weights, 3 << len(agree)).reshape(-1, 3)
        chances = (counts + 1e-12) / (counts.sum(axis=1, keepdims=True) + 1e-12)
        naming = counts[:, 2].sum() * np.log(max(labels.max() - 1.5, 1))
        return float(naming - (counts * np.log(chances)).sum())


def innovations(columns: np.ndarray) -> np.ndarray:
    """What is left of the first of `columns` (column, neighbour, site) at each site.

    The other columns explain its mean, and the neighbours' residuals its noise. The two are fitted
    in turn (Cochrane and Orcutt), from one table of products.
    """
    count, neighbours, sites = columns.shape
    rows = columns.reshape(-1, sites)
    products = (rows @ rows.T).astype(float).reshape(count, neighbours, count, neighbours)
    whitener = np.eye(neighbours)[0]
    for _ in range(5):
        normal = whitener @ (products @ whitener)
        mix = np.append(1, -np.linalg.lstsq(normal[1:, 1:], normal[1:, 0], 1e-7)[0])
        noise = np.tensordot(mix, mix @ products, 1) + LEAST_VARIANCE * np.eye(neighbours)
        whitener = np.append(1, -np.linalg.solve(noise[1:, 1:], noise[1:, 0]))
    return np.outer(mix, whitener).astype(np.float32).reshape(-1) @ rows
