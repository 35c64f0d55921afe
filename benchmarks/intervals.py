"""Prints the tables of docs/results.md: how often the intervals hold the true fractions.

    python benchmarks/intervals.py [DATA]

DATA is the folder of the public `.npz` volumes. The seeds were not used to design the intervals.
"""

import sys

import numpy as np
from scipy.optimize import linear_sum_assignment

import smapdask

import phantoms
import unseen
import volumes

FIRST_SEED = 100


def judged(scan, **options):
    """Whether every class's interval holds its true fraction, and the widest half-width."""
    classes, inside = volumes.classes(scan), volumes.inside(scan)
    result = smapdask.segment(scan.image, classes, mask=scan.mask, spacing=scan.spacing, **options)
    pairs = np.asarray(result.labels)[inside].astype(int) * classes + scan.truth[inside]
    table = np.bincount(pairs, minlength=(classes + 1) * classes).reshape(-1, classes)[1:]
    truth = table.sum(axis=0)[linear_sum_assignment(-table)[1]] / table.sum()
    low, high = result.intervals.T
    return bool(((low <= truth) & (truth <= high)).all()), 50 * (high - low).max()


def of_phantoms(shape, seeds):
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        for name in phantoms.KINDS:
            yield name, unseen.Scan(*phantoms.make(name, shape, seed))


def row(title, scans, **options):
    runs = [(name, *judged(scan, **options)) for name, scan in scans]
    missed, widths = [name for name, held, _ in runs if not held], [run[2] for run in runs]
    print(
        f"| {title} | {len(runs) - len(missed)} of {len(runs)} | {np.median(widths):.2f} "
        f"| {max(widths):.2f} | {', '.join(dict.fromkeys(missed))} |",
        flush=True,
    )


def main(data=None):
    print("| Scans | Covered | Median half-width | Largest | Missed |\n|---|---|---|---|---|")
    row("Phantoms, 64³", of_phantoms((64,) * 3, 8))
    row("Phantoms, 128³", of_phantoms((128,) * 3, 2))
    row("Phantoms, 512²", of_phantoms((1, 512, 512), 3))
    row("Phantoms, 64³, `--method rjmcmc`", of_phantoms((64,) * 3, 2), method="rjmcmc")
    row("Phantoms, 64³, `--preset paper`", of_phantoms((64,) * 3, 3), preset="paper")
    row("`benchmarks/unseen.py`", ((name, unseen.make(name)) for name in unseen.KINDS))
    if data:
        row("Public scans", ((name, volumes.load(name, data)) for name in volumes.REAL))


if __name__ == "__main__":
    main(*sys.argv[1:])
