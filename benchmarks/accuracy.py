"""Writes docs/accuracy.md.

    python benchmarks/accuracy.py DATA

DATA is the folder of the public `.npz` volumes. The other segmenters' errors are those that
`peers.py` saved in `peers.json`.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

import smapdask
from smapdask.boundary.train import Effort
from smapdask.fit import calibrate
from smapdask.fit.prepare import Preparation
from smapdask.fit.self_calibration import SelfCalibration
from smapdask.scanner.imaging import Scanner

import unseen
import volumes

TARGETS = {"alloy": 3.2, "blobs": 3.4, "texture": 1.3, "rock": 4.0, "shaded": 0.8, "grains": 0.4}
TARGETS |= {"berea_ct": 1.95, "brain_t1": 8.5, "weave_ct": 4.0, "nuclei": 3.0}
ABLATED = ("alloy", "rock", "shaded", "brain_t1", "electrode", "foam")
ABLATIONS = {
    "The boundary stage": lambda: patch.object(SelfCalibration, "round", lambda *_: None),
    "Rounds 2 to 4": lambda: patch.object(calibrate, "EARLY_ROUNDS", calibrate.EARLY_ROUNDS[:1]),
    "All steps but one": lambda: patch.object(calibrate, "LAST_ROUND", Effort((1,), 36_000)),
    "The scanner's bias correction": lambda: patch.object(Scanner, "unbiased", lambda fit, *_: fit),
    "Removing shells": lambda: patch.object(SelfCalibration, "remove_shells", lambda _: None),
    "Shading and drift": lambda: patch.object(
        Preparation, "_evened", lambda _, raw, sample: sample
    ),
}
PAGE = """# Accuracy

`benchmarks/accuracy.py` writes this page. Errors are percentages of the valid voxels, under the
best renaming of the classes. smapdask gets only the class count, the voxel size and any mask.

The first six volumes are the phantoms of `benchmarks/phantoms.py`, and the next four are public
scans; the method was developed on these. The last six, from `benchmarks/unseen.py`, were written
before the self-calibration and kept out of its tuning.

## Against other segmenters

{peers}

Gaussian + Otsu blurs by one voxel. The other four get help from the truth: the best blur and
thresholds; seeds and the better of two β (scikit-image); the true Gaussians and the best of three
weights (PyMaxflow); the true means as a start (antspyx). `benchmarks/peers.py` runs them.

## Where smapdask loses

{losses}

The reference labels of `weave_ct` and `nuclei` are their authors' estimates. Those of `weave_ct`
lie about a voxel inside the visible edge of the tows, and count bright voxels where tows touch as
void. smapdask puts an edge halfway between the two greys, so it gives 3 points more solid.

## Fractions and probabilities

{fractions}

The fraction error is the largest of any class, in percentage points. The calibration error is the
expected gap between the top probability and the share of right labels, in 15 bins. Probabilities
are learned on a simulated scan, so they do not know of a phase whose grey varies from place to
place, or of reference labels that follow another rule.

## Ablation

Each row leaves out one part of the default.

{ablation}

## Public scans

| Name | What | Source | Reference labels |
|---|---|---|---|
| `berea_ct` | Berea sandstone geometry under a simulated scan | Imperial College, through ArashRabbani/DeePore | Exact |
| `brain_t1` | Simulated T1 MRI | cran/mritc | The largest tissue fraction |
| `weave_ct` | Micro-CT of a weave | nasa/puma | From the PuMA authors |
| `nuclei` | Confocal DAPI stack | IDR idr0062, image 6001240 | Published with the image |
"""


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


def main(data):
    peers = json.loads(Path(__file__).with_name("peers.json").read_text())
    scans = {name: volumes.load(name, data) for name in volumes.names(data)}
    rows, details, losses, ours = [], [], [], {}
    for name, scan in scans.items():
        result = segment(scan, probabilities=True)
        ours[name], others = percent(result, scan), {k: 100 * v for k, v in peers[name].items()}
        variants = [
            percent(segment(scan, **each), scan)
            for each in ({"method": "rjmcmc"}, {"preset": "paper"})
        ]
        label = f"{name} (unseen)" if name in unseen.KINDS else name
        rows.append(
            [label, f"**{ours[name]:.2f}**", TARGETS.get(name, ""), *variants, *others.values()]
        )
        details.append([label, *fraction_and_calibration_errors(result, scan)])
        if ours[name] > min(others.values()):
            best = min(others, key=others.get)
            losses.append(f"- `{name}`: {ours[name]:.2f} against {others[best]:.2f} ({best}).")
        print(rows[-1], details[-1], file=sys.stderr)
    ablation = [["Nothing", *(ours[name] for name in ABLATED)]]
    for part, removed in ABLATIONS.items():
        with removed():
            ablation.append(
                [part, *(percent(segment(scans[name]), scans[name]) for name in ABLATED)]
            )
        print(ablation[-1], file=sys.stderr)
    header = ["Volume", "smapdask", "Target", "`--method rjmcmc`", "`--preset paper`", *others]
    page = PAGE.format(
        peers=table(header, rows),
        losses="\n".join(losses) or "On none of these volumes.",
        fractions=table(["Volume", "Fraction error", "Calibration error"], details),
        ablation=table(["Left out", *ABLATED], ablation),
    )
    (Path(__file__).parents[1] / "docs" / "accuracy.md").write_text(page)


if __name__ == "__main__":
    main(*sys.argv[1:])
