"""A model's cost of each class at each voxel: l(0) of equation 17."""

from functools import partial

import numpy as np

from smapdask.kernels.costs import Evidence
from smapdask.kernels.gaussians import Components, class_costs
from smapdask.model import Model, decoding


def evidence_for(model: Model, codes: np.ndarray) -> Evidence:
    return Evidence.from_codes(codes, model.grey_scales[0].levels, partial(voxel_costs, model))


def mixture_evidence(model: Model, codes: np.ndarray) -> Evidence:
    """By the mixtures alone, without the limits that a boundary stage puts on the greys."""
    return Evidence.from_codes(codes, model.grey_scales[0].levels, partial(_mixture_costs, model))


def voxel_costs(model: Model, codes: np.ndarray) -> np.ndarray:
    """Costs (classes, n) for grey codes (channels, n)."""
    if boundary := model.boundary:
        # Far outside all classes the widest would win, even for a value beyond its neighbour.
        offsets, steps = decoding(model.grey_scales).T
        limits = (boundary.origin + boundary.unit * boundary.limits - offsets) / steps
        least, most = np.rint(limits).clip(1, 65535).astype(np.uint16)[..., None]
        codes = np.clip(codes, least, most) * (codes != 0)
    return _mixture_costs(model, codes)


def _mixture_costs(model: Model, codes: np.ndarray) -> np.ndarray:
    first_component = np.cumsum([0, *(len(mixture.weights) for mixture in model.mixtures)])
    return class_costs(codes, decoding(model.grey_scales), first_component, *components(model))


def components(model: Model) -> Components:
    """Those of all the classes, one after another."""
    parts = ((each.weights, each.means, each.covariances) for each in model.mixtures)
    return Components.of(*map(np.concatenate, zip(*parts, strict=True)))
