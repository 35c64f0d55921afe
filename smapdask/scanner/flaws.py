"""The flaws of brightness that are sought. A new one is a module, and a line in `FLAWS`."""

from collections.abc import Callable
from typing import NamedTuple

from smapdask.geometry import Level
from smapdask.scanner import drift, rings, shading, stripes
from smapdask.scanner.cells import Cells
from smapdask.scanner.tables import Estimator, Residuals


class Flaw(NamedTuple):
    """One kind of term in the scanner's model.

    Attributes:
        cells: The tables to try, given residuals around the middle of the scan.
        estimators: The ways to fit one.
        title, words: What the report's list and the methods paragraph call it.
        is_fine: Whether it has detail that a sample's tiles cannot hold.
        cautious: For a flaw that could take the shape of the specimen, the estimators to use while
            the classes are not firm.
    """

    cells: Callable[[Level, Residuals], list[Cells]]
    estimators: Callable[[Cells], list[Estimator]]
    title: str
    words: str
    is_fine: bool = False
    cautious: Callable[[Cells], list[Estimator]] | None = None

    def ways(self, cells: Cells, is_firm: bool) -> list[Estimator]:
        return (self.estimators if is_firm else self.cautious or self.estimators)(cells)


def _none(cells: Cells) -> list[Estimator]:
    return []


DRIFT, SHADING = "drift", "shading"
FLAWS = {
    DRIFT: Flaw(
        drift.cells,
        drift.estimators,
        "Drift from slice to slice",
        "drift in brightness from slice to slice",
        cautious=drift.jump_estimators,
    ),
    SHADING: Flaw(shading.cells, shading.estimators, "Shading", "smooth shading"),
    "rings": Flaw(rings.cells, rings.estimators, "Rings", "ring artefacts", is_fine=True),
    "joins": Flaw(
        stripes.join_cells,
        stripes.join_estimators,
        "Joins between tiles",
        "uneven rows or columns",
        is_fine=True,
        cautious=_none,
    ),
    "curtains": Flaw(
        stripes.curtain_cells, stripes.curtain_estimators, "Curtains", "curtains", is_fine=True
    ),
    "haze": Flaw(
        shading.patch_cells, shading.patch_estimators, "Haze", "patchy brightness", cautious=_none
    ),
}
