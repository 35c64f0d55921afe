"""Joining classes into phases by names and marks, and the sparse ways to give marks."""

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import smapdask
from smapdask.cli.main import main
from smapdask.config.read_options import ReadOptions
from smapdask.fit.phases import padded
from smapdask.fit.sample import draw_sample
from smapdask.io.marks.points import write_points
from smapdask.io.scan_files import open_scan
from smapdask.runtime.runner import Runner
from smapdask.scanner.scan import Scan

import phantoms
from helpers import easy_scan, labels_of

POINTS = "index,axis-0,axis-1,axis-2,class\n0,1.0,2.2,3.6,1\n1,4.0,5.5,0.25,7\n"
MARKED = {(1, 2, 4): 1, (4, 6, 0): 2}


def marks_in(source, image=None, **options):
    image = np.zeros((6, 8, 9), np.uint8) if image is None else image
    volume = open_scan(image, None, source, ReadOptions(**options))[2]
    marks = volume.read(volume.whole)[0]
    return {tuple(site): marks[*site] for site in np.argwhere(marks).tolist()}


@pytest.fixture(scope="module")
def three():
    image, truth = easy_scan(greys=(50, 120, 190), noise=20)
    return image, truth, smapdask.segment(image, 3, probabilities=True)


def test_a_repeated_name_joins_classes(three, tmp_path):
    image, _, apart = three
    joined = smapdask.segment(image, names="rim,core,rim", probabilities=True, chunks=16)
    labels, chances = apart.labels.compute(), apart.probabilities.compute()
    assert (joined.classes, joined.names) == (2, ("rim", "core"))
    assert (joined.labels.compute() == 1 + (labels == 2)).all()
    assert joined.probabilities[0].compute() == pytest.approx(chances[0] + chances[2], abs=1e-6)
    assert joined.interfaces[0, 1] == pytest.approx(apart.interfaces[1].sum())
    assert joined.means[0, 0] == pytest.approx(image[labels != 2].mean())
    joined.model.save(tmp_path / "model.json")
    again = smapdask.segment(image, model=tmp_path / "model.json", names=["a", "b"])
    assert (again.fractions, again.names) == (joined.fractions, ("a", "b"))


def test_names_and_marks_regroup_a_saved_model(three):
    image, truth, apart = three
    expected, marks = 1 + (apart.labels.compute() == 3), np.zeros_like(truth)
    assert (labels_of(image, model=apart.model, names="pore,pore,solid") == expected).all()
    marks[12, ::4] = np.take([0, 40, 40, 255], truth[12, ::4])
    assert (labels_of(image, model=apart.model, scribbles=marks) != expected).mean() < 1e-3
    marks[truth == 1] = 0
    assert "No mark lies" in smapdask.segment(image, model=apart.model, scribbles=marks).warnings[0]


def test_400_points_join_six_greys_into_two_phases(tmp_path):
    image, truth = phantoms.make("grains", (56, 64, 64), 11)
    phases, sites = 1 + truth % 2, np.random.default_rng(0).integers(0, 56, (400, 3))
    write_points(tmp_path / "points.csv", np.column_stack([sites, phases[*sites.T]]))
    result = smapdask.segment(image, scribbles=tmp_path / "points.csv", probabilities=True)
    labels, chances = result.labels.compute(), result.probabilities.compute()
    assert (labels != phases).mean() < 0.02
    assert (labels[*sites.T] == phases[*sites.T]).all()
    assert ((chances > 0.05) & (chances < 0.95)).any()


def test_words_name_the_phases(three, tmp_path):
    image, truth, apart = three
    sites = np.argwhere(truth > 0)[::997]
    rows = [f"{z},{y},{x},{'Solid' if truth[z, y, x] < 3 else 'ore'}" for z, y, x in sites]
    (tmp_path / "points.csv").write_text("\n".join(["z,y,x,class", *rows]))
    for names, expected in ((None, ("ore", "Solid")), ("solid,ore", ("solid", "ore"))):
        found = smapdask.segment(
            image, model=apart.model, scribbles=tmp_path / "points.csv", names=names
        )
        assert found.names == expected
        assert found.fractions[expected.index("ore")] == pytest.approx(
            (truth == 3).mean(), abs=0.01
        )


@pytest.mark.parametrize(
    "text",
    [
        POINTS,
        POINTS.replace("\n", "\r\n"),
        POINTS.replace("\n", "\r"),
        "\ufeff" + POINTS.upper(),
        POINTS.replace(",", ";").replace(".", ","),
        POINTS.replace(",", "\t"),
        "My points\n\n" + POINTS.replace(",", ", ").replace("\n", ",\n,,,,\n"),
        'class,x,y,z\n1.0,"3,6",2,1\n7,0,6,4\n0,1,1,1\n',
    ],
)
def test_points_as_people_save_them(text, tmp_path):
    (tmp_path / "points.CSV").write_bytes(text.encode())
    assert marks_in(tmp_path / "points.CSV") == MARKED


