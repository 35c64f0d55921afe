"""The smaller levels of a label pyramid."""

from functools import partial

import numpy as np

from smapdask.geometry import Box, Triple
from smapdask.runtime.blocks import Patch, Read, Write
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume


def subsample(runner: Runner, grid: Grid, fine: Volume, coarse: Volume, factors: Triple) -> None:
    """Keep every second label, so that the phases keep their fractions on average."""
    function = partial(_every_second, factors)
    runner.map_blocks("Writing the pyramid", function, grid, [Read(fine)], [Write(coarse, factors)])


def _every_second(factors: Triple, core: Box, labels: Patch) -> tuple[list[np.ndarray], None]:
    return [labels.values[:, :: factors[0], :: factors[1], :: factors[2]]], None
