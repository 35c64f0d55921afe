"""Volume Graphics' .vgi header with its .vol file, as Nikon, Zeiss and others' scanners write."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.readers.contiguous import Contiguous
from smapdask.io.readers.files import beside, named_file
from smapdask.io.readers.text_headers import Section, sections_of
from smapdask.io.units import Ruler, measured, unit_name
from smapdask.volume import Volume

KINDS = {"unsigned integer": "u", "signed integer": "i", "integer": "i", "float": "f"}
DATA_SUFFIXES = (".vol", ".raw")


def open_path(path: Path, options: ReadOptions) -> Volume:
    sections = sections_of(path)
    files = [each for each in sections if re.fullmatch("file[0-9]+", each.title)]
    if not files:
        raise InputError(f"{path} has no section [file1], which names the file of voxels")
    if len(files) > 1:
        raise InputError(f"{path} keeps its voxels in several files: export one volume as one file")
    # [representation] is how VGStudio will hold the voxels. It counts only where [file1] is silent.
    shown = next((each.fields for each in sections if each.title == "representation"), {})
    file = replace(files[0], fields=shown | files[0].fields)
    if (form := file.text("FileFormat", "raw")).lower() != "raw":
        raise InputError(f"{path} has the FileFormat {form!r}, not raw: open the image itself")
    data, findings = _data_file(path, file.text("Name"))
    (skip,), shape = file.wholes("SkipHeader", 1, "0"), file.wholes("Size", 3)[::-1]
    try:
        array = Contiguous(data, skip, shape, _stored_type(file))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    volume = Volume(array, "zyx", sources=(path, data), findings=findings)
    geometry = next((each for each in sections if "resolution" in each.fields), None)
    if geometry is None:
        return replace(volume, notes=() if options.spacing else (_no_voxel_size(path),))
    return measured(volume, _rulers(geometry, options), options)


def _no_voxel_size(path: Path) -> str:
    return f"{path.name} gives no resolution, so lengths are in voxels: pass --spacing and --unit."


def _data_file(header: Path, name: str) -> tuple[Path, tuple[str, ...]]:
    """The name is often a path on the scanner's computer, or from before both were renamed."""
    given = PureWindowsPath(name)
    is_inside = not given.anchor and ".." not in given.parts
    if is_inside and (path := header.parent.joinpath(*given.parts)).is_file():
        return path, ()
    if found := beside(header, [given.name]):
        return found, ()
    if found := beside(header, [header.stem + suffix for suffix in DATA_SUFFIXES]):
        return found, (f"{header.name} names a file that is not here, so {found.name} is read.",)
    return named_file(header, given.name), ()


def _stored_type(file: Section) -> np.dtype:
    name, (bits,) = file.text("Datatype"), file.wholes("BitsPerElement", 1)
    kind = KINDS.get(" ".join(name.lower().split()))
    if not kind or bits not in ((32, 64) if kind == "f" else (8, 16, 32)):
        raise InputError(f"the Datatype {name!r} of {bits} bits is not one of {', '.join(KINDS)}")
    return np.dtype(f"<{kind}{bits // 8}")


def _rulers(geometry: Section, options: ReadOptions) -> dict[str, Ruler]:
    if options.spacing and options.unit:
        return {}
    # Windows' own code page has the micro sign as a byte that is no UTF-8.
    unit = geometry.text("unit", "").replace("\ufffd", "u")
    if unit and not (unit_name(unit) or options.unit):
        raise InputError(f"{geometry.path} has the unknown unit {unit!r}: pass --unit")
    steps = geometry.lengths("resolution", 3)
    return {axis: Ruler(step, unit) for axis, step in zip("xyz", steps, strict=True)}
