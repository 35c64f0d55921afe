"""The volumes of the accuracy page, as `unseen.Scan`s."""

from pathlib import Path

import numpy as np

import phantoms
import unseen

REAL = ("berea_ct", "brain_t1", "weave_ct", "nuclei")


def names(data):
    """`data` is the folder of the public `.npz` volumes, or None to leave them out."""
    return [*phantoms.KINDS, *(REAL if data else ()), *unseen.KINDS]


def load(name, data, seed=0):
    if name in phantoms.KINDS:
        return unseen.Scan(*phantoms.make(name, seed=seed))
    if name in unseen.KINDS:
        return unseen.make(name, seed)
    stored = np.load(Path(data, f"{name}.npz"))
    return unseen.Scan(stored["image"], stored["truth"], mask=stored.get("mask"))


def inside(scan):
    return np.ones(scan.truth.shape, bool) if scan.mask is None else scan.mask


def classes(scan):
    return int(scan.truth[inside(scan)].max()) + 1


def error(labels, scan):
    return float(phantoms.error(np.asarray(labels)[inside(scan)], scan.truth[inside(scan)]))
