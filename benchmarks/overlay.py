"""Three central planes of a scan, with and without its phases.

python benchmarks/overlay.py INPUT CLASSES PICTURE.png      (INPUT may be an .npz with `image`)
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import smapdask
from smapdask.io.ome_labels import class_colour


def draw(image, labels, path):
    colours = np.array([[0, 0, 0], *map(class_colour, range(1, labels.max() + 1))], np.uint8)
    low, high = np.nanquantile(image, [0.001, 0.999])
    figure, panels = plt.subplots(2, 3, figsize=(13, 8.6), layout="constrained")
    for axis, (above, below) in enumerate(panels.T):
        middle = image.shape[axis] // 2
        for panel in (above, below):
            panel.imshow(image.take(middle, axis), cmap="gray", vmin=low, vmax=high)
            panel.set_axis_off()
        below.imshow(colours[labels.take(middle, axis)], alpha=0.45, interpolation="nearest")
        above.set_title(f"{'zyx'[axis]} = {middle}")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    source, classes, picture = sys.argv[1:]
    is_npz = source.endswith(".npz")
    image = np.load(source)["image"] if is_npz else smapdask.open_volume(source).data.compute()
    result = smapdask.segment(image, classes=int(classes))
    print(result)
    draw(image, np.asarray(result.labels), picture)
