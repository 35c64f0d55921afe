"""The numbers of a measured phase, as plain values in the image's unit."""

import math
from typing import Any

import numpy as np

from smapdask import __version__
from smapdask.geometry import Level
from smapdask.measure.interfaces import voxel_measure
from smapdask.measure.objects import Totals, equivalent_diameter
from smapdask.measure.phase import Census, Phase
from smapdask.measure.pieces import surface_unit
from smapdask.measure.scatter import Spread, sampling_error, specimen_edge
from smapdask.measure.thickness import diameters, shortest_edge
from smapdask.volume import Volume

MEASURED_VERSION = 1
MOST_BINS = 100
RESOLVED_VOXELS = 4  # across; the thickness of anything thinner is uncertain by more than a tenth
MOST_SAMPLING_ERROR = 0.1  # of the fraction or its complement


def of_phase(labels: Volume, phase: Phase, census: Census) -> dict[str, Any]:
    return {
        "version": MEASURED_VERSION,
        "smapdask": __version__,
        "shape": labels.shape,
        "spacing": labels.spacing,
        "unit": labels.unit,
        "labels": phase.labels,
        "outside": phase.outside,
        "voxels": census.voxels,
        "valid_voxels": census.valid,
        "volume": census.voxels * voxel_measure(labels.level),
        "fraction": census.voxels / census.valid,
    }


def of_objects(totals: Totals, connectivity: int, level: Level, census: Census) -> dict[str, Any]:
    area, voxels = totals.interface * surface_unit(level), max(census.voxels, 1)
    classes = len(np.trim_zeros(totals.size_counts, "b"))
    return {
        "connectivity": connectivity,
        "objects": totals.objects,
        "closed_objects": totals.closed_objects,
        "closed_fraction": totals.closed_voxels / census.valid,
        "open_fraction": (census.voxels - totals.closed_voxels) / census.valid,
        "largest_object": totals.largest_number or None,
        "largest_share": totals.largest / voxels,
        "percolates": (totals.spanning > 0).tolist(),
        "percolating_shares": (totals.spanning / voxels).tolist(),
        "longest_spans": (totals.longest / census.box.shape).tolist(),
        "interface": area,
        "interface_per_volume": area / (census.valid * voxel_measure(level)),
        "sizes": {
            "edges": equivalent_diameter(2.0 ** np.arange(classes + 1), level).tolist(),
            "objects": totals.size_counts[:classes].tolist(),
            "voxels": totals.size_voxels[:classes].tolist(),
        },
    }


def of_thickness(counts: np.ndarray, level: Level) -> dict[str, Any]:
    """From the voxels of each size. Bins are centred on whole numbers of voxels."""
    if not counts.any():
        histogram: dict[str, list[float]] = {"edges": [], "voxels": []}
        return dict.fromkeys(("mean", "spread", "median", "largest")) | {"histogram": histogram}
    sizes, counts, edge = diameters(level)[counts > 0], counts[counts > 0], shortest_edge(level)
    mean = np.average(sizes, weights=counts)
    width = edge * math.ceil(sizes[-1] / edge / MOST_BINS)
    bins = np.floor((sizes - edge / 2) / width).astype(int)
    voxels = np.bincount(bins, counts).astype(np.int64)
    return {
        "mean": float(mean),
        "spread": math.sqrt(np.average((sizes - mean) ** 2, weights=counts)),
        "median": float(sizes[np.searchsorted(counts.cumsum(), counts.sum() / 2)]),
        "largest": float(sizes[-1]),
        "histogram": {
            "edges": (edge / 2 + width * np.arange(len(voxels) + 1)).tolist(),
            "voxels": voxels.tolist(),
        },
    }


def of_scatter(spreads: list[Spread], level: Level, census: Census) -> dict[str, Any]:
    return {
        "error": sampling_error(spreads, level, census.valid),
        "specimen_edge": specimen_edge(level, census.valid),
        "boxes": [each._asdict() for each in spreads],
    }


def doubts(summary: dict[str, Any], level: Level) -> list[str]:
    found, fraction = [], summary["fraction"]
    median = summary.get("thickness", {}).get("median")
    if median and median < RESOLVED_VOXELS * shortest_edge(level):
        found.append(
            f"Half of the phase is less than {RESOLVED_VOXELS} voxels thick, so its thickness and "
            "connections depend on the resolution: scan it with smaller voxels."
        )
    if "thickness" in summary and summary["voxels"] == math.prod(level.shape):
        found.append("The phase fills the image, so it has no thickness: check the labels.")
    error = summary.get("scatter", {}).get("error")
    if error and error > MOST_SAMPLING_ERROR * min(fraction, 1 - fraction):
        found.append(
            f"The fraction would differ by about {100 * error:.2g} points in another specimen, as "
            "this one is small for its features, or uneven: scan a larger one, or several."
        )
    return found
