"""The volumes of the accuracy page, as `materials.Scan`s."""

from pathlib import Path

import numpy as np

import materials
import phantoms

REAL = ("berea_ct", "brain_t1", "weave_ct", "nuclei")


def names(data):
    """`data` is the folder of the public `.npz` volumes, or None to leave them out."""
    return [*phantoms.KINDS, *(REAL if data else ()), *materials.KINDS]


def load(name, data, seed=0):
    if name in phantoms.KINDS:
        return materials.Scan(*phantoms.make(name, seed=seed))
    if name in materials.KINDS:
        return materials.make(name, seed)
    stored = np.load(Path(data, f"{name}.npz"))
    return materials.Scan(stored["image"], stored["truth"], mask=stored.get("mask"))


def inside(scan):
    return np.ones(scan.truth.shape, bool) if scan.mask is None else scan.mask


def classes(scan):
    return int(scan.truth[inside(scan)].max()) + 1


def error(labels, scan):
    return float(phantoms.error(np.asarray(labels)[inside(scan)], scan.truth[inside(scan)]))
