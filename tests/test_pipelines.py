import csv
import json
import os
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from distributed import Client

import smapdask
from smapdask.batch import fingerprints
from smapdask.batch.series import run_pipeline
from smapdask.cli.main import main
from smapdask.io.places import place
from smapdask.runtime.progress import Progress

from helpers import easy_scan, files_in, labels_of

EXAMPLES = Path(__file__).parents[1] / "pipelines"
SHAPE = (12, 24, 28)
DEFAULTS = {
    "inputs": "scans/*",
    "output": "results/{name}.zarr",
    "table": "results/fractions.csv",
    "settle": 0,
}


class Lab:
    """A folder with scans and a pipeline file."""

    def __init__(self, folder, capsys):
        self.folder, self.capsys = folder, capsys
        (folder / "scans").mkdir()
        self.configure()

    def configure(self, segment=None, **keys):
        options = {"classes": 2, "preset": "paper", **(segment or {})}
        keys = {**DEFAULTS, **keys, "segment": options}
        (self.folder / "pipeline.yaml").write_text(json.dumps(keys))

    def scan(self, name, seed=0):
        image, path = easy_scan(SHAPE, seed=seed)[0], self.folder / "scans" / name
        if path.suffix == ".tif":
            path.parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(path, image)
        else:
            path.mkdir(parents=True)
            for z, plane in enumerate(image):
                tifffile.imwrite(path / f"slice{z}.tif", plane)
        return path

    def run(self, *flags, status=0):
        self.capsys.readouterr()
        found = main(["run", str(self.folder / "pipeline.yaml"), "--json", *flags])
        out, self.errors = self.capsys.readouterr()
        assert found == status, self.errors
        return out and {scan["scan"]: scan["state"] for scan in json.loads(out)["scans"]}

    def rows(self):
        with (self.folder / "results/fractions.csv").open(encoding="utf-8-sig") as table:
            return list(csv.DictReader(table))

    def listed(self):
        return [row["scan"] for row in self.rows() if row["class"] == "1"]


class Meanwhile(Progress):
    """Acts once, at the first step of a segmentation."""

    def __init__(self, act):
        self.acts = [act]

    def step(self, description, total=None):
        while self.acts:
            self.acts.pop()()
        return super().step(description, total)


@pytest.fixture
def lab(tmp_path, capsys):
    (tmp_path / "lab [1] {name}").mkdir()
    return Lab(tmp_path / "lab [1] {name}", capsys)


