"""Truncated files, lying headers and random damage give one line that names the file."""

import gzip
import os
import shutil
import struct
import tracemalloc
from functools import partial

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scanner_files import enhanced_dicom, skyscan, txm, vgi
from writers import WRITERS, metaimage, written

from smapdask import InputError, open_volume
from smapdask.cli.main import main

from helpers import easy_scan

IMAGE = easy_scan((6, 40, 44))[0].astype(np.uint16) * 200
MOST_BYTES = 64 << 20
MUTANTS = int(os.environ.get("SMAPDASK_MUTANTS", 40))
FILES = [name for name in WRITERS if "zarr" not in name]
# HDF5 is parsed wholly by its own library.
OURS = [name for name in FILES if not name.endswith((".h5", ".nxs"))]


def read(path, **options):
    volume = open_volume(path, **options)
    return volume.read(volume.whole)


def parts(path):
    return sorted(each for each in path.parent.rglob("*") if each.is_file())


@pytest.fixture(autouse=True)
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MOST_BYTES


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_refused(tmp_path, name):
    path, options = written(tmp_path, name, IMAGE)
    file = max(parts(path), key=lambda each: each.stat().st_size)
    whole = file.read_bytes()
    for kept in (0, 3, 100, len(whole) // 3, len(whole) * 4 // 5):
        file.write_bytes(whole[:kept])
        with pytest.raises(InputError) as refusal:
            read(path, **options)
        assert file.name in str(refusal.value)


def mutated(random, content):
    """Most changes fall in the header, and many are the numbers that parsers trip on."""
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at = random.integers(min(len(content), random.choice([130, 400, 1100, len(content)])))
        text = [b"9999999999", b"-", b"0", b"nan", b" ", b"\n", b"", b"1e308"]
        binary = [random.bytes(1), random.bytes(4), b"\xff\xff\xff\x7f", b"\0\0\0\0", b"\xff" * 4]
        if random.random() < 0.3:
            content[at : at + 1] = text[random.integers(len(text))]
        else:
            new = binary[random.integers(len(binary))]
            content[at : at + len(new)] = new
    return bytes(content)


@pytest.mark.parametrize("name", OURS)
def test_a_mutated_file_is_read_or_refused(tmp_path, name):
    path, options = written(tmp_path, name, IMAGE)
    file = path if path.is_file() else parts(path)[len(IMAGE) // 2]
    whole, random, refused = file.read_bytes(), np.random.default_rng(0), []
    for index in range(MUTANTS):
        if name.endswith(".gz") and index % 2:
            file.write_bytes(gzip.compress(mutated(random, gzip.decompress(whole)), 1))
        else:
            file.write_bytes(mutated(random, whole))
        try:
            assert read(path, **options).nbytes <= 4 * IMAGE.nbytes
        except InputError as error:
            refused.append(str(error))
    assert refused
    assert [line for line in refused if str(tmp_path) not in line or "\n" in line] == []


# A scanner's export, and the file in it whose header is damaged.
EXPORTS = {
    "a.vgi": (vgi, ""),
    "a.txm": (txm, ""),
    "a.dcm": (enhanced_dicom, ""),
    "log": (skyscan, "bone_rec.log"),
    "bmp": (skyscan, "bone_rec00000096.bmp"),
    "jpg": (partial(skyscan, suffix="jpg"), "bone_rec00000096.jpg"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_damaged_export_gives_status_2_and_one_line(tmp_path, capfd, name):
    write, inside = EXPORTS[name]
    write(path := tmp_path / name, (IMAGE[:3] // 200).astype(np.uint8))
    whole, statuses = (path / inside).read_bytes(), set()

    @settings(max_examples=MUTANTS // 2)
    @given(st.integers(0, 2**32), st.none() | st.integers(0, len(whole)))
    def damage(seed, kept):
        (path / inside).write_bytes(mutated(np.random.default_rng(seed), whole)[:kept])
        statuses.add(status := main(["inspect", str(path)]))
        lines = capfd.readouterr().err.splitlines()
        assert (status, len(lines)) in ((0, 0), (2, 1)), lines

    damage()
    assert 2 in statuses


def patched(path, offset, layout, *values):
    unpack, pack = (gzip.decompress, gzip.compress) if path.suffix == ".gz" else (bytes, bytes)
    content = bytearray(unpack(path.read_bytes()))
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(pack(content))


def replaced(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def retagged(path, **tags):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in tags.items():
            tiff.pages.first.tags[name].overwrite(value)


def redescribed(path, old, new):
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace(old, new))


LIES = [
    ("a.nii", lambda p: patched(p, 42, "<3h", 30000, 30000, 9000)),
    ("a.nii", lambda p: patched(p, 42, "<h", 43)),
    ("a.nii.gz", lambda p: patched(p, 42, "<3h", 30000, 30000, 9000)),
    ("a.nii.gz", lambda p: patched(p, 46, "<h", 7)),
    ("a.nii.gz", lambda p: patched(p, 46, "<h", 5)),
    ("a.mrc", lambda p: patched(p, 0, "<3i", 10**4, 10**4, 10**4)),
    ("a.mrc", lambda p: patched(p, 92, "<i", 2**31 - 1)),
    ("a.nrrd", lambda p: replaced(p, b"44 40 6", b"44000 40000 600")),
    ("detached.nhdr", lambda p: replaced(p, b"44 40 6", b"44 40 -6")),
    ("a.mha", lambda p: replaced(p, b"44 40 6", b"44000 40000 600")),
    ("meta.mhd", lambda p: replaced(p, b"USHORT", b"UCHAR")),
    ("a.npy", lambda p: replaced(p, b"(6, 40, 44), }    ", b"(60000, 40, 44), }")),
    ("imagej.tif", lambda p: redescribed(p, "=6", "=600000000")),
    ("plain.tif", lambda p: redescribed(p, "[6", "[600000000")),
    ("a.ome.tif", lambda p: redescribed(p, '"6"', '"600000000"')),
    ("plain.tif", lambda p: retagged(p, ImageWidth=10**5, ImageLength=10**5)),
    ("strips.tif", lambda p: retagged(p, ImageWidth=10**8)),
    ("packed slices", lambda p: retagged(p / "s4.tif", ImageWidth=10**8)),
    ("png slices", lambda p: patched(p / "s3.png", 16, ">2I", 10**5, 10**5)),
]


@pytest.mark.parametrize(("name", "lie"), LIES, ids=[name for name, _ in LIES])
def test_a_lying_header_is_refused(tmp_path, name, lie):
    path, _ = written(tmp_path, name, IMAGE)
    lie(path)
    with pytest.raises(InputError, match=path.stem):
        read(path)


def test_a_tiff_without_pages(tmp_path):
    (tmp_path / "a.tif").write_bytes(b"II*\0junk")
    with pytest.raises(InputError, match="holds no image"):
        open_volume(tmp_path / "a.tif")


def test_a_wrong_checksum_is_refused(tmp_path):
    path, _ = written(tmp_path, "a.nii.gz", IMAGE)
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    with pytest.raises(InputError, match=r"a\.nii\.gz.*incorrect data check"):
        read(path)


@pytest.mark.parametrize(
    ("shape", "dtype", "fault"),
    [("6,40,45", "uint16", "truncated"), ("6,40,44", "uint8", "too long"), (None, None, "--shape")],
)
def test_raw_needs_the_right_shape_and_type(tmp_path, shape, dtype, fault):
    IMAGE.tofile(tmp_path / "a.raw")
    with pytest.raises(InputError, match=fault):
        open_volume(tmp_path / "a.raw", shape=shape, dtype=dtype)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_a_header_cannot_lead_to_a_pipe(tmp_path):
    metaimage(tmp_path / "a.mhd", IMAGE)
    (pipe := tmp_path / "a é.raw").unlink()
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["volume"] = h5py.ExternalLink(pipe.name, "volume")
    with h5py.File(tmp_path / "external.h5", "w") as file:
        file.create_dataset("volume", IMAGE.shape, "u2", external=[(pipe.name, 0, IMAGE.nbytes)])
    with pytest.raises(InputError, match="is missing"):
        open_volume(tmp_path / "a.mhd")
    os.mkfifo(pipe)
    for name in ("a.mhd", "link.h5", "external.h5", pipe.name):
        with pytest.raises(InputError, match=r"not a (regular )?file"):
            open_volume(tmp_path / name)


def test_a_header_that_leaves_its_folder_says_so(tmp_path):
    metaimage(tmp_path / "a.mhd", IMAGE)
    (tmp_path / "inner").mkdir()
    moved = shutil.move(tmp_path / "a.mhd", tmp_path / "inner/a.mhd")
    replaced(moved, "a é".encode(), "../a é".encode())
    (note,) = open_volume(moved).notes
    assert "a é.raw" in note
