"""`fit`, and the files that hold its models."""

import json
import subprocess
import sys

import numpy as np
import pytest

import smapdask
from smapdask.cli.main import main
from smapdask.fit import sample

import phantoms
from helpers import easy_scan, labels_of


@pytest.mark.parametrize(
    ("shape", "options"),
    [((40, 64, 64), {}), ((100, 144, 160), {"classes": 2}), ((200, 200), {"preset": "paper"})],
)
def test_labelling_with_a_fitted_model_is_segmenting(shape, options, tmp_path):
    image = easy_scan(shape)[0] if options else phantoms.make("shaded", shape, 5)[0]
    smapdask.fit(image, **options).save(tmp_path / "model.json")
    applied = labels_of(image, model=tmp_path / "model.json", **options)
    assert (applied == labels_of(image, **options)).all()


def test_fit_stays_a_function_when_its_folder_is_imported():
    code = "import smapdask.fit.sample, smapdask; print(smapdask.fit.__doc__)"
    assert subprocess.check_output([sys.executable, "-c", code]).startswith(b"Learn the phases")


def test_the_sample_is_read_once(monkeypatch):
    image, reads, read = easy_scan((100, 160, 160))[0], [], sample.read_tiles
    radius = np.hypot(*np.ogrid[-80:80, -80:80])
    image[:, radius > 64], image[:, radius > 79] = image[:, radius > 64] // 16 + 10, 0
    monkeypatch.setattr(sample, "read_tiles", lambda *given: reads.append(1) or read(*given))
    assert smapdask.fit(image, 2, mask="cylinder").classes == 2
    assert len(reads) == 1


def numbers_in(stored, path=()):
    """The path to the first number under each key."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            yield from numbers_in(value, (*path, key))
    elif isinstance(stored, list) and stored:
        yield from numbers_in(stored[0], (*path, 0))
    elif type(stored) in (int, float):
        yield path


@pytest.mark.parametrize("wrong", [None, float("nan"), float("inf"), "1.5", True])
def test_a_model_with_something_else_for_a_number_is_refused_by_key(tmp_path, capsys, wrong):
    np.save(tmp_path / "scan.npy", image := easy_scan()[0])
    text, file = smapdask.fit(image, 2).to_json(), tmp_path / "model.json"
    paths = list(numbers_in(json.loads(text)))
    assert len(paths) > 25
    for path in paths:
        holder = stored = json.loads(text)
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = wrong
        file.write_text(json.dumps(stored))
        assert main(["segment", f"{tmp_path}/scan.npy", f"{tmp_path}/out", f"--model={file}"]) == 2
        assert [key for key in path if key != 0][-1] in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
