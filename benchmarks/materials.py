"""Simulated scans of six further materials: `make(name, seed) -> Scan`."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from phantoms import field, noise


class Scan(NamedTuple):
    image: np.ndarray
    truth: np.ndarray
    spacing: tuple = (1, 1, 1)
    mask: np.ndarray | None = None


def _points(shape, spacing=(1, 1, 1)):
    return np.indices(shape).reshape(3, -1).T * np.array(spacing, float)


def _blurred(truth, greys, sigma):
    return ndimage.gaussian_filter(np.float32(greys)[truth], sigma)


def felt(random):
    """Straight fibres two to four voxels wide; Poisson counts; uint16."""
    shape, axes = (96, 112, 112), np.zeros((96, 112, 112), bool)
    for _ in range(170):
        direction = random.normal(size=3) * (0.4, 1, 1)
        steps = np.arange(-160, 160, 0.3)[:, None] * direction / np.linalg.norm(direction)
        line = np.rint(random.random(3) * shape + steps).astype(int)
        axes[*line[((line >= 0) & (line < shape)).all(axis=1)].T] = True
    radius = 1.3 + 0.3 * field(random, shape, 12)
    truth = (ndimage.distance_transform_edt(~axes) <= np.maximum(radius, 1)).astype(np.uint8)
    return Scan(random.poisson(_blurred(truth, [14, 30], 0.6)).astype(np.uint16), truth)


def folds(random):
    """Three folded tissues in slices twice as thick as the pixels; Rician noise; float32."""
    shape = (64, 144, 144)
    depth = field(random, shape, (3, 6, 6)) + 0.3 * field(random, shape, (1.5, 3, 3))
    truth = np.digitize(depth, [-0.7, 0.4]).astype(np.uint8)
    clean = _blurred(truth, [0.25, 0.6, 0.9], (0.35, 0.7, 0.7))
    image = np.hypot(clean + 0.13 * noise(random, shape), 0.13 * noise(random, shape))
    return Scan(image, truth, (2, 1, 1))


def foam(random):
    """Closed cells, by filtered back-projection of 120 Poisson projections; int16; a mask."""
    from skimage.transform import iradon, radon

    shape = (64, 128, 128)
    seeds = spatial.KDTree(random.random((130, 3)) * shape)
    nearest, second = seeds.query(_points(shape), 2)[0].T
    radius = np.hypot(*np.ogrid[-64:64, -64:64])
    truth = ((second - nearest < 3.4).reshape(shape) & (radius < 61)).astype(np.uint8)
    angles, planes = np.arange(120) * 1.5, []
    for plane in _blurred(truth, [0, 0.02], 0.5) * (radius < 63):
        counts = random.poisson(420 * np.exp(-radon(plane, angles, preserve_range=True)))
        planes.append(iradon(-np.log(counts / 420), angles, preserve_range=True))
    image = np.rint(np.array(planes) * 1e5 - 1000).astype(np.int16)
    return Scan(image, truth, mask=np.broadcast_to(radius < 59, shape))


def electrode(random):
    """Spheres with binder between them, in FIB-SEM voxels of 3 x 1 x 1; noise grows with grey."""
    shape, spacing = (48, 160, 160), (3, 1, 1)
    centres = random.random((330, 3)) * np.multiply(shape, spacing)
    distances, which = spatial.KDTree(centres).query(_points(shape, spacing), 4)
    gaps = np.sort(distances - random.uniform(6, 15, len(centres))[which], axis=1)
    truth = np.where(gaps[:, 0] < 0, 2, gaps[:, 0] + gaps[:, 1] < 7).reshape(shape).astype(np.uint8)
    clean = _blurred(truth, [45, 95, 165], (0.2, 0.9, 0.9))
    image = clean + 2.4 * np.sqrt(clean) * noise(random, shape)
    return Scan(np.clip(np.rint(image), 0, 255).astype(np.uint8), truth, spacing)


def concrete(random):
    """Cracks and air voids (3%), paste and angular aggregate; correlated noise; float64."""
    shape = (112, 112, 112)
    seeds = spatial.KDTree(random.random((150, 3)) * shape)
    distances, which = seeds.query(_points(shape), 2)
    stone = (distances[:, 1] - distances[:, 0] > 4) & (which[:, 0] % 4 > 0)
    truth = 1 + stone.reshape(shape).astype(np.uint8)
    crack = np.abs(np.arange(112)[:, None, None] - 56 - 7 * field(random, shape, 14)) < 1.1
    truth[crack | ((field(random, shape, 2.5) > 2.1) & (truth == 1))] = 0
    return Scan(
        _blurred(truth, [0, 1.0, 1.45], 0.8) + 0.17 * field(random, shape, 0.7) + np.zeros(1), truth
    )


def lamellae(random):
    """Colonies of plates about four voxels thick; heavy-tailed noise; 12 bits in uint16."""
    shape = (96, 96, 96)
    points = _points(shape)
    colony = spatial.KDTree(random.random((20, 3)) * shape).query(points)[1]
    normals = random.normal(size=(20, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    truth = ((points * normals[colony]).sum(axis=1) % 9 < 3.7).reshape(shape).astype(np.uint8)
    image = _blurred(truth, [1500, 2100], 0.7) + 230 * random.standard_t(5, shape)
    return Scan(np.clip(image, 0, 4095).astype(np.uint16), truth)


KINDS = {kind.__name__: kind for kind in (felt, folds, foam, electrode, concrete, lamellae)}


def make(name, seed=0):
    return KINDS[name](np.random.default_rng(seed))
