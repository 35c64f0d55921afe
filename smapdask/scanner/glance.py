"""Two slices and the sample tell most scans without a specimen, and spare them a survey."""

from typing import TYPE_CHECKING

import numpy as np

from smapdask.geometry import Box
from smapdask.runtime.runner import Runner
from smapdask.scanner.matter import readings
from smapdask.scanner.scan import Scan
from smapdask.scanner.specimen import LEAST_IF_UNCLEAR, may_be_a_specimen
from smapdask.scanner.survey import Cells, survey

if TYPE_CHECKING:
    from smapdask.fit.sample import EncodedSample

HEIGHTS = (1 / 2, 1 / 16)  # a core that lies across the slices may fill the middle one
CELLS = 128**2
NEAR, FAR = 3, 12  # voxels: noise differs as much over the first as over the second
MOST_TEXTURE = 1.15  # so empty space has about 1 for their ratio
LEAST_SCATTERED = 2e-4  # the share of a slice; noise leaves less


def may_hold_a_specimen(
    runner: Runner, scan: Scan, sample: EncodedSample, zero: np.ndarray
) -> bool:
    (_, top, _), (depth, bottom, width) = scan.pictured
    shown, slices = np.delete(np.arange(depth), list(scan.corrections.blanks.slices)), []
    for z in dict.fromkeys(int(shown[int(len(shown) * share)]) for share in HEIGHTS):
        cells = Cells.over(Box((z, top, 0), (z + 1, bottom, width)), scan.image.level, CELLS)
        seen = survey(runner, scan, cells, zero)
        for matter in readings(seen, seen.valid):
            if may_be_a_specimen(matter) and matter.share > LEAST_IF_UNCLEAR:
                return True
            slices.append(matter)
    # A small specimen is still possible, and these slices may have missed it.
    may_be_missed = any(map(may_be_a_specimen, slices)) or all(
        m.share < LEAST_SCATTERED for m in slices
    )
    is_empty = may_be_missed and all(map(_is_mostly_empty, sample.codes))
    # Under heavy noise, a fine structure looks empty too.
    return is_empty and not sample.has_phases_throughout(scan.image.level)


def _is_mostly_empty(codes: np.ndarray) -> bool:
    rows = codes.reshape(-1, codes.shape[-1])
    rows = rows[:: rows.size // 200_000 + 1].astype(np.float32)
    if not (
        valid := (rows[:, FAR:] > 0) & (rows[:, :-FAR] > 0) & (rows[:, NEAR:][:, : NEAR - FAR] > 0)
    ).any():
        return False
    near, far = (
        np.abs(rows[:, lag:] - rows[:, :-lag])[:, : valid.shape[1]][valid] for lag in (NEAR, FAR)
    )
    # Capped, so that the specimen's own few voxels count for little.
    cap = 2 * np.quantile(far, 0.75)
    return bool(np.minimum(far, cap).sum() <= MOST_TEXTURE * np.minimum(near, cap).sum())
