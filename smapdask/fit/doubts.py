"""What the scan could not settle: warnings, and the leeway that they add to the intervals."""

from typing import NamedTuple

import numpy as np

from smapdask.fit.choice import Choice
from smapdask.fit.cuts import Histogram
from smapdask.fit.distinctness import Border
from smapdask.fit.judge import COMMON_WEIGHT, LEAST_WEIGHT, NO_VALLEY, USUAL, Candidate
from smapdask.fit.search import LENIENT, STRICT
from smapdask.kernels.grey import looked_up
from smapdask.kernels.plateaus import insides
from smapdask.scanner.imaging import class_sizes

CLOSE_SCORE = 0.05  # of the winner's
CLOSE_CALL_SHARE = 0.02  # of the voxels; a rarer class leaves the other fractions as they are
CLEAR_SEPARATION = 4.5  # from here on, calibration puts the edges in one place from any start
# A further class that is no phase counts if it adds this much score, and takes this many voxels.
UNEXPLAINED_GAIN, UNEXPLAINED_SHARE = 0.2, 0.1
LOOSE_CUT = 0.1  # of the gap between two classes; without a valley, their cut may be so far off
SHALLOW, RIM_SHARE = 0.25, 0.9  # of the greatest depth, and of a class
COMMON_SHARE = 0.05
MOST_VARIANCE_RATIO = 1.5
LOOK = "Compare the counts in the report"


class Doubts(NamedTuple):
    """`leeway` is how far each class's fraction moves among the close candidates."""

    warnings: list[str]
    leeway: np.ndarray


def doubts(choice: Choice, labels: np.ndarray, given: int | None) -> Doubts:
    """`labels` are the calibrated model's, of the sample. `given` is the user's count."""
    checks = _too_many_asked_for, _close_runner_up, _no_valley, _unexplained
    found = [check(choice, given) for check in checks] + [_threshold_does_better(choice, labels)]
    return Doubts([warning for warning in found if warning], _leeway(choice))


def along_the_outline(depths: np.ndarray, labels: np.ndarray) -> list[str]:
    """From the labels of some voxels, and their `depths` below a fitted outline."""
    is_shallow = depths < SHALLOW * depths.max()
    sizes, shallow = (np.bincount(labels, each) for each in (None, is_shallow))
    is_rim = (shallow > RIM_SHARE * sizes) & (sizes > COMMON_SHARE / 5 * len(labels))
    return [
        f"Class {k} lies only along the specimen's outline. It may be a coating, or the bright rim "
        "of beam hardening. If it is no phase, repeat a name in --names or give a larger --margin."
        for k in np.flatnonzero(is_rim & (is_shallow.mean() < RIM_SHARE - 0.25))
    ]


def _classes(count: int) -> str:
    return f"{count} class{'es' * (count > 1)}"


def _too_many_asked_for(choice: Choice, given: int | None) -> str | None:
    if not given or choice.best.count == given:
        return None
    return (
        f"The scan shows only {_classes(choice.best.count)}, and {given} were asked for. More "
        "would split its noise, so the others are empty. Check that the names fit the phases that "
        "are there, or mark the missing one with --scribbles."
    )


def _close_runner_up(choice: Choice, given: int | None) -> str | None:
    best, sizes = choice.best, choice.search.regions.sizes
    strict = STRICT._replace(separation=USUAL.separation) if choice.search.is_only_noisy else STRICT
    rivals = (choice.search.winner(standard) for standard in (LENIENT, strict))
    others = sorted({
        rival.count
        for rival in rivals
        if max(_new_share(best, rival, sizes), _new_share(rival, best, sizes)) > CLOSE_CALL_SHARE
    } - {best.count})  # fmt: skip
    if given or not others:
        return None
    return (
        f"The number of phases is a close call between {choice.best.count} and "
        f"{' or '.join(map(str, others))}. {LOOK}, and choose with --classes."
    )


def _without_valleys(choice: Choice) -> list[Border]:
    limits = (COMMON_WEIGHT, NO_VALLEY), (LEAST_WEIGHT, USUAL.separation)
    return [
        border
        for border in choice.best.borders
        if not (border.by_spread or choice.search.is_only_noisy)
        and any(border.weight > weight and border.separation < least for weight, least in limits)
    ]


