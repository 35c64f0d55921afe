"""A first look: the fit that `segment` would make, and a few labelled planes."""

import io
import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.fit.engines import smap_labels
from smapdask.fit.sample import EncodedSample
from smapdask.geometry import Box, Level, triple
from smapdask.io import layout
from smapdask.io.checksums import faults, listed
from smapdask.io.destination import check_destination
from smapdask.io.marks.painted import PREVIEW_PLANES
from smapdask.io.places import write_whole
from smapdask.job.fitting import fit_alone
from smapdask.job.saving import write_folder
from smapdask.job.steps import Request, result_of
from smapdask.kernels.lattice import Lattice
from smapdask.measure import pictures
from smapdask.measure.rare_planes import rare_labels, read_block
from smapdask.model import Model
from smapdask.report.contents import Contents
from smapdask.report.page import report_page
from smapdask.result import Result
from smapdask.runtime.progress import Progress
from smapdask.scanner.imaging import class_sizes
from smapdask.scanner.scan import Block, Scan
from smapdask.smap.finish import Finish
from smapdask.smap.likelihood import evidence_for
from smapdask.smap.statistics import ClassStatistics

PLANES = "planes"
SLAB_DEPTH = 16  # a plane's labels hardly depend on slices that are farther off
SLAB_VOXELS = SLAB_DEPTH * 640**2
MOST_PLANE_VOXELS = 6000**2  # a larger plane is not read whole
STANDARD_ERRORS = 2
# What a sample cannot say of the whole scan.
UNKNOWN = ("volumes", "surfaces", "specific_surfaces", "interfaces")


@dataclass(frozen=True)
class Preview:
    """The model of a scan, and what its sample shows. The `summary` is like a result's."""

    model: Model
    summary: dict[str, Any]
    path: Path

    def files(self) -> dict[str, str]:
        names = {"model": layout.MODEL, "summary": layout.SUMMARY, "report": layout.REPORT}
        return {key: str(self.path / name) for key, name in (names | {PLANES: PLANES}).items()}


def make_preview(request: Request, folder: Path, progress: Progress) -> Preview:
    _check(request, folder)
    steered = fit_alone(request, progress)
    scan, (model, sample) = steered.applied_to(request.scan), steered.model_and_sample
    with progress.step("Labelling a few planes"):
        block = Block(sample.codes, (0, 0, 0))
        labels, statistics = _labelled(
            replace(model, grey_scales=sample.scales), sample.level, block
        )
        on_sample = replace(request, scan=Scan(sample.volume))
        result = result_of(
            on_sample,
            steered._replace(learned=steered.learned._replace(mask=None)),
            [sample.volume],
            replace(model, grey_scales=sample.scales),
            statistics,
        )
        planes = _Planes(scan, model, sample, labels)
        shown = [planes.whole(z, centre) for z, centre in planes.places()]
        rare = {label: planes.around_rare(label) for label in rare_labels(result.counts[1:])}
    summary = _summary(result, scan, sample, labels)
    exhibits = replace(result.exhibits, pictures=[p for each in shown for p in each], rare=rare)
    assert exhibits.model
    level, no_profiles = scan.image.level, result.profiles[:0]
    page = report_page(
        Contents(summary, level, exhibits.model, no_profiles, result.traces, exhibits)
    )
    files = {
        layout.MODEL: result.model.to_json(),
        layout.SUMMARY: json.dumps(summary, indent=1) + "\n",
        layout.REPORT: page,
    }

    def write(_: Any, path: Path) -> None:
        for name, text in files.items():
            write_whole(path / name, text.encode(errors="replace"))
        for z, stored in planes.to_paint.items():
            write_whole(path / PLANES / f"z{z + scan.image.offset[0]:04}.tif", stored)

    write_folder(write, scan.image, request.options, folder, progress)
    return Preview(result.model, summary, folder.absolute())


def _check(request: Request, folder: Path) -> None:
    if request.options.jumps_on_whole_volume and not (request.saved or request.scan.scribbles):
        raise InputError("this chain finds its classes on the whole volume, so it has no preview")
    if layout.is_label_file(folder):
        raise InputError(f"a preview is a folder, so it cannot be called {folder.name}")
    files = listed(folder)
    if files and (layout.PHASES in files or not any(name == layout.MODEL for name in files)):
        raise InputError(f"{folder} is a result, which a preview does not replace")
    for path, fault in faults(folder) if files else ():
        if fault == "damaged" and path.endswith(".tif"):
            raise InputError(f"{path} has been painted on, so it stays: name another folder")
    check_destination(folder, request.sources, request.options.overwrite)


def _labelled(model: Model, level: Level, block: Block) -> tuple[np.ndarray, ClassStatistics]:
    """A block, as if it were a whole scan."""
    block, lattice = block._replace(origin=(0, 0, 0)), smap_labels(level, model, block.codes)
    finish, evidence = Finish(model, level, False), evidence_for(model, block.codes)
    (labels,), statistics = finish(Box.whole(level.shape), block, evidence, Lattice.of(lattice))
    return labels, statistics


