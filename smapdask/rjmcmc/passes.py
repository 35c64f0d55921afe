"""The sampler's block functions. Each reads one array of labels and writes another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from smapdask.geometry import Box, Triple
from smapdask.kernels import gibbs
from smapdask.kernels.census import class_moments, disagreeing_edges
from smapdask.kernels.costs import Evidence
from smapdask.kernels.jit import plain
from smapdask.kernels.lattice import FULL_WEIGHT, Lattice
from smapdask.rjmcmc.conjugate import Gaussians
from smapdask.rjmcmc.target import Target
from smapdask.runtime.blocks import Patch
from smapdask.runtime.sites import SiteValues, sparse_sites

PROBE_SITES = 4096  # proposals for the parameters look only at these


@dataclass(frozen=True)
class Census:
    """What a pass counts of the labels.

    Attributes:
        moments: Of the codes, for each class, as Python integers: they outgrow 64 bits.
        edges: The weight of the edges between unlike labels.
        labels: At the probe sites.
    """

    moments: np.ndarray
    edges: int
    labels: SiteValues

    def __add__(self, other: Census) -> Census:
        return Census(
            self.moments + other.moments, self.edges + other.edges, self.labels + other.labels
        )


@dataclass(frozen=True)
class Allocation:
    """Of two classes: their moments, the edges between them, and fixed-point log proposals."""

    moments: np.ndarray
    edges: int
    log_proposals: np.ndarray

    def __add__(self, other: Allocation) -> Allocation:
        return Allocation(
            self.moments + other.moments,
            self.edges + other.edges,
            self.log_proposals + other.log_proposals,
        )


class Placement(NamedTuple):
    """A block's origin, and its core, in a volume of shape `whole`."""

    origin: Triple
    core: Box
    whole: Triple


# (int8 spins in a padded lattice, evidence, placement, key or None to score) -> log proposals
Allocator = Callable[[Lattice, Evidence, Placement, int | None], tuple[int, ...]]


