"""The patient coordinates of ITK's formats, as NIfTI states them."""

from dataclasses import replace

import numpy as np

from smapdask.io.units import LONGEST, spacing_of
from smapdask.volume import Affine, Volume

# From each space to right, anterior, superior.
SIGNS = {
    name: signs
    for names, signs in (
        (("ras", "right-anterior-superior"), (1, 1, 1)),
        (("las", "left-anterior-superior"), (-1, 1, 1)),
        (("lps", "left-posterior-superior"), (-1, -1, 1)),
    )
    for name in names
}


def in_scanner(
    volume: Volume, directions: np.ndarray, start: np.ndarray, signs: tuple[int, ...]
) -> Volume:
    """`directions` has a row for each of x, y and z: the step from one voxel to the next."""
    matrix = np.diag([*volume.level.spacing[::-1], 1.0])
    columns = directions[:3, :3].T
    matrix[: len(columns), : columns.shape[1]] = columns
    matrix[: len(columns), 3] = start[: len(columns)]
    if not (volume.spacing and (np.abs(matrix) < LONGEST).all() and np.linalg.det(matrix)):
        return volume
    return with_affines(volume, (Affine(np.diag([*signs, 1]) @ matrix),) * 2)


def with_affines(volume: Volume, affines: tuple[Affine, ...]) -> Volume:
    """Also with their origin, for the formats that can hold no more."""
    volume = replace(volume, affines=affines)
    if volume.affine is None or not any(each.space for each in affines):
        return volume
    return replace(volume, origin=spacing_of((volume.affine[:3, 3] * SIGNS["lps"] + 0)[::-1]))
