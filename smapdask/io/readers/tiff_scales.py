"""Voxel sizes from ImageJ and SEM vendors. A plain resolution is a print size, such as 72 dpi."""

from dataclasses import replace
from typing import Any

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.io.readers.tiff_pages import stored_pixels
from smapdask.io.units import Ruler, measured
from smapdask.volume import Volume

ZEISS_SCREEN_WIDTH = 1024  # its header's pixel size is for an image this wide
MOST_CAPTION_VALUES = 16
FEWEST_CAPTION_ROWS = 8


def scaled(volume: Volume, tiff: Any, options: ReadOptions) -> Volume:
    page = tiff.pages.first
    if "unit" in (facts := tiff.imagej_metadata or {}):
        return _by_imagej(volume, facts, page, options)
    if "Scan" in (facts := tiff.fei_metadata or {}):
        steps = facts["Scan"].get("PixelHeight"), facts["Scan"].get("PixelWidth")
        bar = page.imagelength - facts.get("Image", {}).get("ResolutionY", page.imagelength)
        is_as_saved = page.imagewidth == facts.get("Image", {}).get("ResolutionX")
        volume = replace(volume, data_bar=max(bar, 0) * is_as_saved)
    elif len(facts := (tiff.sem_metadata or {}).get("", ())) > 3:
        steps = (facts[3] * ZEISS_SCREEN_WIDTH / page.imagewidth,) * 2
        volume = replace(volume, data_bar=_caption_rows(page))
    else:
        return volume
    if not all(isinstance(step, float) for step in steps):
        return volume
    unit, factor = ("nm", 1e9) if steps[1] < 1e-6 else ("um", 1e6)
    rulers = {axis: Ruler(step * factor, unit) for axis, step in zip("yx", steps, strict=True)}
    return measured(volume, rulers, options)


def _by_imagej(volume: Volume, facts: dict[str, Any], page: Any, options: ReadOptions) -> Volume:
    if facts["unit"] == "inch" and "spacing" not in facts:  # taken from a print size
        return volume
    per_x, per_y = page.resolution
    steps = [facts.get("spacing"), per_y and 1 / per_y, per_x and 1 / per_x]
    if steps[0] is None and facts.get("slices", 1) > 1:
        steps[0] = 1.0
        if steps[2] != 1 and not options.spacing:
            note = "The slice thickness is ImageJ's default of 1: if that is wrong, pass --spacing."
            volume = replace(volume, notes=(note,))
    rulers = {
        axis: Ruler(
            step, facts.get(f"{axis}unit", facts["unit"]), 0 - facts.get(f"{axis}origin", 0) * step
        )
        for axis, step in zip("zyx", steps, strict=True)
        if step
    }
    return measured(volume, rulers, options)


def _caption_rows(page: Any) -> int:
    """Zeiss draws its data zone over the image, and does not say where. It has no noise."""
    band = stored_pixels(page, slice(page.imagelength * 3 // 4, None), slice(None))[0]
    is_drawn = np.array([1 < len(np.unique(row)) <= MOST_CAPTION_VALUES for row in band])
    is_noisy = np.array([len(np.unique(row)) > 2 * MOST_CAPTION_VALUES for row in band])
    top = int(is_drawn.argmax())
    is_caption = is_drawn.sum() >= FEWEST_CAPTION_ROWS and top > 2 and is_noisy[: top - 2].all()
    return len(band) - int(is_noisy.argmin()) if is_caption else 0
