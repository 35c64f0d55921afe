"""NumPy's .npy, and one array of an .npz."""

import io
import struct
import zipfile
from pathlib import Path

from numpy.lib import format as npy_format

from smapdask.config.read_options import ReadOptions
from smapdask.errors import InputError
from smapdask.io.arrays import axes_of
from smapdask.io.readers.contiguous import Contiguous
from smapdask.io.readers.files import choose_from, opened
from smapdask.io.readers.streams import BARE_DEFLATE, Stream
from smapdask.volume import Volume

HEADER_BYTES = 16 << 10
ZIP_ENTRY = struct.Struct("<26xHH")  # ends with the lengths of the two fields before the data


def open_path(path: Path, options: ReadOptions) -> Volume:
    start, stream, after = 0, None, 0
    with opened(path) as file:
        if path.suffix.lower() == ".npz":
            member = _member(path, zipfile.ZipFile(file), options.dataset)
            file.seek(member.header_offset)
            start = sum(ZIP_ENTRY.unpack(file.read(ZIP_ENTRY.size))) + file.tell()
            if member.compress_type != zipfile.ZIP_STORED:
                start, stream = 0, Stream(start, BARE_DEFLATE)
            else:
                after = path.stat().st_size - start - member.file_size
        file.seek(start)
        header = io.BytesIO(stream.head(file, HEADER_BYTES) if stream else file.read(HEADER_BYTES))
    is_first_version = npy_format.read_magic(header) == (1, 0)
    parse = (
        npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    )
    shape, is_fortran, dtype = parse(header)
    if dtype.kind not in "buif":
        raise InputError(f"{path} holds {dtype} values, not real numbers")
    order = slice(None, None, -1 if is_fortran else 1)
    array = Contiguous(path, start + header.tell(), shape[order], dtype, stream, after)
    if array.end > path.stat().st_size - after and not stream:
        raise InputError(f"{path} holds less than its header says")
    return Volume(array, axes_of(shape, options)[order])


def _member(path: Path, archive: zipfile.ZipFile, wanted: str | None) -> zipfile.ZipInfo:
    members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
    if wanted in members or (wanted is None and len(members) == 1):
        return members[wanted or min(members)]
    raise choose_from(path, list(members), wanted)