@contextmanager
def repeating(act):
    stop = threading.Event()

    def loop():
        while not stop.wait(0.01):
            act()

    (thread := threading.Thread(target=loop)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_the_basic_example_segments_new_scans_once(lab, capsys):
    shutil.copy(EXAMPLES / "basic.yaml", lab.folder / "pipeline.yaml")
    image = tifffile.imread(lab.scan("a.tif"))
    assert main(["run", str(lab.folder / "pipeline.yaml")]) == 0
    assert "1 segmented" in capsys.readouterr().out
    labels = zarr.open_array(lab.folder / "results/a.ome.zarr/0")[:]
    assert (labels == labels_of(image, 2)).all()
    summary = json.loads((lab.folder / "results/a.ome.zarr/summary.json").read_text())
    for k, row in enumerate(lab.rows()):
        assert float(row["fraction"]) == (labels == k + 1).mean()
        assert [float(row["fraction_low"]), float(row["fraction_high"])] == summary["intervals"][k]
    times = {path: path.stat().st_mtime_ns for path in lab.folder.rglob("*.[jc]s*")}
    assert lab.run() == {"a": "finished"}
    assert times == {path: path.stat().st_mtime_ns for path in times}


def test_one_corrupt_scan_of_ten_does_not_stop_the_others(lab):
    paths = [lab.scan(f"s{n}.tif", n) for n in range(1, 11)]
    whole = paths[2].read_bytes()
    paths[2].write_bytes(whole[: len(whole) // 2])
    states = lab.run(status=1)
    assert states.pop("s3") == "failed"
    assert "s3.tif" in lab.errors
    assert set(states.values()) == {"segmented"}
    assert lab.listed() == [f"s{n}" for n in (1, 2, 4, 5, 6, 7, 8, 9, 10)]
    paths[2].write_bytes(whole)
    assert [name for name, state in lab.run().items() if state != "finished"] == ["s3"]
    assert len(lab.listed()) == 10


def test_scans_that_are_being_written_wait_and_one_just_copied_does_not(lab):
    lab.configure(settle="0.2s")
    lab.scan("copied.tif")
    (lab.folder / "scans/empty").mkdir()
    growing, folder, paused = lab.scan("growing.tif"), lab.scan("folder"), lab.scan("paused.tif")
    whole = growing.read_bytes()

    def write():
        count = len(list(folder.iterdir()))
        shutil.copy2(folder / "slice0.tif", folder / f"slice{count}.tif")
        growing.write_bytes(whole[:count])
        os.utime(growing, (0, 0))

    with repeating(write), paused.open("ab"):
        states = lab.run()
    assert states == dict.fromkeys(states, "waiting") | {"copied": "segmented"}
    assert len(states) == 5
    growing.write_bytes(whole)
    states = lab.run()
    assert [states[name] for name in ("growing", "folder", "paused")] == ["segmented"] * 3


def test_a_folder_waits_between_slices_that_come_slowly(lab):
    lab.configure(settle="10ms")
    (folder := lab.folder / "scans/slow").mkdir()
    for z in range(3):
        time.sleep(0.7 if z else 0)
        tifffile.imwrite(folder / f"{z}.tif", easy_scan(SHAPE)[0][z])
    assert lab.run() == {"slow": "waiting"}


def test_a_scan_that_changes_while_it_is_read_waits(lab):
    folder = lab.scan("a")
    grow = Meanwhile(lambda: shutil.copy(folder / "slice0.tif", folder / "slice12.tif"))
    run = run_pipeline(lab.folder / "pipeline.yaml", progress=grow)
    assert [item.state for item in run.items] == ["waiting"]
    assert lab.listed() == []
    assert lab.run() == {"a": "segmented"}
    assert zarr.open_array(lab.folder / "results/a.zarr/0").shape[0] == 13


def test_no_cluster_is_sought_for_a_scan_that_cannot_be_opened(lab):
    (lab.folder / "cluster.yaml").write_text("local: {local-directory: /dev/null/x}")
    lab.configure({"cluster": "cluster.yaml", "mask": "masks/{name}.tif"})
    lab.scan("a.tif")
    assert lab.run("--dry-run") == lab.run(status=1) == {"a": "failed"}
    assert "its mask" in lab.errors


def test_a_dry_run_writes_nothing(lab):
    lab.configure(**{"series-model": "model.json"})
    lab.scan("a.tif")
    before = sorted(lab.folder.rglob("*"))
    assert lab.run("--dry-run") == {"a": "new"}
    assert sorted(lab.folder.rglob("*")) == before
    lab.run()
    lab.scan("b.tif")
    (lab.folder / "scans/a.tif").chmod(0o600)
    before = files_in(lab.folder)
    assert lab.run("--dry-run") == {"a": "finished", "b": "new"}
    assert files_in(lab.folder) == before


def test_a_changed_scan_or_option_is_neither_listed_nor_destroyed_unasked(lab):
    path, _ = lab.scan("a.tif"), lab.scan("b.tif")
    lab.run()
    before, status = files_in(lab.folder / "results/a.zarr"), path.stat()
    lab.scan("a.tif", seed=5)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert lab.run(status=1) == {"a": "outdated", "b": "finished"}
    assert "the scan has changed" in lab.errors
    assert lab.listed() == ["b"]
    assert files_in(lab.folder / "results/a.zarr") == before
    lab.configure({"overwrite": True, "chunks": 32, "memory": "2 GB"})
    assert lab.run() == {"a": "segmented", "b": "finished"}
    assert lab.run() == {"a": "finished", "b": "finished"}
    lab.configure({"classes": 3})
    assert set(lab.run(status=1).values()) == {"outdated"}
    assert "another classes" in lab.errors
    assert lab.listed() == []


def test_results_outlast_a_copy_of_the_tree_and_the_removal_of_their_scans(lab, tmp_path):
    lab.scan("a.tif"), lab.scan("b")
    lab.run()
    rows = lab.rows()
    lab.folder = shutil.copytree(lab.folder, tmp_path / "copy", copy_function=shutil.copy)
    (lab.folder / "scans/b/Thumbs.db").write_text("?")
    (lab.folder / "scans/a.tif").unlink()
    (lab.folder / "results/fractions.csv").unlink()
    assert lab.run() == {"a": "finished", "b": "finished"}
    assert lab.rows() == rows


def test_a_scan_too_large_to_read_again_is_judged_by_a_sample_and_its_time(tmp_path):
    path = tmp_path / "scan.raw"
    with path.open("wb") as file:
        file.truncate(4 * fingerprints.SAMPLE_BYTES)
    os.utime(path, (1000, 1000))
    mark = fingerprints.Fingerprint.of(path)
    path.chmod(0o600)
    assert mark.renewed(path)
    path.touch()
    assert not mark.renewed(path)
    with path.open("r+b") as file:
        file.seek(fingerprints.SAMPLE_BYTES)
        file.write(b"x" * (1 << 20))
    os.utime(path, (1000, 1000))
    assert not mark.renewed(path)


def test_two_scans_of_one_name_are_refused_or_told_apart_by_folder(lab):
    for name in ("mon/a.tif", "tue/a.tif", "tue/b.ome.tif"):
        lab.scan(name)
    lab.configure(inputs="scans/**/*.tif")
    assert lab.run(status=1) == {"a": "failed", "b": "segmented"}
    assert "both give" in lab.errors
    lab.configure(inputs="scans/*/*.tif", output="results/{folder}/{name}.zarr")
    assert list(lab.run()) == ["mon/a", "tue/a", "tue/b"]


@pytest.mark.parametrize("output", ["{name}_labels.tif", "{name}.ome.zarr", "out/{name}.nii.gz"])
def test_outputs_masks_and_strays_are_not_taken_for_scans(output, lab):
    lab.configure({"mask": "scans/{name}_mask.tif"}, output=f"scans/{output}", exclude="*.log")
    lab.scan("a.tif")
    mask = np.broadcast_to(np.arange(SHAPE[2]) > 5, SHAPE).astype(np.uint8)
    tifffile.imwrite(lab.folder / "scans/a_mask.tif", mask)
    for stray in ("._a.tif", "Thumbs.db", "b.tif.part", "a.log"):
        (lab.folder / "scans" / stray).write_text("?")
    assert lab.run() == {"a": "segmented"}
    assert sum(int(row["voxels"]) for row in lab.rows()) == mask.sum()
    assert lab.run() == {"a": "finished"}
    tifffile.imwrite(lab.folder / "scans/a_mask.tif", 1 - mask)
    assert lab.run(status=1) == {"a": "outdated"}
    assert "the mask has changed" in lab.errors


def test_an_output_that_is_its_scan_fails(lab):
    lab.configure(output="scans/{name}.tif")
    before = lab.scan("a.tif").read_bytes()
    assert lab.run(status=1) == {"a": "failed"}
    assert (lab.folder / "scans/a.tif").read_bytes() == before


def test_a_run_that_overlaps_another_does_nothing(lab):
    lab.scan("a.tif"), lab.scan("b.tif")
    second = []
    overlap = Meanwhile(lambda: second.append(lab.run()))
    first = run_pipeline(lab.folder / "pipeline.yaml", progress=overlap)
    assert second == [{}]
    assert [item.state for item in first.items] == ["segmented"] * 2


def test_a_scan_that_keeps_taking_the_run_down_goes_last(lab):
    class Notes(Progress):
        said = ""

        def note(self, message):
            self.said += message

    lab.scan("a.tif"), lab.scan("b.tif")
    for _ in range(2):
        with pytest.raises(SystemExit):
            run_pipeline(lab.folder / "pipeline.yaml", progress=Meanwhile(sys.exit))
    run_pipeline(lab.folder / "pipeline.yaml", progress=(notes := Notes()))
    assert "Segmenting b (1 of 2)" in notes.said
    assert lab.listed() == ["a", "b"]


@pytest.mark.parametrize("options", [{"preset": "default"}, {"method": "rjmcmc", "names": "x,y"}])
def test_one_model_serves_the_series_and_outlives_its_first_scan(options, lab):
    keys = {"series-model": "model.json"}
    lab.configure(options, **keys)
    first, _ = lab.scan("t2.tif", 2), lab.scan("t10.tif", 10)
    lab.run()
    model = lab.folder / "model.json"
    fitted = model.read_bytes()
    assert fitted == (lab.folder / "results/t2.zarr/model.json").read_bytes()
    first.unlink()
    shutil.rmtree(lab.folder / "results/t2.zarr")
    late = lab.scan("t1.tif", 1)
    assert lab.run() == {"t1": "segmented", "t10": "finished"}
    assert model.read_bytes() == fitted
    expected = labels_of(late, model=model, **{"preset": "paper", **options})
    assert (zarr.open_array(lab.folder / "results/t1.zarr/0")[:] == expected).all()

    lab.configure(options | {"seed": 1}, **keys)
    lab.run(status=2)
    assert "was fitted with another seed" in lab.errors
    lab.configure(options, **keys)
    smapdask.segment(late, 2, preset="paper").model.save(model)
    assert set(lab.run(status=1).values()) == {"outdated"}


def test_a_run_killed_as_its_result_appears_has_lost_nothing(lab):
    lab.configure(**{"series-model": "model.json"})
    lab.scan("a.tif")
    early = {}
    look = Meanwhile(lambda: early.update(files_in(lab.folder / "results/.smapdask-run")))
    run_pipeline(lab.folder / "pipeline.yaml", progress=look)
    model = (lab.folder / "model.json").read_bytes()
    (lab.folder / "model.json").unlink()
    for name, content in early.items():
        (lab.folder / "results/.smapdask-run" / name).write_bytes(content)
    assert lab.run() == {"a": "finished"}
    assert (lab.folder / "model.json").read_bytes() == model


def test_a_result_made_by_hand_is_kept_and_flagged(lab):
    smapdask.segment(lab.scan("a.tif"), 3, preset="paper", output=lab.folder / "results/a.zarr")
    assert lab.run() == {"a": "finished"}
    assert ["did not make" in row["warnings"] for row in lab.rows()] == [True] * 3


def test_names_stay_text_in_the_table_and_another_table_is_kept(lab):
    lab.configure({"names": ["=1+1", 'grès, "fin"']})
    lab.scan("@é 1.5mm.tif")
    lab.run()
    assert [(row["scan"], row["name"]) for row in lab.rows()] == [
        ("'@é 1.5mm", "'=1+1"),
        ("'@é 1.5mm", 'grès, "fin"'),
    ]
    (lab.folder / "results/fractions.csv").write_text("my,own\n1,2\n")
    lab.run(status=2)
    assert lab.rows() == [{"my": "1", "own": "2"}]


def test_the_series_runs_on_its_scheduler(lab, cluster):
    lab.configure({"scheduler": cluster.scheduler_address})
    path = lab.scan("a.tif")
    assert lab.run() == {"a": "segmented"}
    labels = zarr.open_array(lab.folder / "results/a.zarr/0")[:]
    assert (labels == labels_of(path, 2, preset="paper")).all()
    with Client(cluster) as client:
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 3


def test_the_series_example_holds_back_fresh_scans(lab):
    shutil.copy(EXAMPLES / "series.yaml", lab.folder / "pipeline.yaml")
    lab.scan("day1/recon")
    (lab.folder / "masks").mkdir()
    tifffile.imwrite(lab.folder / "masks/day1.tif", np.ones(SHAPE, np.uint8))
    assert lab.run() == {"day1": "waiting"}
    text = (EXAMPLES / "series.yaml").read_text()
    (lab.folder / "pipeline.yaml").write_text(text.replace("10m", "0"))
    assert lab.run() == {"day1": "segmented"}
    assert [row["name"] for row in lab.rows()] == ["pore", "solid"]


@pytest.mark.usefixtures("s3")
def test_scans_and_results_in_a_bucket(lab):
    series = place("s3://scans/series")
    image = easy_scan(SHAPE)[0]
    (series / "scans/a.tif").write_bytes(lab.scan("a.tif").read_bytes())
    zarr.create_array(f"{series}/scans/b.zarr", data=image)
    text = (EXAMPLES / "s3.yaml").read_text().replace("s3://my-bucket", str(series))
    text = text.replace("*.zarr", "*") + "  preset: paper\nsettle: 10ms\n"
    text = text.replace("/results/", "/results [1]/")
    (lab.folder / "pipeline.yaml").write_text(text)
    assert lab.run() == {"a": "segmented", "b": "segmented"}
    assert lab.run() == {"a": "finished", "b": "finished"}
    labels = zarr.open_array(f"{series}/results [1]/b.ome.zarr/0")[:]
    assert (labels == labels_of(image, 2, preset="paper")).all()
    assert len((series / "results [1]/fractions.csv").read_text().splitlines()) == 5
    (series / "scans/a.tif").write_bytes(lab.scan("a.tif", seed=1).read_bytes())
    assert lab.run(status=1) == {"a": "outdated", "b": "finished"}


def test_a_renamed_scan_is_listed_once(lab):
    first = lab.scan("a.tif")
    lab.scan("c.tif", seed=1)
    lab.run()
    second = first.rename(first.with_name("b.tif"))
    assert lab.run() == {"b": "segmented", "c": "finished"}
    assert lab.listed() == ["b", "c"]
    second.rename(first)
    assert lab.run() == {"a": "finished", "c": "finished"}
    first.unlink()
    lab.run()
    assert lab.listed() == ["a", "c"]


def test_a_table_that_is_open_in_a_spreadsheet_does_not_stop_the_run(lab, monkeypatch):
    lab.scan("a.tif")
    lab.run()
    lab.scan("b.tif", seed=1)
    replace = Path.replace

    def as_on_windows(new, old):
        if old.suffix == ".csv":
            raise PermissionError(13, "Access is denied")
        return replace(new, old)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert lab.run() == {"a": "finished", "b": "segmented"}
    assert "open in another program" in lab.errors
    assert not list(lab.folder.rglob("*.partial"))
    lab.run()
    assert lab.listed() == ["a", "b"]


def test_settle_counts_from_the_last_write_and_not_from_creation(lab, monkeypatch):
    now, scan = time.time(), lab.scan("a.tif")
    os.utime(scan, (now + 3600,) * 2)  # so st_ctime is an hour before it, as on Windows
    lab.configure(settle="10m")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    for later, state in ((3700, "waiting"), (4300, "segmented")):
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        assert lab.run() == {"a": state}


def test_the_page_shows_the_fractions_and_replaces_only_itself(lab):
    lab.scan("a <b>.tif")
    lab.run()
    page = lab.folder / "results/fractions.html"
    assert "a &lt;b&gt;" in page.read_text("utf-8")
    assert f"{100 * float(lab.rows()[0]['fraction']):.1f}"[:-1] in page.read_text("utf-8")
    page.write_text("my own")
    lab.scan("b.tif", seed=1)
    lab.run()
    assert (page.read_text(), lab.listed()) == ("my own", ["a <b>", "b"])
