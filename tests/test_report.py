"""The tables, the report in a real browser, and the notebook's view."""

import base64
import csv
import html
import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import smapdask
from smapdask.cli.main import build_parser, main
from smapdask.io import layout
from smapdask.io.ome_labels import class_colour
from smapdask.job.documents import write_documents
from smapdask.report.repeat import command

import phantoms
from helpers import easy_scan

NAMES = ["<img src=x onerror=alert(1)>", '=1+1 "é" {{ 7 }} [b]']
FILE = "data/a <b>scan & $(more) 'é'.tif"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def documents(folder):
    names = (layout.SUMMARY, layout.REPORT, layout.PHASES, layout.INTERFACES, layout.PROFILES)
    return {name: (folder / name).read_bytes() for name in names}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    image, _ = easy_scan((20, 50, 400))
    mask = np.ones(image.shape, bool)
    mask[0] = False
    folder = tmp_path_factory.mktemp("report") / "out.zarr"
    found = smapdask.segment(
        image, names=NAMES, mask=mask, spacing=(10, 2, 2), unit="um", output=folder
    )
    found = replace(found, recipe={"input": FILE, "names": NAMES}, warnings=["Mind <i>this</i>."])
    write_documents(found, folder)
    return found


def chromium(webdriver, binary, driver):
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    for flag in (
        "--headless=new",
        "--no-sandbox",  # CI runs as root
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def firefox(webdriver, binary, driver):
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


BROWSERS = {"chromium": (chromium, "chromedriver"), "firefox-esr": (firefox, "geckodriver")}


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    start, driver = BROWSERS[request.param]
    if not all(programs := [shutil.which(request.param), shutil.which(driver)]):
        pytest.skip(f"{request.param} or {driver} is not installed")
    from selenium import webdriver

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with start(webdriver, *programs) as running:
            running.set_window_size(1200, 1500)
            yield running


@pytest.fixture
def page(browser, result):
    """Finds the visible elements of the report."""
    browser.get((result.path / layout.REPORT).as_uri())
    return lambda css: [e for e in browser.find_elements("css selector", css) if e.is_displayed()]


def click(page, text):
    next(label for label in page("label") if label.text == text).click()


def pixels(element):
    return imagecodecs.png_decode(element.screenshot_as_png)[3:-3, 3:-3, :3].astype(int)


def test_the_report_loads_nothing_and_runs_nothing(browser, page, result):
    if browser.name == "firefox":
        pytest.skip("only Chromium logs its requests")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = {e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")}
    assert {url for url in urls if not url.startswith(("data:", "chrome"))} == {browser.current_url}
    assert browser.get_log("browser") == []
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth > 0)")
    assert "<script" not in result.report()
    assert "default-src 'none'" in result.report()


def test_markup_stays_text_in_the_report(page, result):
    assert page("h1")[0].text == FILE.removeprefix("data/")
    assert [cell.text for cell in page("#phases td:first-child")] == NAMES
    assert page(".warnings li")[0].text == "Mind <i>this</i>."
    assert shlex.split(page("#command")[0].text)[2::3] == [
        f"{result.folder}/{FILE}",
        ",".join(NAMES),
    ]
    shown = [float(cell.text) / 100 for cell in page("#phases .main")]
    assert shown == pytest.approx(result.fractions, abs=1e-4)


def test_the_overlay_switches(page):
    def shown():
        """Below the masked slice and beside the frame: a whole plane, then its detail."""
        whole, detail = map(pixels, page(".picture > div")[2:4])
        return whole[len(whole) // 4 :, :100], detail[len(detail) // 4 :]

    overlay, outlined = shown()
    click(page, "Image")
    image, enlarged = shown()
    click(page, "Phases")
    phases = shown()[0]
    assert np.ptp(image, axis=2).max() == 0
    assert set(map(tuple, phases.reshape(-1, 3))) == {tuple(class_colour(k)) for k in (1, 2)}
    assert np.median(np.abs(overlay - (0.64 * image + 0.36 * phases))) < 2
    assert 0.02 < (outlined != enlarged).any(axis=2).mean() < 0.4


def test_the_scan_shows_dimmed_under_the_mask(page):
    assert "5.0% of the scan is left out" in page(".remarks")[0].text
    masked = pixels(page(".picture > div")[3])[4]
    assert (masked[:, 2] > masked[:, 1]).all()
    assert 20 < np.ptp(masked[:, 1]) < 120


def test_a_phone_shows_every_number_and_keeps_the_switches_in_view(browser, page, result, tmp_path):
    shutil.copy(result.path / layout.REPORT, tmp_path)
    frame = f'<iframe src="{layout.REPORT}" width="390" height="700" frameborder="0"></iframe>'
    (tmp_path / "phone.html").write_text(frame)  # a window cannot be that narrow
    browser.get((tmp_path / "phone.html").as_uri())
    browser.switch_to.frame(0)
    edges = (
        "return [...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect())"
    )
    assert max(box["right"] for box in browser.execute_script(edges, "td, pre, svg, label")) <= 390
    browser.execute_script("arguments[0].scrollIntoView(false)", page("#planes figure")[-1])
    assert all(0 <= box["top"] < 700 for box in browser.execute_script(edges, "#planes label"))


def test_the_planes_step_and_keep_their_proportions(page):
    def captions():
        return [caption.text for caption in page("figcaption")[::2]]

    assert captions() == ["xy at z = 10", "xz at y = 25", "yz at x = 200"]
    click(page, "1")
    assert captions() == ["xy at z = 2", "xz at y = 5", "yz at x = 40"]
    for picture, ruler, (width, height) in zip(
        page(".picture > div")[::2],
        page(".ruler")[::2],
        [(800, 100), (800, 200), (100, 200)],
        strict=True,
    ):
        scale, (length, unit) = picture.rect["width"] / width, ruler.text.split()
        assert picture.rect["height"] == pytest.approx(scale * height, abs=1.5)
        assert (ruler.rect["width"], unit) == (pytest.approx(scale * int(length), abs=1.5), "µm")


def test_the_histogram_has_a_log_axis(page):
    assert (len(page(".linear svg")), len(page(".log svg"))) == (1, 0)
    click(page, "Log")
    assert (len(page(".linear svg")), len(page(".log svg"))) == (0, 1)


def test_the_tables_agree_with_the_summary(result):
    summary = json.loads((result.path / layout.SUMMARY).read_bytes())
    phases, (pair,), slices = (
        rows_of(result.path / name) for name in (layout.PHASES, layout.INTERFACES, layout.PROFILES)
    )
    assert [row["name"] for row in phases] == [NAMES[0], "'" + NAMES[1]]
    assert pair["name_b"] == "'" + NAMES[1]
    bounds = [[float(row["fraction_low"]), float(row["fraction_high"])] for row in phases]
    assert bounds == summary["intervals"]
    assert [float(row["volume"]) for row in phases] == [40 * n for n in summary["voxels"]]
    assert (float(pair["area"]), pair["unit"]) == (summary["interfaces"][0]["area"], "micrometer")
    assert list(slices[0].values()) == ["0", "0.0", "0", "", ""]
    assert float(slices[3]["z"]) == 30
    assert float(slices[3]["fraction_2"]) == pytest.approx(np.mean(result.labels[3].compute() == 2))


def test_a_notebook_gets_the_middle_planes_and_no_style_sheet(result):
    text = result._repr_html_()
    assert not re.search(r"<(style|script|link|html|body|i>|img src=x)| (class|id)=", text)
    middle = imagecodecs.png_decode(base64.b64decode(re.findall(r'base64,([^"]*)', text)[1]))
    colours = np.array([class_colour(1), class_colour(2)])
    assert (middle[..., :3] == colours[np.asarray(result.labels)[10, :, 1::2] - 1]).all()


@pytest.mark.parametrize("options", [{}, {"method": "rjmcmc"}, {"preset": "paper"}])
def test_the_documents_do_not_depend_on_blocks(options, tmp_path):
    image, truth = easy_scan((20, 76, 80), greys=(70, 120, 170), noise=30)
    scribbles = truth * (np.indices(truth.shape).sum(axis=0) % 97 == 0).astype(np.uint8)
    for name, chunks, workers in (("whole", 1000, 1), ("blocks", 16, 3)):
        how = {"chunks": chunks, "workers": workers, "output": tmp_path / name}
        smapdask.segment(image, scribbles=scribbles, **how, **options)
    assert documents(tmp_path / "whole") == documents(tmp_path / "blocks")


def test_the_evidence_is_shown():
    found = smapdask.segment(phantoms.make("shaded", (64,) * 3)[0])
    text = found.report()
    for words in ("Inferred as 3", "s chains", "Shading, corrected", "for smooth shading"):
        assert words in text
    assert "Not converged after 3 passes" in replace(found, changes=[9, 4, 2]).report()


@pytest.mark.parametrize("shape", [(1, 9), (9, 1, 1), (2, 9, 9), (9, 1, 9), (3, 2000)])
@pytest.mark.parametrize("classes", [1, 2])
def test_any_small_image_has_a_report(shape, classes):
    image = (np.arange(np.prod(shape)).reshape(shape) > 4) * np.uint8(255)
    found = smapdask.segment(image, classes)
    text = re.sub(r'base64,[^"]*', "", found.report() + found._repr_html_())
    assert "class 1" in text
    assert not re.search(r"\b(nan|inf|None)\b", text)
    json.dumps(found.summary(), allow_nan=False)


@pytest.mark.parametrize("output", ["out.zarr", "out.tif"])
def test_the_command_shows_intervals_and_names_the_files(output, tmp_path, capsys):
    image = np.zeros((20, 30, 30), np.uint8)
    image[7] = 255
    zarr.create_array(tmp_path / "scan.zarr", data=image)
    line = ["segment", str(tmp_path / "scan.zarr"), str(tmp_path / output), "--classes", "2"]
    assert main([*line, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert "<h1>scan.zarr</h1>" in Path(printed["report"]).read_text("utf-8")
    assert smapdask.open_volume(printed["labels"]).shape == image.shape
    with open(printed["summary"]) as file:
        assert json.load(file)["intervals"] == printed["intervals"]
    assert main([*line, "--overwrite"]) == 0
    assert re.search(r"5\.000% +5\.000-5\.000%", capsys.readouterr().out)


@given(st.text(min_size=1), st.text(min_size=1).filter(lambda text: text != "--"))
def test_the_repeated_command_parses_back(source, mask):
    recipe = {"input": source, "mask": mask, "spacing": [2, 0.5, 0.5], "whole_chain": True}
    parsed = build_parser().parse_args(shlex.split(command(recipe, "out"))[1:])
    assert parsed.input in (source, "./" + source)
    assert (parsed.mask, parsed.spacing, parsed.whole_chain) == (mask, "2,0.5,0.5", True)


def test_a_crop_is_repeated_as_it_is_typed():
    recipe = {"input": "scan.tif", "crop": [[-8, None], [None, None], [10, 20]]}
    assert command(recipe, "out") == "smapdask segment scan.tif out --crop=-8:,:,10:20"


def test_a_rare_phase_and_every_channel_are_shown_where_the_file_has_them():
    image, _ = easy_scan((30, 70, 80), greys=(60, 120), noise=8)
    image[22:27, 50:60, 12:22] += 120 + 60 * (image[22:27, 50:60, 12:22] < 90).astype(np.uint8) - 10
    channels = np.stack([image, *np.random.default_rng(0).integers(0, 9, (4, *image.shape), "u1")])
    marks = np.digitize(image, [0, 90, 180]) * (np.arange(30) == 24)[:, None, None]
    found = smapdask.segment(
        channels, scribbles=marks, channel_axis=0, crop="10:,5:,:", preset="paper"
    )
    (label, picture), page = *found.exhibits.rare.items(), found.report()
    assert (label, (picture.labels == 3).sum()) == (3, pytest.approx(100, abs=5))
    assert re.search(r"class 3</b> at z = 2[2-6], x = 0.39, y = 30.69", page)
    assert (page.count("<b>Channel "), page.count("Histogram and")) == (5, 5)
    assert "at z = 20<" in page


def test_the_python_of_a_report_repeats_its_run():
    image, mask = easy_scan()[0], np.tri(40, 44)
    found = smapdask.segment(image, names=["it's", "b"], mask=mask, crop="2:,:,:", preset="paper")
    page, names = found.report(), {"image": image, "mask": mask}
    exec(html.unescape(page.split('id="python">')[1].split("<")[0]), names)
    assert names["result"].summary() == found.summary()
    assert 'id="command"' not in page
    assert "Bouman and M. Shapiro" in page


def test_the_counts_beside_the_chosen_one_are_shown_with_their_options():
    page = smapdask.segment(easy_scan(greys=(50, 120, 190))[0]).report()
    assert re.search(r"2 classes</b> +<code>--classes 2.*3 classes</b> \(chosen\)", page, re.DOTALL)
