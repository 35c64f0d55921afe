"""The order of the passes that measure a phase."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.io.label_arrays import create_two_levels, label_levels, spatial_axes
from smapdask.io.ome_labels import write_map_group
from smapdask.job.ingest import ingest
from smapdask.job.measuring_request import MeasureRequest, digest_of
from smapdask.job.outputs import write_further_levels
from smapdask.job.plan import Needs
from smapdask.kernels.painting import SIZES
from smapdask.kernels.pieces import FIRST
from smapdask.measure import pieces, scatter, thickness
from smapdask.measure.joining import in_order, join
from smapdask.measure.numbering import FIRST_VOXELS, Numbering
from smapdask.measure.objects import Describer, Totals
from smapdask.measure.phase import Census, Phase, take_census
from smapdask.measure.shelf import Shelf
from smapdask.report import measured_summary as summaries
from smapdask.report.measured_files import MAP, OBJECTS, write_documents, write_objects
from smapdask.report.repeat import located
from smapdask.runtime.blocks import BlockFunction, Read, Write
from smapdask.runtime.grid import Grid
from smapdask.runtime.runner import Runner
from smapdask.volume import Volume

JOINING_BYTES = 80_000_000  # a batch of pieces, and the text of a batch of rows


def needs_of(request: MeasureRequest) -> Needs:
    """The lists of objects and balls are left out of the scratch space: the data decides them."""
    labels, asked = request.labels, request.asked
    voxel_bytes, halo = pieces.voxel_bytes(labels, "objects" in asked.maps), 1
    if "thickness" in asked.only:
        voxel_bytes, halo = max(voxel_bytes, thickness.finding_bytes(labels)), thickness.HALO
    return Needs([labels], voxel_bytes, halo, 1, JOINING_BYTES, 0)


def run(request: MeasureRequest, runner: Runner, folder: Path | None) -> dict[str, Any]:
    """Write all files into `folder`, and return the summary."""
    assert folder
    assert runner.scratch.folder
    labels = ingest(runner, request.labels)
    phase, census, findings = request.settled(take_census(runner, labels, request.phase))
    shelf = Shelf(runner.scratch.folder / "lists")
    steps = Steps(
        runner,
        labels,
        phase,
        census,
        request.asked.maps,
        request.options.ome_version,
        shelf,
        folder,
    )
    level, only = labels.level, request.asked.only
    summary = summaries.of_phase(labels, phase, census)
    summary |= {
        "recipe": request.recipe,
        "inputs": located(request.recipe, str(Path.cwd())),
        "phase": request.phase_name,
    }
    summary["result"] = digest_of(request.segmented) if request.segmented else None
    if "scatter" in only:
        summary["scatter"] = summaries.of_scatter(
            scatter.spreads(runner, labels, phase), level, census
        )
    if "thickness" in only:
        summary["thickness"] = summaries.of_thickness(steps.thickness(), level)
    if "objects" in only:
        totals = steps.objects(request.asked.connectivity)
        summary |= summaries.of_objects(totals, request.asked.connectivity, level, census)
    summary["findings"] = findings
    summary["warnings"] = request.doubts(census) + summaries.doubts(summary, level)
    write_documents(summary, level, folder)
    return summary


@dataclass(frozen=True)
class Steps:
    """The passes that keep lists on a `shelf`, and may write `maps` into the `folder`."""

    runner: Runner
    labels: Volume
    phase: Phase
    census: Census
    maps: tuple[str, ...]
    ome_version: str
    shelf: Shelf
    folder: Path

    def thickness(self) -> np.ndarray:
        """The voxels of each size. There are none if the phase has no wall to measure from."""
        runner, labels = self.runner, self.labels
        if self.census.voxels == math.prod(labels.shape):
            return np.zeros(SIZES, np.int64)
        scales = thickness.find_all_balls(runner, self.shelf, labels, self.phase)
        grid = runner.grid(labels.shape, 1, thickness.painting_bytes(labels))
        painting = thickness.Painting(scales, "thickness" in self.maps)
        return self._mapping("thickness", "Measuring thickness", painting, grid, 0, np.float32)

    def objects(self, connectivity: int) -> Totals:
        runner, labels, has_map = self.runner, self.labels, "objects" in self.maps
        grid = runner.grid(labels.shape, 2, pieces.voxel_bytes(labels, has_map))
        weights = pieces.surface_weights(labels.level)
        finder = pieces.Pieces(self.phase, connectivity, grid, weights, self.shelf)
        blocks = runner.map_blocks("Finding objects", finder, grid, [Read(labels, 1)])
        with runner.progress.step("Joining objects"):
            files = runner.checkpoint.remembered(partial(join, self.shelf, blocks, has_map))
        totals, index = Totals(), []
        describer = Describer.of(labels.level, labels.origin)

        def tables() -> Iterator[dict[str, np.ndarray]]:
            for rows in in_order(self.shelf, files):
                yield describer.columns(rows, first_number := totals.objects + 1)
                if len(rows):
                    totals.add(rows, labels.level, self.census.box)
                if len(rows) and has_map:
                    index.append((rows[0, FIRST], firsts.add(rows[:, [FIRST]]), first_number))

        # Not remembered: only a file that was just written can be sealed without a check.
        with runner.progress.step("Writing the table"), self.shelf.writing(FIRST_VOXELS) as firsts:
            write_objects(self.folder / OBJECTS, tables())
        if has_map:
            dtype = np.promote_types(np.uint32, np.min_scalar_type(totals.objects))
            numbering = Numbering(finder, np.array(index, np.int64).reshape(-1, 3), dtype)
            self._mapping("objects", "Numbering objects", numbering, grid, 1, dtype)
        return totals

    def _mapping(
        self, name: str, description: str, work: BlockFunction, grid: Grid, halo: int, dtype: Any
    ) -> Any:
        """A pass that writes the map of that `name`, if it is wanted."""
        runner, labels, reads = self.runner, self.labels, [Read(self.labels, halo)]
        if name not in self.maps:
            return runner.map_blocks(description, work, grid, reads)
        path, axes = self.folder / MAP.format(name), spatial_axes(labels)
        values = create_two_levels(path, labels.level, axes, grid.block, dtype, self.ome_version)
        total = runner.map_blocks(description, work, grid, reads, [Write(values)])
        write_further_levels(runner, values, labels.level, path)
        placed = replace(labels, axes=axes)
        write_map_group(path, name, label_levels(labels.level), placed, name == "objects")
        return total
