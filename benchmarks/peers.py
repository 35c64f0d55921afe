"""Other segmenters' errors, saved for `accuracy.py`. All but the first get help from the truth.

python benchmarks/peers.py benchmarks/peers.json [DATA]      it runs the volumes that are not there

It needs antspyx, PyMaxflow and scikit-image but not smapdask, so it can have its own environment.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_multiotsu

import volumes


def blurred(scan, sigma):
    sigmas = sigma * min(scan.spacing) / np.array(scan.spacing)
    return ndimage.gaussian_filter(scan.image.astype(np.float32), sigmas)


def gaussian_otsu(scan):
    smooth = blurred(scan, 1)
    cuts = threshold_multiotsu(smooth[volumes.inside(scan)], volumes.classes(scan), nbins=96)
    return volumes.error(np.digitize(smooth, cuts), scan)


def tuned_threshold(scan):
    """The best sigma, in voxels or in length, and the best thresholds, by dynamic programming."""
    inside, errors = volumes.inside(scan), []
    truth = scan.truth[inside]
    for variant in {scan.spacing, (1, 1, 1)}:
        for sigma in (0, 0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.5, 2, 2.5, 3):
            values = blurred(scan._replace(spacing=variant), sigma)[inside]
            bins = ((values - values.min()) / np.ptp(values) * 1023).astype(int)
            below = [
                np.bincount(bins[truth == k], minlength=1024).cumsum() for k in np.unique(truth)
            ]
            right = below[0]
            for counts in below[1:]:
                right = np.maximum.accumulate(right - counts) + counts
            errors.append(1 - right[-1] / truth.size)
    return min(errors)


def true_costs(scan, image):
    groups = [image[(scan.truth == k) & volumes.inside(scan)] for k in range(volumes.classes(scan))]
    return np.stack([((image - g.mean()) / g.std()) ** 2 / 2 + np.log(g.std()) for g in groups], -1)


def random_walker(scan):
    """Seeds are the surer half of each class, under the true Gaussians of the blurred image."""
    from skimage.segmentation import random_walker

    smooth = blurred(scan, 1)
    costs = true_costs(scan, smooth)
    best, margin = costs.argmin(-1), np.diff(np.sort(costs)[..., :2])[..., 0]
    seeds = np.zeros(smooth.shape, int)
    for k in np.unique(best):
        seeds[(best == k) & (margin >= np.quantile(margin[best == k], 0.5))] = k + 1
    image = (smooth - smooth.mean()) / smooth.std()
    runs = (
        random_walker(image, seeds, beta, "cg_j", 1e-2, spacing=scan.spacing) for beta in (30, 130)
    )
    return min(volumes.error(labels, scan) for labels in runs)


def graph_cut(scan):
    """Alpha expansion with the true Gaussians, at the best of three weights."""
    from maxflow.fastmin import aexpansion_grid

    costs = true_costs(scan, scan.image.astype(float)) * volumes.inside(scan)[..., None]
    potts = 1 - np.eye(costs.shape[-1])
    return min(volumes.error(aexpansion_grid(costs, w * potts, 2), scan) for w in (0.3, 0.6, 1.0))


def atropos(scan):
    """Five iterations from the true class means, with the usual smoothing of 0.3."""
    import ants

    image, inside = scan.image.astype(np.float32), volumes.inside(scan)
    means = sorted(image[(scan.truth == k) & inside].mean() for k in range(volumes.classes(scan)))
    start = f"kmeans[{len(means)},{'x'.join(f'{mean:f}' for mean in means)}]"
    image, mask = (
        ants.from_numpy(each, spacing=scan.spacing) for each in (image, inside.astype("f4"))
    )
    labels = ants.atropos(a=image, x=mask, i=start, m="[0.3,1x1x1]", c="[5,0]")["segmentation"]
    return volumes.error(labels.numpy(), scan)


PEERS = {
    "Gaussian + Otsu": gaussian_otsu,
    "Tuned threshold": tuned_threshold,
    "Random walker": random_walker,
    "Graph cut": graph_cut,
    "Atropos": atropos,
}

if __name__ == "__main__":
    path, data = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None
    errors = json.loads(path.read_text()) if path.exists() else {}
    for name in volumes.names(data):
        if name not in errors:
            scan = volumes.load(name, data)
            errors[name] = {peer: run(scan) for peer, run in PEERS.items()}
            path.write_text(json.dumps(errors, indent=1))
            print(name, errors[name], flush=True)
