"""The sentences of a report: the methods paragraph, and the lines at its top."""

from collections.abc import Sequence
from typing import Any

from smapdask.config.options import mask_keyword
from smapdask.geometry import Level
from smapdask.report.checks import FLAWS, LEFT_OUT, counted_by_chain
from smapdask.report.contents import Contents
from smapdask.report.units import TIMES, Units

SMAP = "Bouman and Shapiro, 1994"
SAMPLER = "Clark and Quinn, 1999"
REFERENCES = {
    SMAP: "C. A. Bouman and M. Shapiro, A multiscale random field model for Bayesian image "
    "segmentation, IEEE Transactions on Image Processing 3, 162-177 (1994).",
    SAMPLER: "E. Clark and A. Quinn, A data-driven Bayesian sampling scheme for unsupervised "
    "image segmentation, Proceedings of IEEE ICASSP (1999).",
}


def left_out(summary: dict[str, Any]) -> str | None:
    """The share of the scan that has label 0."""
    if not (excluded := summary.get("excluded_voxels")):
        return None
    share = excluded / (excluded + sum(summary["voxels"]))
    shown = f"{share:.1%}" if share >= 0.001 else "Under 0.1%"
    return f"{shown} of the scan is left out, with label 0. Fractions are of the rest."


def followed(summary: dict[str, Any]) -> list[str]:
    """How a saved model was moved to fit the scan's greys, if it was."""
    if not (move := summary.get("findings", {}).get("greys_followed")):
        return []
    gain = ", ".join(f"{gain:.3f}" for gain in move["gain"])
    offset = ", ".join(f"{offset:+.4g}" for offset in move["offset"])
    return [f"The greys have moved, and the model followed them: gain {gain}, offset {offset}."]


def size(level: Level, units: Units) -> str:
    """Such as "64 x 64 x 32 voxels of 2 x 2 x 5 µm (x, y, z)"."""
    shape, spacing = level
    axes = (2, 1, 0) if shape[0] > 1 else (2, 1)
    text = TIMES.join(f"{shape[a]:,}" for a in axes) + (" voxels" if shape[0] > 1 else " pixels")
    if units.name != "voxel":
        text += f" of {TIMES.join(f'{spacing[a]:.5g}' for a in axes)} {units.symbol()}"
    return f"{text} ({', '.join('zyx'[a] for a in axes)})"


def methods(contents: Contents, units: Units) -> str:
    summary, model = contents.summary, contents.model
    recipe, found = summary["recipe"], summary["findings"]
    engine = (
        f"sequential maximum a posteriori estimation on a multiscale random field ({SMAP}), "
        "extended to volumes"
    )
    if recipe.get("method") == "rjmcmc":
        engine = f"the posterior marginals of a Potts model, sampled by MCMC ({SAMPLER})"
    omitted = [words for key, (_, words) in LEFT_OUT.items() if found.get(key)]
    if "mask" in recipe and not mask_keyword(recipe["mask"]):
        omitted.append("voxels outside a mask")
    corrected = [words for key, (_, words) in FLAWS.items() if words and found.get(key)]
    learned = "were fitted to the image without training labels"
    if "model" in recipe:
        learned = "were taken from a saved model"
        learned += ", and matched to this image by a gain and an offset" * bool(followed(summary))
    elif "scribbles" in recipe:
        learned = "were fitted to the image, and sparse marks defined the phases"
    count = summary["class_count"]
    sentences = [
        f"The image, {size(contents.level, units)}, was segmented into {model.classes} "
        f"phase{'s' * (model.classes > 1)} with smapdask {summary['smapdask']}, by {engine}.",
        omitted and f"The analysis left out {_listed(omitted)}.",
        corrected and f"The image was first corrected for {_listed(corrected)}.",
        counted_by_chain(contents)
        and f"The number of phases was inferred by reversible-jump MCMC ({SAMPLER}).",
        count
        and f"The number of phases was chosen among {count['tried']} candidate labellings of a "
        "sample, by their description length and the separation of their classes. Thresholds, "
        f"splits, merges and reversible-jump MCMC ({SAMPLER}) proposed the candidates.",
        f"The grey-level distributions of the phases {learned}.",
        model.boundary
        and "Boundaries were refined by a filter trained on scans simulated with the estimated "
        "blur and noise.",
        model.classes > 1
        and f"Interface {units.surface}s were estimated by Crofton's formula over "
        f"{(3**units.dimensions - 1) // 2} directions. The interval of each {units.bulk} "
        f"fraction is its interface {units.surface} per {units.bulk} times the uncertainty of "
        "the boundary's position, widened by the spread among close candidates.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def references(contents: Contents) -> list[str]:
    """Those that the methods paragraph cites."""
    text = methods(contents, Units.of(contents.level, None))
    return [entry for citation, entry in REFERENCES.items() if citation in text]


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
