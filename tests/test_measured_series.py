"""The `measure` key of a pipeline file."""

import shutil

import pytest
from test_pipelines import Lab

import smapdask

NAMES = {"names": ["pore", "solid"]}


@pytest.fixture
def lab(tmp_path, capsys):
    lab = Lab(tmp_path, capsys)
    lab.scan("a.tif")
    return lab


def measured_at(lab, name="a"):
    return (lab.folder / f"results/{name}.zarr.measured/measured.json").stat().st_mtime_ns


def test_results_are_measured_once_and_their_numbers_join_the_table(lab):
    lab.configure(NAMES)
    lab.run()
    lab.scan("b.tif", 1)
    lab.configure(NAMES, measure={"phase": "pore"}, inputs=["scans/*", "results/*"])
    lab.run("--dry-run")
    assert not list(lab.folder.glob("results/*.measured"))
    assert lab.run() == {"a": "finished", "b": "segmented"}
    for name, (pore, solid) in zip("ab", (lab.rows()[:2], lab.rows()[2:]), strict=True):
        found = smapdask.measure(lab.folder / f"results/{name}.zarr", "pore")
        assert int(pore["objects"]) == found.objects
        assert float(pore["closed_fraction"]) == found.closed_fraction
        assert float(pore["thickness_mean"]) == found.thickness["mean"]
        assert pore["percolates_x"] == str(found.percolates[2])
        assert solid["objects"] == ""
    before = measured_at(lab)
    assert lab.run() == {"a": "finished", "b": "finished"}
    assert measured_at(lab) == before
    lab.configure(NAMES)
    lab.run()
    assert "objects" not in lab.rows()[0]


def test_other_options_or_another_result_are_measured_again(lab):
    lab.configure(measure={"phase": 1, "only": "objects"})
    lab.run()
    assert lab.rows()[0]["thickness_mean"] == ""
    lab.configure(measure={"phase": 2, "only": ["objects"], "connectivity": 26})
    lab.run()
    assert [row["measured_phase"] for row in lab.rows()] == ["", "class 2"]
    shutil.rmtree(lab.folder / "results/a.zarr")
    lab.scan("a.tif", 3)
    lab.run()
    row = lab.rows()[1]
    shares = float(row["open_fraction"]) + float(row["closed_fraction"])
    assert shares == pytest.approx(float(row["fraction"]))


def test_a_phase_that_cannot_be_measured_fails_but_keeps_its_fractions(lab):
    lab.configure(measure={"phase": 5})
    for _ in range(2):
        assert lab.run(status=1) == {"a": "failed"}
        assert "no phase '5'" in lab.errors
        assert lab.listed() == ["a"]


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ({"connectivity": 6}, "measure needs the key phase"),
        ({"phase": "air"}, "not among segment.names"),
        ({"phase": 1, "connectivity": 8}, "connectivity must be"),
        ({"phases": 1}, "did you mean phase?"),
    ],
)
def test_a_wrong_key_is_refused_before_any_work(lab, measure, message):
    lab.configure(NAMES, measure=measure)
    lab.run(status=2)
    assert message in lab.errors
    assert not (lab.folder / "results").exists()
