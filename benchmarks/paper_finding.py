"""The 3D SMAP report's comparison: slice by slice, in 3D, and in 3D with re-estimation.

Every column starts from the same Gaussians and from the published theta. The report's start
is not stated; here it is a k-means of the raw values, which like any rough start leaves room
for re-estimation. The last column is `--preset paper`, which has its own start.
"""

import numpy as np

import smapdask
from smapdask.fit.calibrate import PAPER_THETA_ROUNDS, as_published
from smapdask.fit.engines import estimate_thetas
from smapdask.fit.first_model import SWEEPS, start_thetas
from smapdask.fit.grey_scale import fit_grey_scale
from smapdask.model import Mixture, Model
from smapdask.smap.scales import deepest_pyramid
from smapdask.volume import Volume

import phantoms


def k_means_gaussians(image, classes):
    values = image.ravel()[::17].astype(float)
    means = np.quantile(values, (np.arange(classes) + 0.5) / classes)
    for _ in range(30):
        nearest = np.digitize(values, (means[1:] + means[:-1]) / 2)
        groups = [values[nearest == k] for k in range(classes)]
        means = np.array([group.mean() for group in groups])
    return tuple(
        Mixture(np.ones(1), np.full((1, 1), group.mean()), np.full((1, 1, 1), group.var()))
        for group in groups
    )


def smap(image, scale, mixtures, passes):
    level, codes = Volume(image, "zyx").level, image[None].astype(np.uint16) + 1
    model = Model((scale,), mixtures, start_thetas(deepest_pyramid(level), paper=True), SWEEPS)
    model = as_published(level, model, codes, False, passes)
    return estimate_thetas(level, model, codes, PAPER_THETA_ROUNDS)[0]


def main():
    print("| Phantom | 2D SMAP | 3D SMAP | 3D, re-estimated once | Until (25) | `--preset paper` |")
    print("|---|---|---|---|---|---|")
    for name in ("alloy", "blobs", "grains"):
        image, truth = phantoms.make(name)
        classes = int(truth.max()) + 1
        start = fit_grey_scale(image.ravel()), k_means_gaussians(image, classes)
        columns = [np.concatenate([smap(plane[None], *start, 1) for plane in image])]
        columns += [smap(image, *start, passes) for passes in (1, 2, 40)]
        columns.append(np.asarray(smapdask.segment(image, classes, preset="paper").labels))
        errors = (f"{phantoms.error(labels, truth):.2%}" for labels in columns)
        print("|", " | ".join([name, *errors]), "|")


if __name__ == "__main__":
    main()
