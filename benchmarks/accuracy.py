"""Prints the tables of docs/accuracy.md that `real.py` and `gauntlet.py` do not.

    python benchmarks/accuracy.py DATA [peers] [parts] [terms]

DATA is the folder of the public `.npz` volumes. The other segmenters' errors are those that
`peers.py` saved in `peers.json`.
"""

import json
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

import smapdask
from smapdask.boundary.train import Effort
from smapdask.fit import calibrate, chains
from smapdask.fit.joint_search import JointSearch
from smapdask.fit.self_calibration import SelfCalibration
from smapdask.scanner import imaging
from smapdask.scanner.flaws import FLAWS
from smapdask.smap import scales

import flaws
import phantoms
import volumes

ABLATED = ("alloy", "texture", "rock", "brain_t1", "electrode")
FLAW_SEEDS = range(800, 803)


@contextmanager
def without_smap():
    """Each voxel's likeliest class starts the boundary stage."""
    label = scales.label

    def unaided(*arguments, **options):
        return label(*arguments, **options | {"theta": (0, 0), "sweeps": 0})

    with patch.object(scales, "label", unaided):
        yield


@contextmanager
def without_the_sampler():
    with patch.object(chains, "run_chains", lambda *_: []):
        yield


@contextmanager
def with_one_step():
    with ExitStack() as stack:
        for name in ("LAST_ROUND", "LAST_ROUND_OF_TWO"):
            stack.enter_context(patch.object(calibrate, name, Effort((1,), 36_000)))
        yield


def without_term(name):
    return patch.dict(FLAWS, {name: FLAWS[name]._replace(cells=lambda *_: [])})


@contextmanager
def without_drift():
    with without_term("drift"), patch("smapdask.scanner.drift.steps", lambda *_: None):
        yield


PARTS = {
    "Nothing": nullcontext,
    "SMAP": without_smap,
    "The sampler": without_the_sampler,
    "The boundary stage": lambda: patch.object(
        SelfCalibration, "round", lambda self, *_: self.fractions.append(0)
    ),
    "All its steps but one": with_one_step,
    "Removing shells": lambda: patch.object(SelfCalibration, "remove_shells", lambda _: None),
}
# For each term: the flaw that it is for, and what leaves it out.
TERMS = {
    "Drift": ("step", without_drift),
    "Shading": ("cupping", lambda: without_term("shading")),
    "Haze": ("haze", lambda: without_term("haze")),
    "Rings": ("rings", lambda: without_term("rings")),
    "Joins": ("joins", lambda: without_term("joins")),
    "Curtains": ("curtains", lambda: without_term("curtains")),
    "Overshoot": ("fringes", lambda: patch.object(imaging, "MOST_FRINGE", 0)),
    "Shine-through": ("shine_through", lambda: patch.object(JointSearch, "shine", lambda *_: None)),
}


def segment(scan, **options):
    classes = volumes.classes(scan)
    return smapdask.segment(scan.image, classes, mask=scan.mask, spacing=scan.spacing, **options)


def percent(result, scan):
    return 100 * volumes.error(result.labels, scan)


def fraction_and_calibration_errors(result, scan):
    inside = volumes.inside(scan)
    chances, truth = np.asarray(result.probabilities)[:, inside], scan.truth[inside]
    confidence, right = chances.max(axis=0), chances.argmax(axis=0) == truth
    gaps = np.bincount((confidence * 15).astype(int), confidence - right)
    fractions = np.abs(result.fractions - np.bincount(truth) / truth.size)
    return f"{100 * fractions.max():.2f}", f"{np.abs(gaps).sum() / truth.size:.3f}"


def table(header, rows):
    cells = [header, ["---"] * len(header), *rows]
    texts = ([f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in texts)


def peers(data):
    stored, rows = json.loads(Path(__file__).with_name("peers.json").read_text()), []
    for name in volumes.names(data):
        result = segment(scan := volumes.load(name, data), probabilities=True)
        others = [100 * error for error in stored[name].values()]
        details = fraction_and_calibration_errors(result, scan)
        rows.append([name, f"**{percent(result, scan):.2f}**", *others, *details])
    return table(["Volume", "smapdask", *stored[name], "Fraction error", "Calibration"], rows)


def parts(data):
    scans, rows = [volumes.load(name, data) for name in ABLATED], []
    for part, removed in PARTS.items():
        with removed():
            rows.append([part, *(percent(segment(scan), scan) for scan in scans)])
    return table(["Left out", *ABLATED], rows)


def terms(data):
    def mean_error(name):
        scans = (flaws.make(name, seed) for seed in FLAW_SEEDS)
        pairs = ((np.asarray(smapdask.segment(image).labels), truth) for image, truth in scans)
        return 100 * float(np.mean([phantoms.error(*pair) for pair in pairs]))

    rows = []
    for term, (name, removed) in TERMS.items():
        with removed():
            without = mean_error(name)
        rows.append([term, f"`{name}`", mean_error(name), without])
    return table(["Term", "Scans", "With", "Without"], rows)


if __name__ == "__main__":
    tables = {each.__name__: each for each in (peers, parts, terms)}
    for name in sys.argv[2:] or tables:
        print(tables[name](sys.argv[1]), end="\n\n", flush=True)
