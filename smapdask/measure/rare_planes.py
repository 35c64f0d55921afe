"""A picture of each rare class, which planes at fixed places would mostly miss."""

import itertools

import numpy as np

from smapdask.geometry import Box
from smapdask.measure.pictures import Picture, detail, picture_of
from smapdask.model import Model
from smapdask.runtime.blocks import Patch
from smapdask.scanner.scan import Block, Scan
from smapdask.volume import Volume

RARE_SHARE = 0.03
MOST_PICTURES = 6
PIECE, CELL = 1024, 32  # edges: what is read of a plane at once, and where the class is counted


def rare_labels(counts: np.ndarray) -> list[int]:
    """From the voxels of each class 1..K."""
    rarest = np.argsort(counts, kind="stable").tolist()
    return sorted(
        [k + 1 for k in rarest if 0 < counts[k] < RARE_SHARE * counts.sum()][:MOST_PICTURES]
    )


def rare_pictures(
    scan: Scan, model: Model, labels: Volume, profiles: np.ndarray
) -> dict[int, Picture]:
    """Each in the slice that has most of it, where it is densest. `profiles` are (z, class)."""
    pictures = {}
    for label in rare_labels(profiles.sum(axis=0)):
        z = int(profiles[:, label - 1].argmax())
        view = detail(scan.image.level, 0, z, _densest(labels, z, label))
        block = read_block(scan, model, view.box)
        pictures[label] = picture_of(view, model, block, labels.read(view.box)[0])
    return pictures


def read_block(scan: Scan, model: Model, box: Box) -> Block:
    """The corrected greys of a box, as a pass would see them."""
    boxes = [(read.volume, read.box_for(box)) for read in scan.reads()]
    patches = (Patch(volume.read(own), own.start) for volume, own in boxes)
    return scan.encoder(model.grey_scales)(box, *patches)


def _densest(labels: Volume, z: int, label: int) -> tuple[float, ...]:
    best: tuple[int, tuple[float, ...]] = 0, (0.0, 0.0)
    for corner in itertools.product(*(range(0, size, PIECE) for size in labels.shape[1:])):
        box = Box.at((z, corner[0], corner[1]), (1, PIECE, PIECE)).grown(0, labels.shape)
        sites = np.argwhere(labels.read(box)[0, 0] == label)
        if len(sites):
            cells = sites[:, 0] // CELL * PIECE + sites[:, 1] // CELL
            inside = sites[cells == np.bincount(cells).argmax()]
            best = max(best, (len(inside), tuple((inside.mean(axis=0) + corner).tolist())))
    return best[1]
