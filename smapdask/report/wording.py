"""The sentences of a report: the methods paragraph and the command."""

import shlex
from collections.abc import Sequence
from typing import Any

from smapdask.config.options import mask_keyword
from smapdask.report.checks import FLAWS, LEFT_OUT
from smapdask.report.contents import Contents
from smapdask.report.units import TIMES, Units


def command(recipe: dict[str, Any]) -> str:
    """For a POSIX shell. Nothing that the user named can be taken for an option."""
    source = str(recipe.get("input", "INPUT"))
    words = ["smapdask", "segment", "./" * source.startswith("-") + source, "OUTPUT"]
    for name, value in recipe.items():
        if name == "input" or value is None or value is False:
            continue
        option = "--" + name.replace("_", "-")
        text = ",".join(map(_item, value)) if isinstance(value, list | tuple) else str(value)
        words += [option] if value is True else _with_value(option, text)
    return shlex.join(words)


def _item(value: Any) -> str:
    """A pair is a range of the crop."""
    if isinstance(value, list | tuple):
        return ":".join("" if end is None else str(end) for end in value)
    return str(value)


def _with_value(option: str, text: str) -> list[str]:
    return [f"{option}={text}"] if text.startswith("-") else [option, text]


def size(contents: Contents, units: Units) -> str:
    """Such as "64 x 64 x 32 voxels of 2 x 2 x 5 µm (x, y, z)"."""
    shape, spacing = contents.level
    axes = (2, 1, 0) if shape[0] > 1 else (2, 1)
    text = TIMES.join(f"{shape[a]:,}" for a in axes) + (" voxels" if shape[0] > 1 else " pixels")
    if units.name != "voxel":
        text += f" of {TIMES.join(f'{spacing[a]:.5g}' for a in axes)} {units.symbol()}"
    return f"{text} ({', '.join('zyx'[a] for a in axes)})"


def methods(contents: Contents, units: Units) -> str:
    summary, model = contents.summary, contents.model
    recipe, found = summary["recipe"], summary["findings"]
    engine = "sequential maximum a posteriori (SMAP) estimation on a multiscale random field"
    if recipe.get("method") == "rjmcmc":
        engine = "the posterior marginals of a Potts model, sampled by Markov chain Monte Carlo"
    left_out = [words for key, (_, words) in LEFT_OUT.items() if found.get(key)]
    if "mask" in recipe and not mask_keyword(recipe["mask"]):
        left_out.append("voxels outside a mask")
    corrected = [words for key, (_, words) in FLAWS.items() if words and found.get(key)]
    learned = "were fitted to the image without training labels"
    if "model" in recipe:
        learned = "were taken from a saved model"
    elif "scribbles" in recipe:
        learned = "were fitted to the image, starting from sparse scribbles"
    counted = summary["class_count"] or contents.has_jumped
    sentences = [
        f"The image, {size(contents, units)}, was segmented into {model.classes} "
        f"phase{'s' * (model.classes > 1)} with smapdask {summary['smapdask']}, by {engine}.",
        left_out and f"The analysis left out {_listed(left_out)}.",
        corrected and f"The image was first corrected for {_listed(corrected)}.",
        counted and "The number of phases was inferred by reversible-jump MCMC.",
        f"The grey-level distributions of the phases {learned}.",
        model.boundary
        and "Boundaries were refined by a filter trained on scans simulated with the estimated "
        "blur and noise.",
        model.classes > 1
        and f"Interface {units.surface}s were estimated by Crofton's formula over "
        f"{(3**units.dimensions - 1) // 2} directions. The interval of each {units.bulk} "
        f"fraction is its interface {units.surface} per {units.bulk} times the uncertainty of "
        "the boundary's position.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
