"""What a release has stored opens whole in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from released.record import segment

import smapdask
from smapdask.cli.main import main

from helpers import labels_of


@pytest.fixture(params=sorted(Path(__file__).parent.glob("released/*.zip")), ids=lambda p: p.stem)
def stored(request, tmp_path, monkeypatch):
    """The labels of the archive's result."""
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return smapdask.open_volume("result.zarr").data.compute()


def test_a_result_is_whole(stored):
    assert main(["verify", "result.zarr"]) == 0
    summary = json.loads(Path("result.zarr/summary.json").read_text())
    assert np.bincount(stored.ravel()).tolist() == [0, *summary["voxels"]]
    assert smapdask.open_volume("result.zarr").spacing == (2, 2, 2)


def test_a_model_gives_its_labels(stored):
    # Another processor may round a few entries of the table of costs the other way.
    assert (labels_of("scan.npy", model="result.zarr/model.json") != stored).mean() < 1e-3


def test_a_run_that_another_build_stopped_starts_again(stored, capsys):
    if not Path("stopped.zarr.partial").exists():
        pytest.skip("only the first archive holds a stopped run")
    assert segment("stopped.zarr") == 0
    assert "another build" in capsys.readouterr().err
    assert main(["verify", "stopped.zarr"]) == 0
    assert not Path("stopped.zarr.partial").exists()


def test_a_result_is_replaced_on_request(stored):
    assert segment("result.zarr", "--overwrite") == main(["verify", "result.zarr"]) == 0