def _summary(
    result: Result, scan: Scan, sample: EncodedSample, labels: np.ndarray
) -> dict[str, Any]:
    """Its intervals also allow for how the tiles of the sample differ."""
    seen, image = sum(math.prod(box.shape) for box in sample.boxes), scan.image
    share, fractions = seen / math.prod(image.shape), np.array(result.fractions)
    counts = np.array(
        [class_sizes(labels[tile.slices()], result.classes) for tile in sample.places]
    )
    strays = counts - counts.sum(axis=1, keepdims=True) * fractions
    errors = STANDARD_ERRORS * np.sqrt((1 - share) * (strays**2).sum(axis=0)) / counts.sum()
    reaches = np.hypot(result.intervals - fractions[:, None], errors[:, None]) * [-1, 1]
    scope = (
        f"It has seen only a sample, {100 * share:.2g}% of the scan, "
        "and may have missed a rare phase."
        if share < 1
        else "Its sample is all of this small scan, and only a few planes were labelled and kept."
    )
    return {key: value for key, value in result.summary().items() if key not in UNKNOWN} | {
        "shape": image.shape,
        "offset": image.offset,
        "spacing": image.spacing,
        "unit": image.unit,
        "intervals": (fractions[:, None] + reaches).clip(0, 1).tolist(),
        "excluded_voxels": seen - int(counts.sum()),
        "sampled_voxels": seen,
        "scope": scope,
    }


class _Planes:
    """Reads and labels planes of the scan, where the sample's `labels` show something."""

    def __init__(self, scan: Scan, model: Model, sample: EncodedSample, labels: np.ndarray) -> None:
        self.scan, self.model, self.sample, self.labels = scan, model, sample, labels
        self.level, self.to_paint = scan.image.level, dict[int, bytes]()

    def places(self) -> list[tuple[int, np.ndarray]]:
        """Slices that cut the specimen into equal parts, each with a place in the middle of it."""
        flat = np.flatnonzero(self.labels)
        sites, places = self.sample.volume_sites(flat[:: len(flat) // 50_000 + 1]), {}
        shares = (np.arange(PREVIEW_PLANES) + 0.5) / PREVIEW_PLANES
        for z in np.quantile(sites[0], shares, method="lower").tolist():
            near = sites[1:, np.abs(sites[0] - z) <= self.level.shape[0] / 6]
            offsets = near - np.median(near, axis=1, keepdims=True)
            places[z] = near[:, (offsets**2).sum(axis=0).argmin()]
        return list(places.items())

    def whole(self, z: int, centre: np.ndarray) -> list[pictures.Picture]:
        """The plane, with labels as far as a slab reaches, and a detail of it."""
        (depth, height, width), model = self.level.shape, self.model
        edge = math.isqrt(SLAB_VOXELS // min(SLAB_DEPTH, depth))
        slab, block, labels = self._slab(z, centre, edge)
        detail = pictures.detail(self.level, 0, z, centre.tolist())
        shown = [pictures.picture_of(detail, model, block, labels)]
        if height * width <= MOST_PLANE_VOXELS:
            plane = Box.at((z, 0, 0), (1, height, width))
            known = np.full(plane.shape, pictures.UNLABELLED, np.uint8)
            block = read_block(self.scan, model, plane)
            known[:, *slab.slices()[1:]] = labels[z - slab.start[0]]
            view = pictures.overview(self.level, 0, z, has_every_channel=not self.to_paint)
            shown.insert(0, pictures.picture_of(view, model, block, known * (block.codes[0] != 0)))
            self.to_paint[z] = _tiff(
                self.scan.image.read(plane)[pictures.grey_ranges(model)[0][0], 0]
            )
        return shown

    def around_rare(self, label: int) -> pictures.Picture:
        """In the plane of a tile that has most of it."""
        sample, flat = self.sample, np.flatnonzero(self.labels == label)
        sites = sample.volume_sites(flat)
        cells = np.unique(sites // [[1], [32], [32]], axis=1, return_inverse=True)[1].ravel()
        z, *centre = sites[:, cells == np.bincount(cells).argmax()].mean(axis=1)
        view = pictures.detail(self.level, 0, round(z), centre)
        _, block, labels = self._slab(round(z), np.array(centre), max(view.box.shape) + SLAB_DEPTH)
        return pictures.picture_of(view, self.model, block, labels)

    def _slab(self, z: int, centre: np.ndarray, edge: int) -> tuple[Box, Block, np.ndarray]:
        sizes = SLAB_DEPTH, edge, edge
        spans = list(map(pictures.around, (z, *centre), sizes, self.level.shape))
        box = Box(triple(span.start for span in spans), triple(span.stop for span in spans))
        block = read_block(self.scan, self.model, box)
        return box, block, _labelled(self.model, Level(box.shape, self.level.spacing), block)[0]


def _tiff(plane: np.ndarray) -> bytes:
    import tifffile

    tifffile.imwrite(stored := io.BytesIO(), plane)
    return stored.getvalue()
