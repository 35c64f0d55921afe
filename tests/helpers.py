import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import smapdask

import phantoms

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the public data is not here")


def command(*arguments, **keywords):
    line = [sys.executable, "-m", "smapdask", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **keywords)


def labels_of(image, classes=None, **options):
    return np.asarray(smapdask.segment(image, classes, **options).labels)


def easy_scan(shape=(24, 40, 44), greys=(70, 170), noise=15, seed=0):
    """A uint8 image and its true labels 1..K."""
    random = np.random.default_rng(seed)
    truth = phantoms.regions(random, shape, len(greys), 4)
    return phantoms.as_uint8(
        np.take(greys, truth) + noise * phantoms.noise(random, shape)
    ), truth + 1


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}
