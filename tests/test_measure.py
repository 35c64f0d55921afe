"""`smapdask measure`: its command, its files and its refusals."""

import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
import scatter
import tifffile
import zarr
from distributed import Client
from measured import table_of
from ome_zarr_models import open_ome_zarr
from test_memory import MEASURED

import smapdask
from smapdask import InputError
from smapdask.cli.main import main
from smapdask.runtime.progress import Progress

from helpers import easy_scan, files_in

MAPS = {"maps": "objects,thickness"}
NAME = "<i>pore</i> é"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    image, mask = easy_scan((20, 60, 140))[0], np.ones((60, 140), bool)
    mask[:5] = False
    output = tmp_path_factory.mktemp("segmented") / "labels.ome.zarr"
    options = {"mask": mask, "spacing": (3, 2, 2), "unit": "um", "preset": "paper"}
    return smapdask.segment(image, names=[NAME, "solid"], output=output, **options)


@pytest.fixture(scope="module")
def measured(result):
    return smapdask.measure(result, phase=NAME, output=result.path.with_name("measured"), **MAPS)


def test_the_command_writes_what_it_prints(result, measured, tmp_path, capsys):
    folder = tmp_path / "out"
    line = ["measure", str(result.path), str(folder), "--phase", "1", "--chunks", "16"]
    assert main([*line, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["table"] == str(folder / "objects.csv")
    assert (folder / "objects.csv").read_bytes() == (measured.path / "objects.csv").read_bytes()
    for key in ("objects", "percolates", "closed_fraction", "thickness", "fraction", "phase"):
        assert printed[key] == measured.summary()[key]
    assert json.loads((folder / "measured.json").read_text()).items() <= printed.items()
    assert main(["verify", str(folder)]) == 0
    assert main(line) == 2
    assert main([*line, "--overwrite", "--only", "objects"]) == 0
    assert f"Objects: {measured.objects}." in capsys.readouterr().out
    assert not (folder / "thickness.csv").exists()


def test_the_numbers_agree_with_the_result_and_each_other(result, measured):
    table, thickness = table_of(measured), measured.map("thickness").compute()
    assert measured.fraction == result.fractions[0]
    assert measured.open_fraction + measured.closed_fraction == pytest.approx(measured.fraction)
    assert table["volume"].sum() == pytest.approx(result.volumes[0])
    assert measured.interface == pytest.approx(result.interfaces[0, 1], 0.04)
    assert np.array_equal(thickness > 0, np.asarray(result.labels) == 1)
    values = thickness[thickness > 0].astype(float)
    assert measured.thickness["mean"] == pytest.approx(values.mean())
    assert measured.thickness["spread"] == pytest.approx(values.std())
    with (measured.path / "thickness.csv").open() as file:
        counts = [int(row["voxels"]) for row in csv.DictReader(file)]
    assert counts == np.histogram(values, measured.thickness["histogram"]["edges"])[0].tolist()


def test_the_maps_lie_on_the_labels(result, measured):
    for name in ("objects", "thickness"):
        path = measured.summary()[f"{name}_map"]
        open_ome_zarr(zarr.open_group(path, mode="r"))
        volume = smapdask.open_volume(path)
        assert (volume.level, volume.unit) == (result.volume.level, "micrometer")
        assert np.array_equal(zarr.open_array(f"{path}/1")[:], volume.data[:, ::2, ::2].compute())


def test_the_page_has_its_charts_and_keeps_names_as_text(measured):
    page = (measured.path / "report.html").read_text("utf-8")
    assert page.count("<svg") == 4
    assert "Local thickness (µm)" in page
    assert "&lt;i&gt;pore" in page
    assert "<i>" not in page


def test_it_is_a_function_whatever_was_imported():
    code = "import smapdask.measure.interfaces, smapdask; assert callable(smapdask.measure)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_label_0_is_outside_unless_the_image_is_binary():
    labels = np.zeros((8, 8, 8), np.uint8)
    labels[2:4, 2:4, 2:4] = 255

    def fractions(phase, **options):
        found = smapdask.measure(labels, phase, only="objects", **options)
        return found.fraction, found.closed_fraction

    assert fractions(255) == (8 / 512, 8 / 512)
    assert fractions(0) == (504 / 512, 0)
    assert fractions(255, outside=0) == (1, 0)
    labels[7] = 1
    assert fractions(255) == (8 / 72, 0)
    assert fractions(255, outside="none") == (8 / 512, 8 / 512)
    assert fractions("1,255", outside="none") == (72 / 512, 8 / 512)


def test_an_absent_or_all_filling_phase_is_still_measured(result, tmp_path):
    labels, crop = np.asarray(result.labels), None
    for z, y, x in np.argwhere(labels == 2):
        if (labels[z : z + 2, y : y + 2, x : x + 2] == 2).all():
            crop = [(z, z + 2), (y, y + 2), (x, x + 2)]
            break
    absent = smapdask.measure(result, NAME, crop=crop, **MAPS)
    assert (absent.objects, absent.fraction, absent.thickness["mean"]) == (0, 0, None)
    assert (absent.path / "objects.csv").read_text().startswith("object,voxels,")
    full = smapdask.measure(result, "solid", crop=crop, **MAPS)
    assert (full.objects, full.percolates, full.thickness["mean"]) == (1, [True] * 3, None)
    assert "fills the image" in full.warnings[0]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (None, {"phase": "air"}, "no phase 'air': choose from 1 .* 2 .solid"),
        (None, {"phase": 3}, "no phase '3'"),
        (None, {"phase": ""}, "phase must be"),
        (None, {"connectivity": 18}, "must be 6 .* or 26"),
        (None, {"only": "pores"}, "only must name"),
        (None, {"outside": 1}, "both the phase and the outside"),
        (None, {"memory": "100MB"}, "needs at least"),
        (np.full((4, 4, 4), 2), {}, "no voxel has label 1: the labels run from 2 to 2"),
        (np.full((4, 4, 4), 1), {"phase": "pore"}, "no names"),
        (np.full((4, 4, 4), 0.5), {}, "whole numbers"),
        (np.ones((4, 4, 3)), {"channel_axis": 2}, "3 channels"),
    ],
)
def test_refusals_leave_nothing(labels, options, message, result, tmp_path):
    source = result if labels is None else labels
    with pytest.raises(InputError, match=message):
        smapdask.measure(source, **{"phase": 1} | options, output=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_segmentation_is_never_replaced_by_measurements(result):
    with pytest.raises(InputError, match="holds a segmentation"):
        smapdask.measure(np.eye(4), 1, output=result.path, overwrite=True)


class StopAt(Progress):
    def __init__(self, description=None):
        self.description, self.work, self.notes = description, {}, []

    def note(self, message):
        self.notes.append(message)

    def step(self, description, total=None):
        if description == self.description:
            raise KeyboardInterrupt
        self.work[description] = total
        return super().step(description, total)


@pytest.mark.parametrize("damaged", [None, "whole/0", "balls-1/inner-0-0-0"])
def test_a_stopped_run_resumes_to_the_same_bytes(damaged, result, measured, tmp_path):
    options = {"phase": NAME, "output": tmp_path / "out", **MAPS}
    stop = "Measuring thickness" if damaged and "balls" in damaged else "Writing the table"
    with pytest.raises(KeyboardInterrupt):
        smapdask.measure(result, progress=StopAt(stop), **options)
    assert main(["verify", str(tmp_path / "out")]) == 1
    if damaged:
        (file,) = tmp_path.rglob(damaged)
        content = bytearray(file.read_bytes())
        content[40] ^= 1
        file.write_bytes(content)
    smapdask.measure(result, progress=(second := StopAt()), **options)
    assert files_in(tmp_path / "out") == files_in(measured.path)
    assert bool(second.work["Fitting balls"]) == bool(damaged)


def test_a_cluster_gives_the_same_table_and_numbers(result, measured, cluster):
    with Client(cluster):
        found = smapdask.measure(result, NAME, chunks=52)
    assert (found.path / "objects.csv").read_bytes() == (measured.path / "objects.csv").read_bytes()
    assert (found.thickness, found.scatter) == (measured.thickness, measured.scatter)


def test_the_folder_may_be_on_s3(result, measured, s3):
    found = smapdask.measure(
        result, NAME, output="s3://scans/measured", maps="objects", ome_version="0.4"
    )
    assert s3.exists("scans/measured/objects.ome.zarr/.zattrs")
    assert s3.cat("scans/measured/objects.csv") == (measured.path / "objects.csv").read_bytes()
    assert found.map("objects").max().compute() == measured.objects


def test_labels_that_differ_from_their_summary_are_doubted(tmp_path):
    path = tmp_path / "labels.tif"
    smapdask.segment(easy_scan()[0], 2, preset="paper", output=path)
    assert not any("verify" in each for each in smapdask.measure(path, 1, only="objects").warnings)
    labels = tifffile.imread(path)
    labels[0] = 0
    tifffile.imwrite(path, labels)
    assert "smapdask verify" in smapdask.measure(path, 1, only="objects").warnings[0]


def test_boxes_are_numpys_for_any_blocks():
    labels = np.random.default_rng(0).integers(1, 3, (70, 96, 133), np.uint8)
    labels[:, :, :32] = 0
    found = smapdask.measure(labels, 1, only="scatter", workers=1).scatter
    assert smapdask.measure(labels, 1, only="scatter", workers=4, chunks=20).scatter == found
    assert [each["shape"][0] for each in found["boxes"]] == [4, 8, 16, 32]
    for each in found["boxes"]:
        edge, inside = each["shape"][0], labels[:, :, 32:] == 1
        z, y, x = np.floor_divide(inside.shape, edge)
        boxes = inside[: z * edge, : y * edge, : x * edge].reshape(z, edge, y, edge, x, edge)
        fractions = boxes.mean(axis=(1, 3, 5))
        assert each["boxes"] == fractions.size
        assert each["deviation"] == pytest.approx(fractions.std(ddof=1), 1e-4)


def test_the_size_error_is_the_scatter_among_specimens_and_grows_with_a_gradient():
    random, count = np.random.default_rng(0), 300
    specimens = [scatter.specimen(random, (1, 160, 160), 2, 0.3) for _ in range(count)]
    true = np.std([np.mean(each == 1) for each in specimens])
    errors = [smapdask.measure(each, 1, only="scatter").scatter["error"] for each in specimens[:9]]
    # One estimate scatters by 30%, so the mean of nine by 10%; the truth is known to 4%.
    assert np.mean(errors) == pytest.approx(true, 0.25)
    specimens[0][:, :80] = 2
    uneven = smapdask.measure(specimens[0], 1, only="scatter")
    assert uneven.scatter["error"] > 3 * true
    assert "uneven" in uneven.warnings[0]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_least_memory_that_is_accepted_is_enough_for_a_chessboard(tmp_path, capsys):
    """No image has more objects or balls."""
    labels = np.indices((60, 130, 260), np.uint8).sum(axis=0, dtype=np.uint8) % 2 + 1
    labels[:, :, 130:] = 2
    np.save(tmp_path / "labels.npy", labels)
    line = ["measure", str(tmp_path / "labels.npy"), str(tmp_path / "out"), "--phase", "1"]
    assert main([*line, "--memory", "1MB"]) == 2
    least = int(re.search(r"at least (\d+) MB", capsys.readouterr().err)[1]) + 1
    line = [sys.executable, "-c", MEASURED, *line, "--memory", f"{least}MB"]
    printed = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert f"Objects: {np.count_nonzero(labels == 1):,}." in printed
    assert int(re.search(r"VmHWM:\s+(\d+)", printed)[1]) * 1024 < least * 1e6
