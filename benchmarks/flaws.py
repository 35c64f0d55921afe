"""Simulated scans with one flaw each, or with structure that only looks like one.

`make(name, seed)` gives the image and its truth, 0..K-1. The seed also sets the flaw's strength,
direction and shape. The contrast between the two phases is 1.
"""

import numpy as np
from scipy import ndimage

from phantoms import field, noise

SHAPE = (40, 96, 96)


def pores(random, shape=SHAPE, size=3.0, share=None):
    smooth = field(random, shape, size)
    return np.uint8(smooth > np.quantile(smooth, share or random.uniform(0.15, 0.35)))


def blurred(truth, greys=(0, 1), sigma=0.7):
    return ndimage.gaussian_filter(np.float32(greys)[truth], sigma)


def noisy(random, image, sigma=0.15):
    return image + sigma * noise(random, image.shape)


def polar(random, shape=SHAPE, off_centre=8):
    centre = np.divide(shape[1:], 2) + random.uniform(-off_centre, off_centre, 2)
    y, x = np.indices(shape[1:]) - centre[:, None, None]
    return np.hypot(y, x), np.arctan2(y, x)


def rings(random):
    truth, profile = pores(random), ndimage.gaussian_filter1d(random.standard_t(3, 200), 1.2)
    offsets = np.interp(2 * polar(random)[0], np.arange(200), profile / profile.std())
    return noisy(random, blurred(truth) + random.uniform(0.15, 0.25) * offsets), truth


def curtains(random):
    truth, widths = pores(random), (2, *random.permutation([40, random.uniform(0.7, 1.5)]))
    stripes = random.uniform(0.2, 0.35) * field(random, SHAPE, widths)
    return noisy(random, blurred(truth) + stripes), truth


def joins(random):
    truth, size = pores(random), random.integers(24, 48)
    edge = (2 * (np.arange(96) % size) / (size - 1) - 1) ** 4
    gains = 1 - random.uniform(0.12, 0.2) * (edge[:, None] + edge)
    return noisy(random, (blurred(truth) + 0.7) * gains), truth


def fringes(random):
    image = blurred(truth := pores(random, size=5))
    return noisy(random, image - random.uniform(1, 3) * ndimage.gaussian_laplace(image, 1)), truth


def cupping(random):
    truth, radius = pores(random), polar(random)[0] / 60
    return noisy(random, (blurred(truth) + 1) * (1 + random.uniform(0.2, 0.4) * radius**2)), truth


def rim(random):
    """A core in air, whose outermost voxels are bright."""
    truth, depth = pores(random, (40, 128, 128)), 54 - polar(random, (40, 128, 128), 3)[0]
    gains = 1 + random.uniform(0.4, 0.8) * np.exp(-depth.clip(0) / random.uniform(3, 8))
    return noisy(random, blurred(truth * (depth > 0)) * gains, 0.1), truth


def streaks(random):
    """Bright and dark rays from a few grains of metal."""
    truth, (z, y, x), rays = pores(random), np.indices(SHAPE), np.zeros(SHAPE)
    for a, b, c in random.uniform((6, 15, 15), (34, 81, 81), (4, 3)):
        radius, angle = np.hypot(y - b, x - c), np.arctan2(y - b, x - c)
        truth[np.hypot(radius, z - a) < 4] = 2
        pattern = ndimage.gaussian_filter1d(random.normal(size=90), 1, mode="wrap")
        along = np.interp(angle, np.arange(90) * np.pi / 90, pattern / pattern.std(), period=np.pi)
        rays += along * (1 - ((z - a) / 4) ** 2).clip(0) * 6 / (radius + 6)
    return noisy(random, blurred(truth, (0, 1, 6)) + random.uniform(0.4, 0.7) * rays), truth


def step(random):
    image = noisy(random, blurred(truth := pores(random)))
    image[random.integers(10, 30) :] += random.choice([-1, 1]) * random.uniform(0.3, 0.9)
    return image, truth


def wander(random):
    truth, walk = pores(random), random.normal(0, 0.08, (SHAPE[0], 1, 1)).cumsum(axis=0)
    return noisy(random, blurred(truth) + walk), truth


def fading(random):
    truth, gains = pores(random), np.geomspace(1, random.uniform(0.4, 0.6), SHAPE[0])
    return noisy(random, (blurred(truth) + 0.3) * gains[:, None, None], 0.1), truth


def haze(random):
    image = blurred(truth := pores(random))
    return noisy(random, image + random.uniform(0.12, 0.2) * field(random, SHAPE, 14)), truth


def shine_through(random):
    seen = np.float32(truth := pores(random, (48, 96, 96)))
    kept, way = random.uniform(0.6, 0.8), random.choice([-1, 1])
    for z in range(len(seen) - 2, -1, -1):
        seen[z] += (1 - seen[z]) * kept * seen[z + 1]
    return noisy(random, ndimage.gaussian_filter(seen, (0, 0.7, 0.7)))[::way], truth[::way]


def heavy_blur(random):
    truth = pores(random, (96, 128, 128), 9, random.uniform(0.3, 0.45))
    return noisy(random, blurred(truth, sigma=random.uniform(3, 6)), 0.05), truth


def heavy_noise(random):
    truth = pores(random, (96, 128, 128), 7, random.uniform(0.3, 0.45))
    return noisy(random, blurred(truth), 4), truth


def windings(random):
    radius, angle = polar(random)
    turns = radius / random.uniform(8, 14) + random.integers(2) * angle / (2 * np.pi)
    truth = np.broadcast_to(np.uint8(turns % 1 > 0.4), SHAPE)
    return noisy(random, blurred(truth)), truth


def layers(random):
    along = np.indices(SHAPE)[random.integers(3)] / random.uniform(7, 16)
    truth = np.uint8(along % 1 > 0.4) * pores(random, share=0.05)
    return noisy(random, blurred(truth)), truth


def gradient(random):
    along = np.indices(SHAPE)[random.integers(3)]
    truth = np.uint8(field(random, SHAPE, 2.5) > 2 * along / along.max() - 1.6)
    return noisy(random, blurred(truth)), truth


FLAWS = rings, curtains, joins, fringes, cupping, rim, streaks, step, wander, fading, haze
HARD, LOOKALIKES = (shine_through, heavy_blur, heavy_noise), (windings, layers, gradient)
KINDS = {kind.__name__: kind for kind in (*FLAWS, *HARD, *LOOKALIKES)}


def make(name, seed=0):
    image, truth = KINDS[name](np.random.default_rng([seed, list(KINDS).index(name)]))
    return np.float32(image), truth
