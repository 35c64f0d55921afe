"""The errors of local thickness on balls, rods and plates, and beside PoreSpy's on real scans.

python benchmarks/thickness.py
"""

import numpy as np

import smapdask

KINDS = ("ball", "rod", "tilted rod", "plate", "tilted plate")
SIZES = (4, 5, 7, 9, 13, 20, 47, 52, 90)


def shape_of(kind, size, centre, normal, spacing=(1, 1, 1)):
    """Its voxels, and those of them that are far from the image's faces."""
    reach = size / 2 + 2 * max(spacing) if kind == "ball" else size + 6 * max(spacing)
    counts = np.ceil(reach / np.array(spacing)).astype(int)
    places = np.ix_(
        *((np.arange(-n, n + 1) - c) * s for n, c, s in zip(counts, centre, spacing, strict=True))
    )
    squares = sum(place**2 for place in places)
    along = sum(
        place * part for place, part in zip(places, normal / np.linalg.norm(normal), strict=True)
    )
    if "plate" in kind:
        inside = (-size / 2 <= along) & (along < size / 2)
    else:
        inside = squares - along**2 * ("rod" in kind) < size**2 / 4
    return inside, inside & (squares < (size / 2 + max(spacing)) ** 2)


def error(kind, size, random, spacing=(1, 1, 1), **options):
    """Of the mean thickness, at a random place and in a random direction."""
    normal = random.normal(size=3) if "tilted" in kind else np.eye(3)[random.integers(3)]
    inside, middle = shape_of(kind, size, random.random(3), normal, spacing)
    found = smapdask.measure(
        inside, 1, only="thickness", maps="thickness", spacing=spacing, **options
    )
    return np.asarray(found.map("thickness"))[middle].mean(dtype=float) / size - 1


def main():
    random = np.random.default_rng(0)
    for spacing, sizes in (
        ((1, 1, 1), SIZES),
        ((2, 1, 1), (8, 14, 30, 60)),
        ((5, 1, 1), (20, 45, 90)),
    ):
        print(f"\nVoxels of {spacing}: the mean error in percent, and the worst of the placings\n")
        print("| Across |", *(f"{kind} |" for kind in KINDS), "\n" + "|---" * 6 + "|")
        for size in sizes:
            placings = 12 if size < 10 else 3 if size < 40 else 2
            errors = (
                [100 * error(k, size, random, spacing) for _ in range(placings)] for k in KINDS
            )
            cells = (f"{np.mean(each):+.1f} ({max(each, key=abs):+.1f}) |" for each in errors)
            print(f"| {size} |", *cells, flush=True)


if __name__ == "__main__":
    main()
