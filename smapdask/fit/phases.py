"""Joins a model's classes into phases, by repeated names or by the marks that lie on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smapdask.errors import InputError
from smapdask.fit.engines import smap_labels
from smapdask.fit.sample import TILES, EncodedSample, read_tiles
from smapdask.geometry import Box
from smapdask.model import Model
from smapdask.runtime.runner import Runner
from smapdask.scanner.imaging import class_sizes
from smapdask.scanner.scan import Scan

SPILT_SHARE = 0.05  # of a mark's voxels; a brush strays over an edge by about this much
LEAST_AGREEMENT = 0.7  # noise and stray strokes leave more than this
LEAST_UNMARKED_SHARE = 0.01  # of the scan; a rarer class without marks hardly moves a fraction


class Votes(NamedTuple):
    """How many voxels (class, mark) of each class carry each mark."""

    table: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Of each mark, so that a few dots count as much as a broad stroke."""
        return self.table / self.table.sum(axis=0)

    def agreement(self, model: Model) -> np.ndarray:
        """For each mark, the share of its voxels that the model gives that label."""
        marks = np.arange(1, self.table.shape[1] + 1)
        return (self.shares * (model.phase_table[1:, None] == marks)).sum(axis=0)


def count_votes(
    runner: Runner, scan: Scan, model: Model, boxes: list[Box], values: Sequence[float]
) -> Votes:
    """In `boxes` of a scan whose scribbles are 1..K. They were `values` in the user's file."""
    table = np.zeros((model.classes + 1, len(values) + 1))
    for first in range(0, len(boxes), TILES):
        read = read_tiles(runner, scan, boxes[first : first + TILES], [])
        tiles = read.encoded(scan, model.grey_scales)
        labels, marks = smap_labels(tiles.level, model, tiles.codes), tiles.scribbles
        assert marks is not None
        np.add.at(table, (labels[marks > 0], marks[marks > 0]), 1)
    for value, total in zip(values, table[1:, 1:].sum(axis=0), strict=True):
        if not total:
            raise InputError(
                f"the scribbles of class {value:g} lie only on voxels that are left out"
            )
    return Votes(table[1:, 1:])


def joined_by_votes(model: Model, votes: Votes) -> Model | None:
    """Each class takes the mark that lies on it most. None if a mark is left without one."""
    marks, is_marked = votes.shares.argmax(axis=1) + 1, votes.table.any(axis=1)
    if len(set(marks[is_marked])) < votes.table.shape[1]:
        return None
    distances = np.where(is_marked, model.class_distances, np.inf)
    np.fill_diagonal(distances, np.where(is_marked, -1, np.inf))
    return _with_phases(model, marks[distances.argmin(axis=1)].tolist())


def class_shares(model: Model, sample: EncodedSample) -> np.ndarray:
    labels = smap_labels(sample.level, replace(model, grey_scales=sample.scales), sample.codes)
    return class_sizes(labels, model.classes) / np.count_nonzero(labels)


def unmarked_classes(model: Model, votes: Votes, shares: np.ndarray) -> list[str]:
    """A warning for each class with much of the scan, and no marks but a few strays."""
    return [
        f"No mark lies on the grey near {', '.join(f'{v:.4g}' for v in model.mixtures[k].mean)}, "
        f"about {shares[k]:.0%} of the scan. It went to class {model.phase_table[k + 1]}: "
        "mark it if that is wrong."
        for k in np.flatnonzero(
            (votes.shares.max(axis=1) < np.minimum(SPILT_SHARE, shares / 5))
            & (shares > LEAST_UNMARKED_SHARE)
        )
    ]


def contradicted_marks(model: Model, votes: Votes) -> list[str]:
    return [
        f"Only {share:.0%} of the marks of class {label} lie on greys that get that label, so the "
        "greys may not tell it from the others. Check the marks, and keep them off the edges."
        for label, share in enumerate(votes.agreement(model), start=1)
        if share < LEAST_AGREEMENT
    ]


def named(model: Model, names: Sequence[str] | None) -> Model:
    """With a name for each of its phases, or else for each class. Equal names become one phase."""
    if not names:
        return model
    if len(names) != model.phase_count:
        if len(names) != model.classes:
            raise InputError(f"there are {len(names)} names for {model.phase_count} classes")
        model = replace(model, phases=None, least_phases=0)
    labels = labels_by_name(names)
    joined = _with_phases(
        model, [labels[phase - 1] for phase in model.phase_table[1:]], max(labels)
    )
    return replace(joined, names=tuple(dict.fromkeys(names)))


def labels_by_name(names: Sequence[str]) -> list[int]:
    """Phases are numbered in the order in which their names first appear."""
    return [list(dict.fromkeys(names)).index(name) + 1 for name in names]


def padded(model: Model, count: int | None) -> Model:
    """With empty phases after its own, if it has fewer than the `count` that was asked for.

    A lone class takes the last label instead: a scan that shows one phase is solid, not pore.
    """
    if not count or count <= model.classes:
        return model
    return _with_phases(
        model, [count] if model.classes == 1 else model.phase_table[1:].tolist(), count
    )


def _with_phases(model: Model, phases: list[int], count: int = 0) -> Model:
    count = max(count, *phases)
    if (phases, count) == (model.phase_table[1:].tolist(), model.phase_count):
        return model
    is_plain = phases == list(range(1, count + 1))
    least = count * (count > max(phases))
    return replace(
        model, phases=None if is_plain else tuple(phases), least_phases=least, names=None
    )