def test_points_are_in_the_voxels_of_the_file(tmp_path):
    (tmp_path / "points.csv").write_text(POINTS)
    assert marks_in(tmp_path / "points.csv", crop="1:3,2:,1:") == {(0, 0, 3): 1}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class", "label", "no class column"),
        ("axis-2", "size", "needs the columns"),
        ("5.5", "55", "line 3 of .* 55 is outside"),
        ("5.5", "five", "'five' is not a number"),
        ("5.5", "5,5", "has 6 cells"),
        ("5.5", '"5,500"', "decimals or thousands"),
        (",7", ",", "has no class"),
        (",7", ",pore", "numbers and words"),
    ],
)
def test_unusable_points_name_the_cause(old, new, cause, tmp_path):
    (tmp_path / "points.csv").write_text(POINTS.replace(old, new))
    with pytest.raises(smapdask.InputError, match=cause):
        marks_in(tmp_path / "points.csv")


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, len(POINTS)),
    st.integers(0, 9),
    st.binary(max_size=4) | st.sampled_from([b"e99", b"-", b'"', b"nan", b",", b"\n"]),
)
def test_damaged_points_are_read_or_get_one_line(tmp_path, capsys, start, lost, added):
    np.save(tmp_path / "scan.npy", np.zeros((6, 8, 9), np.uint8))
    whole = POINTS.encode()
    (tmp_path / "points.csv").write_bytes(whole[:start] + added + whole[start + lost :])
    status = main(["inspect", f"{tmp_path}/scan.npy", f"--scribbles={tmp_path}/points.csv"])
    assert (status, len(capsys.readouterr().err.splitlines())) in ((0, 0), (2, 1))


@pytest.mark.parametrize("names", [("z0001.tif", "z0004.tif"), ("s2_1_v3.TIF", "s2_4_v3.tiff")])
@pytest.mark.parametrize("over_the_scan", [False, True])
def test_painted_slices(names, over_the_scan, tmp_path):
    image = (np.arange(6 * 8 * 9).reshape(6, 8, 9) + 300).astype(np.uint16)
    planes = image * over_the_scan
    planes[1, 2, 4], planes[4, 6, :3], planes[4, 6, 3:] = 3, 255, 3
    for name, z in zip(names, (1, 4), strict=True):
        tifffile.imwrite(tmp_path / name, planes[z])
    row = {(4, 6, x): 1 + (x < 3) for x in range(9)}
    assert marks_in(tmp_path, image) == {(1, 2, 4): 1} | row
    assert marks_in(tmp_path, image, crop="2:,6:,2:4") == {(2, 0, 0): 2, (2, 0, 1): 1}


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("z6.tif", (8, 9), "last slice is 5"),
        ("a.tif", (8, 9), "no slice number"),
        ("1.tif", (9, 8), "shape"),
    ],
)
def test_unusable_painted_slices(name, shape, cause, tmp_path):
    tifffile.imwrite(tmp_path / name, np.ones(shape, np.uint8))
    with pytest.raises(smapdask.InputError, match=cause):
        marks_in(tmp_path)


@pytest.mark.parametrize("name", ["out.ome.zarr", "out.tif"])
def test_a_result_in_memory_is_saved_as_a_run_writes_it(three, name, tmp_path):
    image, _, result = three
    saved = result.save(tmp_path / name)
    assert main(["verify", str(tmp_path / name)]) == 0
    assert (smapdask.open_volume(tmp_path / name).data == result.labels).all().compute()
    assert (saved.probabilities == result.probabilities).all().compute()
    assert (labels_of(image, model=saved.files()["model"]) == result.labels.compute()).all()
    with pytest.raises(smapdask.InputError, match="exists"):
        result.save(tmp_path / name)
    assert saved.save(tmp_path / name, overwrite=True).fractions == result.fractions


def test_a_phase_that_the_scan_lacks_is_empty(three, tmp_path):
    image, _, apart = three
    found = smapdask.segment(image, names="a,b,c,d", probabilities=True, output=tmp_path / "out")
    assert (found.fractions, found.names[3]) == ([*apart.fractions, 0], "d")
    assert found.probabilities[3].max().compute() == 0
    assert "shows only 3 classes" in found.warnings[0]
    again = smapdask.segment(image, model=tmp_path / "out/model.json", names="a,a,a,d")
    assert (again.names, again.fractions) == (("a", "d"), [1, 0])
    lone = padded(smapdask.fit(image, 1), 2)
    assert smapdask.segment(image, model=lone, names="pore,metal").fractions == [0, 1]


def test_marks_that_the_greys_contradict_get_a_warning():
    image, truth = easy_scan()
    marks = np.zeros_like(truth)
    marks[12, ::4], marks[12, 2::4] = 1, 2
    assert any("of the marks" in line for line in smapdask.segment(image, scribbles=marks).warnings)


def test_a_phase_that_the_sample_missed_is_found_by_the_labelling_pass(tmp_path):
    image = np.tile(easy_scan((64, 64, 64), greys=(40, 110), noise=10)[0], (3, 3, 3))
    seen = np.zeros(image.shape, bool)
    for box in draw_sample(Runner(), Scan(smapdask.open_volume(image)), 0).boxes:
        seen[box.slices()] = True
    z, y, x = np.argwhere(~seen[::32, ::32, ::32])[70] * 32 + 6
    spot = np.s_[z : z + 20, y : y + 20, x : x + 20]
    image[spot] = np.random.default_rng(0).normal(215, 10, (20, 20, 20)).clip(0, 255)
    found = smapdask.segment(image, output=tmp_path / "out.zarr")
    assert (found.classes, found.findings["second_look"]) == (3, True)
    assert found.counts[3] == pytest.approx(20**3, rel=0.02)
    assert main(["verify", str(tmp_path / "out.zarr")]) == 0
