"""What a run found of the scan and of itself, in sentences."""

from typing import Any

from smapdask.report.contents import Contents
from smapdask.scanner import blanks, flaws, shine, spill
from smapdask.scanner.masks import MASKS

# For each finding: its line in a list, and its words in the methods paragraph.
LEFT_OUT = {
    "non_finite_voxels": ("NaN or infinite: {:,}", "non-finite voxels"),
    "padding_voxels": ("padding of one exact value: {:,}", "constant padding"),
    **blanks.WORDING,
    **{key: words for kind in MASKS.values() for key, words in kind.wording.items()},
}
FLAWS = {
    "saturated_voxels": ("Saturated: {:,} voxels", None),
    **spill.WORDING,
    **shine.WORDING,
    "hot_voxels": ("Hot pixels, replaced by their neighbours' median: {:,}", "hot pixels"),
    **{
        name: (flaw.title + ", corrected: {:.1%} of the grey range", flaw.words)
        for name, flaw in flaws.FLAWS.items()
    },
}
LEAST_UNFIT_SHOWN = 0.0005


def findings(summary: dict[str, Any]) -> list[str]:
    found, lines = summary["findings"], []
    if summary["excluded_voxels"]:
        why = "; ".join(line.format(found[k]) for k, (line, _) in LEFT_OUT.items() if found.get(k))
        lines.append(f"Left out, with label 0: {summary['excluded_voxels']:,} voxels")
        lines[0] += f" ({why})" if why else ""
    lines += [line.format(found[key]) for key, (line, _) in FLAWS.items() if found.get(key)]
    lines += [sentence.removesuffix(".") for sentence in found.get("reading", ())]
    if summary["unfit"] >= LEAST_UNFIT_SHOWN:
        lines.append(f"Voxels that fit no class: {summary['unfit']:.2%}")
    return lines


def checks(contents: Contents) -> dict[str, list[str]]:
    """The paragraphs under each heading."""
    summary, nothing = (
        contents.summary,
        "No padding, hot pixels, rings, stripes or uneven brightness were found.",
    )
    if summary["recipe"].get("preset") == "paper":
        nothing = "The paper preset looks for none."
    return {
        "Convergence": [_convergence(summary)],
        "Number of phases": [_class_count(contents)],
        "Flaws and corrections": [f"{line}." for line in findings(summary)] or [nothing],
    }


def _convergence(summary: dict[str, Any]) -> str:
    if not (changes := summary["changes"]):
        return "The sampler ran for a fixed number of sweeps, with no test of convergence."
    gap = f"The class means differ from the model's by {changes[-1]:.2f} times the tolerance."
    if "model" in summary["recipe"]:
        return f"A saved model was applied as it is. {gap}"
    verdict = "Converged" if summary["converged"] else "Not converged"
    return f"{verdict} after {len(changes)} pass{'es' * (len(changes) > 1)} over the image. {gap}"


def _class_count(contents: Contents) -> str:
    classes = contents.model.classes
    if count := contents.summary["class_count"]:
        return (
            f"Inferred as {classes}: the best of {count['tried']} candidates with up to "
            f"{count['candidates']} classes. It came from {count['source']}. The sampler's chains, "
            f"on separate parts of the sample, kept {' and '.join(map(str, count['votes']))}."
        )
    if counted_by_chain(contents):
        return f"The sampler's chain ended with {classes}."
    return f"Given as {classes}."


def counted_by_chain(contents: Contents) -> bool:
    """Whether one chain on the whole volume decided the number of classes."""
    recipe = contents.summary["recipe"]
    is_published = recipe.get("preset") == "paper" and recipe.get("method") == "rjmcmc"
    is_free = not recipe.keys() & {"classes", "scribbles", "model"}
    return is_free and bool(recipe.get("whole_chain") or is_published)
