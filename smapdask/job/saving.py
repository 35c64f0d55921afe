"""Writes what is already computed, as safely as a run writes its result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from smapdask.config.options import Options
from smapdask.io.destination import check_destination
from smapdask.io.places import place
from smapdask.job import outputs
from smapdask.job.execution import Work, perform
from smapdask.job.plan import Plan, make_plan
from smapdask.result import Result
from smapdask.runtime.blocks import Read, Write, copy_block
from smapdask.runtime.grid import Grid
from smapdask.runtime.progress import Progress
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan
from smapdask.volume import Volume


def save_result(
    sources: Sequence[Path], options: Options, result: Result, path: Any, overwrite: bool
) -> Result:
    """`sources` are the files that it was made from, which it may not replace."""
    arrays = [result.volume, *filter(None, [result.probability_volume])]

    def write(runner: Runner, built: Path) -> None:
        grid = copying_grid(runner, arrays)
        made = outputs.create(
            runner,
            result.volume,
            len(arrays) > 1,
            built,
            result.classes,
            grid.block,
            options.ome_version,
        )
        labels, *chances = (copied(runner, grid, *pair) for pair in zip(arrays, made, strict=True))
        stored = replace(result, volume=labels, probability_volume=next(iter(chances), None))
        outputs.store(runner, stored, built)

    check_destination(output := place(path), sources, overwrite)
    write_folder(write, result.volume, replace(options, overwrite=overwrite), output, Progress())
    return outputs.reopened(result, output.absolute())


def copying_grid(runner: Runner, volumes: Sequence[Volume]) -> Grid:
    return runner.grid(volumes[0].shape, 1, 4 * max(volume.voxel_bytes for volume in volumes))


def copied(runner: Runner, grid: Grid, source: Volume, target: Volume) -> Volume:
    """The `source`, with its voxel size and place, now reading from the `target`."""
    runner.map_blocks("Writing", copy_block, grid, [Read(source)], [Write(target)])
    return replace(source, array=target.array, axes=target.axes)


def write_folder(
    write: Callable[[Runner, Any], None],
    volume: Volume,
    options: Options,
    output: Path,
    progress: Progress,
) -> None:
    """On this machine, and never resumed. Its memory is planned as for that `volume`."""
    local = replace(options, scheduler=None, cluster=None)

    def plan(*facts: Any) -> Plan:
        return replace(make_plan(Scan(volume), local, *facts), scratch_bytes=0)

    perform(Work(local, [], uuid4(), plan, write), output, progress)
