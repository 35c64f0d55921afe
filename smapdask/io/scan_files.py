"""Opens an image with the mask and scribbles that go with it."""

from typing import Any

import numpy as np

from smapdask.errors import InputError
from smapdask.io.formats import open_volume
from smapdask.read_options import ReadOptions
from smapdask.volume import Volume


def open_scan(
    image: Any, mask: Any, scribbles: Any, options: ReadOptions
) -> tuple[Volume, Volume | None, Volume | None]:
    volume = open_volume(
        image, channel_axis=options.channel_axis, spacing=options.spacing, unit=options.unit
    )
    region, marks = (None if each is None else open_volume(each) for each in (mask, scribbles))
    if region and region.shape == (1, *volume.shape[1:]):
        plane = region.read(region.whole)
        whole = np.broadcast_to(plane, (len(plane), *volume.shape))
        region = Volume(whole, "czyx", sources=region.sources)
    for name, other in (("mask's", region), ("scribbles'", marks)):
        if other and other.shape != volume.shape:
            raise InputError(f"the {name} shape {other.shape} is not the image's {volume.shape}")
    if marks and marks.channels > 1:
        raise InputError("the scribbles are in colour: save them as the numbers 0, 1, 2, ...")
    return volume, region, marks
