import json
import shutil

import h5py
import numpy as np
import pytest

from smapdask import InputError, open_volume

IMAGE = np.random.default_rng(0).integers(0, 999, (6, 10, 14), np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def values(path, **options):
    return open_volume(path, **options).data.compute()


def test_datasets_are_listed_and_chosen(path):
    with h5py.File(path, "w") as file:
        file["exchange/data"], file["exchange/mask"], file["plane"] = IMAGE, IMAGE[:3] > 5, IMAGE[0]
    listed = r"--dataset from /exchange/data \(6 x 10 x 14\), /exchange/mask \(3 x 10 x 14\)$"
    for wanted in (None, "nothing", "exchange"):
        with pytest.raises(InputError, match=listed):
            open_volume(path, dataset=wanted)
    assert np.array_equal(values(path, dataset="exchange/data"), IMAGE)
    assert np.array_equal(values(path / "exchange/mask"), IMAGE[:3] > 5)


def test_nexus_names_its_data_and_axes(tmp_path, path):
    with h5py.File(tmp_path / "detector.h5", "w") as file:
        file["frames"] = IMAGE.T
    with h5py.File(path, "w") as file:
        file["entry/dark"] = IMAGE
        file["entry/linked"] = h5py.ExternalLink("detector.h5", "/frames")
        file["entry/volume/data"] = h5py.SoftLink("/entry/linked")
        file.attrs["default"], file["entry"].attrs["default"] = "entry", "volume"
        file["entry/volume"].attrs.update(signal="data", axes=list("xyz"))
        for axis, size, step, unit in zip(
            "zyx", (6, 11, 14), (2e-3, 1, 1), ("mm", "um", "um"), strict=True
        ):
            file[f"entry/volume/{axis}"] = step * (3 + np.arange(size))
            file[f"entry/volume/{axis}"].attrs["units"] = unit
    volume = open_volume(path)
    assert np.array_equal(volume.data.compute(), IMAGE)
    assert (volume.spacing, volume.unit, volume.origin) == ((2, 1, 1), "micrometer", (6, 3.5, 3))
    assert set(volume.sources) == set(tmp_path.iterdir())


def test_projections_are_pointed_out(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("exchange/data", data=IMAGE).attrs["axes"] = "theta:y:x"
    assert "projections" in open_volume(path).notes[0]


@pytest.mark.parametrize("version", [7, 8])
def test_dream3d(path, version):
    spacing, origin = np.float32([0.1, 0.2, 0.5]), np.float32([1, 0, 0])
    with h5py.File(path, "w") as file:
        data = file.create_dataset("Containers/Image/Cells/Grey", data=IMAGE[..., None])
        data.attrs["TupleDimensions"] = IMAGE.shape[::-1]
        image = file["Containers/Image"]
        if version == 7:
            image["_SIMPL_GEOMETRY/SPACING"], image["_SIMPL_GEOMETRY/ORIGIN"] = spacing, origin
        else:
            image.attrs.update(_SPACING=spacing, _ORIGIN=origin)
    volume = open_volume(path)
    assert (volume.shape, volume.spacing) == (IMAGE.shape, (0.5, 0.2, 0.1))
    assert volume.origin == pytest.approx((0.25, 0.1, 1.05))


def test_ilastik_and_fiji(path):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("exported", data=np.stack([IMAGE, IMAGE + 1], -1))
        data.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "zyxc"]})
        data.attrs["element_size_um"] = np.float32([0.05, 0.01, 0.01])
    assert np.array_equal(values(path, channel=1), IMAGE + 1)
    assert open_volume(path).spacing == (0.05, 0.01, 0.01)