def _no_valley(choice: Choice, given: int | None) -> str | None:
    if not (merging := [border.pair for border in _without_valleys(choice)]):
        return None
    pairs = ", and of ".join(f"classes {a + 1} and {b + 1}" for a, b in merging)
    return (
        f"The greys of {pairs} run into each other, with hardly a valley between them, so the "
        "scan does not say where one ends. Check the edges in the report, or use --scribbles."
    )


def _unexplained(choice: Choice, given: int | None) -> str | None:
    best, sizes = choice.best, choice.search.regions.sizes
    for rival in sorted(choice.search.candidates, key=lambda each: -each.score()):
        is_richer = rival.count > best.count and not rival.splits_noise
        gains = rival.score() > best.score() + UNEXPLAINED_GAIN * abs(best.score())
        # Under heavy noise labels are dear, and a true class may only just pay for them.
        gains |= (
            best.firmness < CLEAR_SEPARATION
            and rival.holds_phases(STRICT)
            and rival.score(LENIENT) > (1 - UNEXPLAINED_GAIN) * best.score(LENIENT)
        )
        if not given and is_richer and gains and _new_share(best, rival, sizes) > UNEXPLAINED_SHARE:
            return (
                f"The scan has structure that {_classes(best.count)} leave unexplained. It is not "
                "distinct enough to be a phase for certain, and may be texture, fringes or uneven "
                f"brightness. {LOOK}, and try --classes {rival.count}."
            )
    return None


def _shared(best: Candidate, rival: Candidate, sizes: np.ndarray) -> np.ndarray:
    table = np.zeros((best.count, rival.count))
    np.add.at(table, (best.classes, rival.classes), sizes / sizes.sum())
    return table


def _new_share(best: Candidate, rival: Candidate, sizes: np.ndarray) -> float:
    """Of the voxels, those that the rival parts from the bulk of their class."""
    return float(1 - _shared(best, rival, sizes).max(axis=1).sum())


def _threshold_does_better(choice: Choice, labels: np.ndarray) -> str | None:
    """Away from edges. Thresholds spend no class on a rare phase, so those are left out too."""
    greys, sizes = choice.sample_greys, class_sizes(labels, choice.best.count)
    is_common = np.append(False, sizes > COMMON_SHARE * sizes.sum())
    if len(greys.values) > 1 or choice.best.by_spread or is_common.sum() < 2:
        return None
    inside = insides(labels, (True,) * 3)
    if not (sites := np.flatnonzero(looked_up(is_common.view(np.uint8), inside) != 0)).size:
        return None
    sites = sites[:: len(sites) // 100_000 | 1]
    values = greys.smoothed(greys.values[0], 2.0**choice.search.halvings).take(sites)
    cuts = Histogram(values, np.ones(len(values))).otsu(int(is_common.sum()))
    ours, plain = (
        _variance_within(values, own) for own in (labels.take(sites), cuts.searchsorted(values))
    )
    if ours <= MOST_VARIANCE_RATIO * plain + 1e-4:
        return None
    return (
        f"A blur and a threshold explain the greys better: these classes vary {ours / plain:.1f} "
        "times as much within. Check the planes in the report, or mark each phase with --scribbles."
    )


def _variance_within(values: np.ndarray, labels: np.ndarray) -> float:
    means = np.bincount(labels, values) / np.maximum(np.bincount(labels), 1)
    return float(np.mean((values - means[labels]) ** 2))


def _leeway(choice: Choice) -> np.ndarray:
    best, sizes = choice.best, choice.search.regions.sizes
    least = best.score() - CLOSE_SCORE * abs(best.score())
    close = [
        np.bincount(each.classes, sizes) / sizes.sum()
        for each in choice.search.candidates
        if each.count == best.count and each.score() >= least and not each.spent_on_edges
        if (_shared(best, each, sizes).argmax(axis=1) == np.arange(best.count)).all()
    ]
    unclear = {k for b in best.borders if b.separation < CLEAR_SEPARATION for k in b.pair}
    moves = np.abs(
        np.reshape(close, (-1, best.count)) - np.bincount(best.classes, sizes) / sizes.sum()
    )
    leeway = moves.max(axis=0, initial=0) * [k in unclear for k in range(best.count)]
    for border in _without_valleys(choice):
        places = np.interp(border.axis @ choice.search.regions.features, border.ends, (0, 1))
        is_loose = np.isin(best.classes, border.pair) & (np.abs(places - 0.5) < LOOSE_CUT)
        leeway[[*border.pair]] = np.maximum(
            leeway[[*border.pair]], sizes[is_loose].sum() / sizes.sum() / 2
        )
    return leeway
