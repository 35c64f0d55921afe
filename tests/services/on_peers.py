"""The manual's recipes for PoreSpy and TauFactor, and our thickness beside PoreSpy's."""

import re
from pathlib import Path

import numpy as np
import porespy
import pytest
from scipy import ndimage
from skimage.filters import threshold_otsu

import smapdask

from helpers import SHARED, needs_shared

MANUAL = Path(__file__).parents[2] / "docs/measure.md"


def test_the_recipes_leave_the_outside_out(tmp_path, monkeypatch):
    """Straight channels through a core conduct in proportion to the porosity."""
    y, x = np.ogrid[-32:32, -32:32]
    core, channels = y * y + x * x < 26**2, (y % 12 < 6) & (x % 12 < 6)
    image = np.random.default_rng(0).normal(np.where(channels, 60, 180), 5, (30, 64, 64))
    mask = np.pad(np.tile(core, (24, 1, 1)), ((3, 3), (0, 0), (0, 0)))
    monkeypatch.chdir(tmp_path)
    smapdask.segment(image, 2, mask=mask, preset="paper", output="phases.ome.zarr")
    found, porosity = {}, channels[core].mean()
    for recipe in re.findall(r"^```py\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL):
        exec(recipe, found)
    assert found["porosity"] == pytest.approx(porosity, 1e-3)
    assert found["diameters"].max() == 6
    assert found["tortuosity_factor"] == pytest.approx(1, 0.01)
    assert found["relative_diffusivity"] == pytest.approx(porosity, 0.01)
    for obvious in (found["pore"], found["labels"]):
        assert porespy.metrics.porosity(obvious) != pytest.approx(porosity, 0.1)


def berea():
    scan = np.load(SHARED / "data/volumes/berea_ct.npz")
    return (scan["truth"] == 0) & scan["mask"]


def bone():
    scan = np.asarray(smapdask.open_volume(SHARED / "data/formats/slices/bone_ct").data)
    return scan > threshold_otsu(scan)


@needs_shared
@pytest.mark.parametrize("scan", [berea, bone])
def test_thickness_is_within_5_percent_of_porespys_with_exact_radii(scan):
    inside = scan()
    radii = np.unique(ndimage.distance_transform_edt(inside).astype(np.float32)[inside])
    exact, default = (
        2 * porespy.filters.local_thickness(inside, **options)[inside].mean()
        for options in ({"method": "legacy", "sizes": radii}, {})
    )
    ours = smapdask.measure(inside, 1, only="thickness").thickness["mean"]
    print(f"| {scan.__name__} | {ours:.2f} | {exact:.2f} | {default:.2f} |")
    assert ours == pytest.approx(exact, 0.05)
