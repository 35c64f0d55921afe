"""How well the outline is found on random simulated scans, and how often one is invented.

python benchmarks/outlines.py [FIRST [COUNT]]
"""

import sys
from collections import Counter, defaultdict

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from smapdask.config.options import Options
from smapdask.fit.sample import draw_sample
from smapdask.runtime.runner import Runner
from smapdask.scanner.masks import find_outline
from smapdask.scanner.scan import Scan
from smapdask.volume import Volume

import phantoms

SHAPE = (72, 128, 128)
AIR, SOLID = 60, 160
# Each says which points are inside, in a frame that is turned at random.
BODIES = {
    "ellipsoid": lambda z, y, x: (z / 30) ** 2 + (y / 40) ** 2 + (x / 52) ** 2 < 1,
    "brick": lambda z, y, x: (abs(z) < 20) & (abs(y) < 30) & (abs(x) < 42),
    "cone": lambda z, y, x: (np.hypot(y, x) < 32 - z / 2) & (abs(z) < 28),
    "tee": lambda z, y, x: (
        (abs(z) < 22) & (abs(x) < 46) & ((abs(y - 24) < 16) | (abs(x) < 16) & (abs(y) < 40))
    ),
    "horseshoe": lambda z, y, x: (abs(np.hypot(y, x) - 36) < 15) & (abs(z) < 20) & (abs(y) + 5 > x),
    "hexagon": lambda z, y, x: (abs(y) < 38) & (abs(y) + 1.73 * abs(x) < 76),
}


def found_mask(image, spacing=None, **options):
    """The mask or None, the findings, and any warning, without fitting a model."""
    scan = Scan(Volume(image, "czyx"[-image.ndim :], spacing))
    sample = draw_sample(Runner(), scan, 0).encoded(scan)
    mask, findings, warning = (
        (None, {}, None)
        if (found := find_outline(Runner(), scan, sample, Options(**options))) is None
        else found
    )
    return mask and mask.array, findings, warning


def scanned(random, greys, noise, blur=0.8):
    clean = ndimage.gaussian_filter(np.float32(greys), blur)
    return clean + np.float32(noise) * phantoms.noise(random, clean.shape)


def pores(random, shape, share, size):
    field = phantoms.field(random, shape, size)
    return field < np.quantile(field, share)


def balls(random, shape, count, radius, border=0):
    centres = np.ones(shape, bool)
    centres[*random.integers(border, np.subtract(shape, border), (count, len(shape))).T] = False
    return ndimage.distance_transform_edt(centres) < radius


def specimen(random, kind):
    """The greys, which voxels are inside, and which would be pore there."""
    points = np.indices(SHAPE).T - np.divide(SHAPE, 2) + random.uniform(-4, 4, 3)
    is_pore = pores(
        random, SHAPE, np.exp(random.uniform(np.log(0.004), np.log(0.6))), random.uniform(1.5, 3.5)
    )
    around = np.full(SHAPE, AIR)
    if kind in BODIES:
        turn = Rotation.from_rotvec(random.uniform(-1, 1, 3) * (3, 0.25, 0.25))
        inside = BODIES[kind](*(points @ turn.as_matrix()).T)
    else:
        radii, gap = np.hypot(*points.T[1:]), random.uniform(4, 9) * (kind == "loose tube")
        inside = radii < 48 - gap
        wall = random.choice([random.uniform(80, 125), random.uniform(200, 300)])
        around[(radii >= 48) & (radii < random.uniform(53, 58))] = wall
    return np.where(inside, np.where(is_pore, AIR, SOLID), around), inside, is_pore


def material(random, kind):
    """The greys of a scan that has no single specimen."""
    if kind == "particles":
        is_solid = balls(random, SHAPE, random.integers(10, 200), random.uniform(3, 6), 10)
    elif kind == "layer":
        heights = (np.indices(SHAPE).T - np.divide(SHAPE, 2)) @ np.roll(
            [1, 0.1, 0], random.integers(3)
        )
        is_solid = (abs(heights.T) < random.uniform(8, 22)) & ~pores(random, SHAPE, 0.2, 2)
    else:
        is_solid = ~pores(random, SHAPE, random.uniform(0.01, 0.9), random.uniform(3, 12))
    return np.where(is_solid, SOLID, AIR)


def main(first=0, count=120):
    kinds = [*BODIES, "sleeve", "loose tube", "particles", "layer", "coarse crop", "coarse crop"]
    outcomes, errors = defaultdict(Counter), defaultdict(list)
    for seed in range(first, first + count):
        random, kind = np.random.default_rng(seed), kinds[seed % len(kinds)]
        has_one = kind in BODIES or kind in ("sleeve", "loose tube")
        greys, inside, is_pore = (
            specimen(random, kind) if has_one else (material(random, kind), 0, 0)
        )
        image = scanned(random, greys, random.uniform(5, 45), random.uniform(0.5, 1.2))
        mask, _, warning = found_mask(image)
        outcomes[kind]["outlined" if mask else "whole, with a warning" if warning else "whole"] += 1
        if mask and has_one:
            kept = mask[:, :, :]
            shift = (is_pore | ~inside)[kept].mean() - is_pore[inside].mean()
            errors[kind].append((kept[inside].mean(), (~inside)[kept].mean(), abs(shift)))
    for kind, outcome in outcomes.items():
        print(f"{kind:12}{dict(outcome)}")
        for name, values in zip(
            ("kept", "air", "porosity off"), np.transpose(errors[kind]), strict=False
        ):
            low, middle, high = 100 * np.quantile(values, [0, 0.5, 1])
            print(f"{name:>24} {middle:5.1f}%  ({low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