def test_a_virtual_dataset_needs_all_its_parts(tmp_path, path):
    layout = h5py.VirtualLayout(IMAGE.shape, IMAGE.dtype)
    for z, plane in enumerate(IMAGE):
        with h5py.File(tmp_path / f"{z}.h5", "w") as file:
            file["plane"] = plane
        layout[z] = h5py.VirtualSource(f"{z}.h5", "plane", plane.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("volume", layout)
    assert np.array_equal(values(path), IMAGE)
    assert set(open_volume(path).sources) == set(tmp_path.iterdir())
    (tmp_path / "4.h5").unlink()
    with pytest.raises(InputError, match=r"4\.h5, which is missing"):
        open_volume(path)


def test_external_storage_must_be_whole(tmp_path, path):
    IMAGE.tofile(tmp_path / "a.raw")
    with h5py.File(path, "w") as file:
        file.create_dataset("v", IMAGE.shape, "u2", external=[("a.raw", 0, h5py.h5f.UNLIMITED)])
    assert np.array_equal(values(path), IMAGE)
    IMAGE[:5].tofile(tmp_path / "a.raw")
    with pytest.raises(InputError, match=r"a\.raw is truncated"):
        open_volume(path)


def test_what_was_never_written_is_not_silent(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("none", IMAGE.shape, "u2")
        file.create_dataset("half", IMAGE.shape, "u2", chunks=(1, 10, 14))[:3] = IMAGE[:3]
        file.create_dataset("all", data=IMAGE, chunks=(4, 4, 4), compression="gzip")
    with pytest.raises(InputError, match="never written"):
        open_volume(path, dataset="none")
    assert "never written" in open_volume(path, dataset="half").notes[0]
    assert open_volume(path, dataset="all").notes == ()


def test_a_user_block_and_a_circle_of_links(path):
    with h5py.File(path, "w", userblock_size=512) as file:  # as MATLAB writes
        file["volume"], file["loop"] = IMAGE, h5py.SoftLink("/loop")
    assert np.array_equal(values(path), IMAGE)
    with pytest.raises(InputError, match="circle"):
        open_volume(path, dataset="loop")


def part(path, image=IMAGE, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("part", data=image, **options)


def virtual(path, sources, depth=6):
    """`sources` maps the first slice that each fills to its name. Each is said to hold three."""
    layout = h5py.VirtualLayout((depth, *IMAGE.shape[1:]), IMAGE.dtype)
    for z, name in sources.items():
        layout[z : z + 3] = h5py.VirtualSource(name, "part", IMAGE[:3].shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("volume", layout)


def endless(path, names, step):
    """Source i fills slices i, i + step, ... without end; or with %b, a block of `step` each."""
    layout, unlimited = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5s.UNLIMITED
    plane = IMAGE.shape[1:]

    def space(start=0, stride=1, block=1):
        selected = h5py.h5s.create_simple((0, *plane), (unlimited, *plane))
        selected.select_hyperslab((start, 0, 0), (unlimited, 1, 1), (stride, 1, 1), (block, *plane))
        return selected

    for index, name in enumerate(names):
        if "%b" in name:
            filled, taken = space(0, step, step), h5py.h5s.create_simple((step, *plane))
        else:
            filled, taken = space(index, step), space()
        layout.set_virtual(filled, name.encode(), b"part", taken)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"volume", h5py.h5t.NATIVE_UINT16, space(), layout)


def test_absolute_names_that_moved_with_the_file(tmp_path):
    (old := tmp_path / "old").mkdir()
    part(old / "0.h5", IMAGE[:3])
    part(old / "1.h5", IMAGE[3:])
    virtual(old / "virtual.h5", {0: str(old / "0.h5"), 3: str(old / "1.h5")})
    with h5py.File(old / "link.h5", "w") as file:
        file["volume"] = h5py.ExternalLink(str(old / "virtual.h5"), "volume")
    new = old.rename(tmp_path / "new")
    assert np.array_equal(values(new / "link.h5"), IMAGE)
    assert set(open_volume(new / "link.h5").sources) == set(new.iterdir())


def test_a_dangling_link_to_other_data(path):
    with h5py.File(path, "w") as file:
        file["raw"], file["preview"] = h5py.ExternalLink("gone.h5", "data"), IMAGE[0]
    with pytest.raises(InputError, match=r"gone\.h5, which is missing"):
        open_volume(path)
    with h5py.File(path, "a") as file:
        file["volume"] = IMAGE
    assert np.array_equal(values(path), IMAGE)
    assert "gone.h5" in open_volume(path).findings[0]


def test_a_pattern_of_sources(tmp_path, path):
    endless(path, ["50%% %b.h5"], 2)
    for number in range(3):
        part(tmp_path / f"50% {number}.h5", IMAGE[2 * number :][:2])
    assert np.array_equal(values(path), IMAGE)
    assert set(open_volume(path).sources) == set(tmp_path.iterdir())
    (tmp_path / "50% 1.h5").unlink()
    with pytest.raises(InputError, match=r"50% 1\.h5, which is missing"):
        open_volume(path)


def test_endless_sources_that_take_turns(tmp_path, path):
    endless(path, ["even.h5", "odd.h5"], 2)
    part(tmp_path / "even.h5", IMAGE[::2])
    part(tmp_path / "odd.h5", IMAGE[1::2])
    assert np.array_equal(values(path), IMAGE)
    part(tmp_path / "even.h5", IMAGE[:4:2])
    with pytest.raises(InputError, match=r"even\.h5, which is too short"):
        open_volume(path)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("short", r"1\.h5, which is too short"),
        ("half written", r"1\.h5, which was not written"),
        ("unwritten", r"1\.h5, which was not written"),
        ("unmapped", r"no source for part of \[3:6, 0:10, 0:14\], beside 0\.h5"),
    ],
)
def test_a_virtual_dataset_never_gives_silent_zeros(tmp_path, path, fault, message):
    virtual(path, {0: "0.h5"} | ({} if fault == "unmapped" else {3: "1.h5"}))
    part(tmp_path / "0.h5", IMAGE[:3], chunks=(2, 4, 4), compression="gzip")
    with h5py.File(tmp_path / "1.h5", "w") as file:
        shape, chunks = (3 - (fault == "short"), 10, 14), fault == "half written" and (1, 10, 14)
        dataset = file.create_dataset("part", shape, "u2", chunks=chunks or None)
        if fault != "unwritten":
            dataset[:2] = IMAGE[3:5]
    with pytest.raises(InputError, match=message):
        open_volume(path)
    assert np.array_equal(values(path, crop=":3"), IMAGE[:3])


def test_a_file_that_its_writer_never_closed(tmp_path, path):
    with h5py.File(tmp_path / "open.h5", "w", libver="latest") as file:
        dataset = file.create_dataset("volume", IMAGE.shape, "u2", chunks=(1, 10, 14))
        file.swmr_mode, dataset[:] = True, IMAGE
        dataset.flush()
        shutil.copy(tmp_path / "open.h5", path)
    with pytest.raises(OSError, match="already open for write"):
        h5py.File(path)
    assert np.array_equal(values(path), IMAGE)


def test_no_lock_is_needed(tmp_path, path):
    fcntl = pytest.importorskip("fcntl")
    virtual(path, {0: "0.h5"}, depth=3)
    part(tmp_path / "0.h5", IMAGE[:3])
    with path.open() as first, (tmp_path / "0.h5").open() as second:
        for file in (first, second):
            fcntl.flock(file, fcntl.LOCK_EX)  # so that asking for one fails, as it does on Lustre
        assert np.array_equal(values(path), IMAGE[:3])
    with h5py.File(tmp_path / "0.h5"):  # the caller has it open, with a lock
        assert np.array_equal(values(tmp_path / "0.h5"), IMAGE[:3])
        assert np.array_equal(values(path), IMAGE[:3])
