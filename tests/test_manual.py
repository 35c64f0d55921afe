"""Runs the manual's `sh` and `python` examples, and its pipeline file."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from smapdask.cli.main import build_parser, main

from helpers import easy_scan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    image, _ = easy_scan((24, 64, 64), (110, 160, 210), 12)
    y, x = np.ogrid[-32:32, -32:32]
    image = np.where(y * y + x * x < 28**2, image, easy_scan(image.shape, (20,), 5)[0])
    for name in ("scan", "day1", "day2", "scans"):
        (folder / name).mkdir()
    for z, plane in enumerate(image):
        for name in ("scan", "day1", "day2"):
            tifffile.imwrite(folder / name / f"{z}.tif", plane)
    for name in ("scan.tif", "scans/a.tif"):
        tifffile.imwrite(folder / name, image)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, scans, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(scans, tmp_path / "here"))
    for language, text in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(text, {})
        elif language == "yaml":
            Path("pipeline.yaml").write_text(text + "settle: 0\n")
            assert main(["run", "pipeline.yaml"]) == 0
        else:
            for program, *arguments in (shlex.split(line, True) for line in text.splitlines()):
                assert program in ("pip", "make") or main(arguments) == 0, arguments


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [title.lower().replace(" ", "-") for title in titles], page.name


def test_every_option_is_in_the_manual(capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["segment", "--help"])
    manual = "".join(page.read_text() for page in PAGES)
    options = set(re.findall(r"--[a-z-]+[a-z]", capsys.readouterr().out)) - {"--help"}
    assert [option for option in options if f"`{option}" not in manual] == []