@dataclass(frozen=True)
class Passes:
    """The block functions of a chain.

    Attributes:
        names: What each stored label stands for. A merge only changes this, and writes nothing.
    """

    target: Target
    whole: Triple
    names: np.ndarray | None = None

    def sweep(
        self,
        classes: Gaussians,
        keys: np.ndarray,
        tallied: bool,
        core: Box,
        codes: Patch,
        labels: Patch,
        earlier_tally: Patch | None = None,
    ) -> tuple[list[np.ndarray], Census]:
        count, values, lattice = len(classes.means), plain(codes.values), self._lattice(labels)
        tally = np.zeros((count, *lattice.shape), np.uint8) if tallied else gibbs.NO_TALLY
        gibbs.sweep(
            self._evidence(classes, values),
            lattice,
            codes.origin,
            self.whole,
            stencil=self.target.stencil,
            coupling=self.target.coupling(count),
            keys=keys,
            tally=tally,
        )
        inner = core.slices(codes.origin)
        outputs = [lattice.labels[inner]]
        if tallied:
            outputs.append(tally[:, *inner] + (earlier_tally.values if earlier_tally else 0))
        return outputs, self._census(count, core, Patch(values, codes.origin), lattice)

    def census(
        self, classes: int, core: Box, codes: Patch, labels: Patch
    ) -> tuple[list[np.ndarray], Census]:
        return [], self._census(classes, core, codes, self._lattice(labels))

    def allocate(
        self,
        allocator: Allocator,
        pair: Gaussians,
        indices: tuple[int, int],
        key: int | None,
        core: Box,
        codes: Patch,
        labels: Patch,
    ) -> tuple[list[np.ndarray], Allocation]:
        """With a `key`, share the first class's voxels with the second; else only score them."""
        values, lattice = plain(codes.values), self._lattice(labels)
        first, second = indices[0] + 1, indices[1] + 1
        spins = (lattice.padded == second).view(np.int8) - (lattice.padded == first).view(np.int8)
        placement = Placement(codes.origin, core, self.whole)
        evidence = self._evidence(pair, values)
        log_proposals = allocator(Lattice(spins, lattice.shape), evidence, placement, key)
        sides = (spins != 0).view(np.uint8) + (spins > 0)
        bounds = core.bounds(codes.origin)
        allocation = Allocation(
            class_moments(values, sides, bounds, 2)[1:].astype(object),
            disagreeing_edges(sides, bounds, self.target.stencil),
            np.array(log_proposals, object),
        )
        if key is None:
            return [], allocation
        np.putmask(lattice.padded, spins > 0, second)
        return [lattice.labels[core.slices(codes.origin)]], allocation

    def interiors(
        self, classes: int, core: Box, labels: Patch
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """For each class, its voxels that touch no other class."""
        lattice = self._lattice(labels)
        alone = np.ones(lattice.shape, bool)
        for neighbour in lattice.neighbours():
            alone &= (neighbour == lattice.labels) | (neighbour == 0)
        inside = (lattice.labels * alone)[core.slices(labels.origin)]
        return [], np.bincount(inside.reshape(-1), minlength=classes + 1)[1:]

    def _lattice(self, labels: Patch) -> Lattice:
        return Lattice.of(labels.values[0] if self.names is None else self.names[labels.values[0]])

    def _evidence(self, classes: Gaussians, codes: np.ndarray) -> Evidence:
        scaling = self.target.scaling
        return Evidence.from_codes(codes, scaling.scales[0].levels, partial(scaling.costs, classes))

    def _census(self, classes: int, core: Box, codes: Patch, lattice: Lattice) -> Census:
        bounds, sites = core.bounds(codes.origin), sparse_sites(self.whole, PROBE_SITES, core)
        return Census(
            class_moments(plain(codes.values), lattice.padded, bounds, classes)[1:].astype(object),
            disagreeing_edges(lattice.padded, bounds, self.target.stencil),
            SiteValues.pick(lattice.labels[None], codes.origin, sites, self.whole),
        )


@dataclass(frozen=True)
class Survey:
    """What one look at the image tells a chain.

    Attributes:
        degrees: How many valid voxels have each total weight of valid neighbours.
        probes: At the probe sites, d codes, then d local means, then d local spreads.
    """

    degrees: np.ndarray
    probes: SiteValues

    def __add__(self, other: Survey) -> Survey:
        return Survey(self.degrees + other.degrees, self.probes + other.probes)


SURVEY_HALO = 2


def survey(
    stencil: np.ndarray, whole: Triple, core: Box, codes: Patch
) -> tuple[list[np.ndarray], Survey]:
    valid, inner = codes.values[0] != 0, core.slices(codes.origin)
    neighbours = zip(Lattice.of(valid).neighbours(), stencil[1:].repeat(2), strict=True)
    degree = sum(neighbour * np.uint8(weight) for neighbour, weight in neighbours)
    degrees = np.bincount(np.asarray(degree)[inner][valid[inner]], minlength=6 * FULL_WEIGHT + 1)
    sites, picked = sparse_sites(whole, PROBE_SITES, core), []
    for channel in codes.values:
        mean = box_mean(channel, valid)
        features = np.stack([channel, mean, box_mean(np.abs(channel - mean), valid)])
        picked.append(SiteValues.pick(features, codes.origin, sites, whole))
    values = np.stack([each.values for each in picked], axis=1).reshape(3 * len(picked), -1)
    return [], Survey(degrees, SiteValues(picked[0].positions, values))


def box_mean(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Over the valid voxels of each 3 x 3 x 3 box. Sums of eighths are exact in float32."""
    sums = np.stack([np.rint(8 * values.astype(np.float32)) / 8 * valid, valid]).astype(np.float32)
    for axis in (1, 2, 3):
        sums = scipy.ndimage.correlate1d(sums, np.ones(3), axis, mode="constant")
    return sums[0] / np.maximum(sums[1], 1)
