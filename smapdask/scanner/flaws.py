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
        estimators: The ways to fit one, smoothest first.
        title, words: What the report's list and the methods paragraph call it.
        is_fine: Whether it has detail that a sample's tiles cannot hold.
        is_pliant: Whether it could take the shape of the specimen, and so needs firm classes.
    """

    cells: Callable[[Level, Residuals], list[Cells]]
    estimators: Callable[[Cells], list[Estimator]]
    title: str
    words: str
    is_fine: bool = False
    is_pliant: bool = False


DRIFT = "drift"
FLAWS = {
    DRIFT: Flaw(
        drift.cells,
        drift.estimators,
        "Drift from slice to slice",
        "drift in brightness from slice to slice",
    ),
    "shading": Flaw(shading.cells, shading.estimators, "Shading", "smooth shading"),
    "rings": Flaw(rings.cells, rings.estimators, "Rings", "ring artefacts", is_fine=True),
    "joins": Flaw(
        stripes.join_cells,
        stripes.join_estimators,
        "Joins between tiles",
        "uneven rows or columns",
        is_fine=True,
        is_pliant=True,
    ),
    "curtains": Flaw(
        stripes.curtain_cells, stripes.curtain_estimators, "Curtains", "curtains", is_fine=True
    ),
    "haze": Flaw(
        shading.patch_cells, shading.patch_estimators, "Haze", "patchy brightness", is_pliant=True
    ),
}
