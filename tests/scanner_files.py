"""Files as scanners export them. Each writer takes a path and an image."""

import struct

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

PATIENT = "Private^Person"
UPRIGHT = (1, 0, 0, 0, 1, 0)


def dataset_of(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def dicom_file(path, pixels, syntax=uid.ExplicitVRLittleEndian, encode=None, **fields):
    """`encode` compresses a frame. Fields that are None are left out."""
    dataset = dataset_of(
        SOPClassUID=uid.CTImageStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[path.name]),
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID="1.2.3.4",
        Modality="CT",
        PatientName=PATIENT,
        OperatorsName=PATIENT,
        SeriesDescription=PATIENT,
    )
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize, generate_instance_uid=False)
    dataset.update({key: value for key, value in fields.items() if value is not None})
    if encode:
        frames = pixels.reshape(-1, *pixels.shape[-2:])
        dataset.PixelData = pydicom.encaps.encapsulate(list(map(encode, frames)), has_bot=False)
        dataset["PixelData"].VR = "OB"
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)


def positions_of(count, step, start, orientation):
    normal = np.cross(orientation[:3], orientation[3:])
    return (start + np.outer(range(count), step * normal)).round(6).tolist()


def dicom_series(
    folder, image, spacing=(1, 1, 1), start=(0, 0, 0), orientation=UPRIGHT, positions=None, **fields
):
    """Neither the names nor the instance numbers are in the order of the slices."""
    folder.mkdir(exist_ok=True)
    positions = positions or positions_of(len(image), spacing[0], start, orientation)
    numbers = np.random.default_rng(0).permutation(len(image)).tolist()
    for plane, position, number in zip(image, positions, numbers, strict=True):
        own = {
            "InstanceNumber": number,
            "ImagePositionPatient": position,
            "ImageOrientationPatient": list(orientation),
            "PixelSpacing": list(spacing[1:]),
        }
        name = f"IM{fields.get('SeriesNumber', '')}.{number}"
        dicom_file(folder / name, plane, **own | fields)


def enhanced_dicom(
    path, image, spacing=(1, 1, 1), start=(0, 0, 0), orientation=UPRIGHT, rescale=(1, 0), **fields
):
    shared = dataset_of(
        PlaneOrientationSequence=[dataset_of(ImageOrientationPatient=list(orientation))],
        PixelMeasuresSequence=[dataset_of(PixelSpacing=list(spacing[1:]), SliceThickness=9)],
        PixelValueTransformationSequence=[
            dataset_of(RescaleSlope=rescale[0], RescaleIntercept=rescale[1])
        ],
    )
    each = [
        dataset_of(PlanePositionSequence=[dataset_of(ImagePositionPatient=position)])
        for position in positions_of(len(image), spacing[0], start, orientation)
    ]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": each}
    dicom_file(path, image, SOPClassUID=uid.EnhancedCTImageStorage, **groups | fields)


VGI = """{{volume1}}
[representation]
size = {x} {y} {z}
datatype = unsigned integer
bitsperelement = 8
[file1]
RegionOfInterestStart = 0 0 0
FileFormat = raw
SkipHeader = {skip}
Size = {x} {y} {z}
Name = {name}
Datatype = {kind}
BitsPerElement = {bits}
{{volumeprimitive1}}
[geometry]
position = 10.5 -38 0
resolution = {resolution}
unit = mm
[volume]
volume = volume1
"""


def vgi(path, image, name=None, resolution="0.5 0.5 0.5", skip=0):
    path.with_suffix(".vol").write_bytes(bytes(skip) + image.tobytes())
    kind = {"u": "unsigned integer", "i": "signed integer", "f": "float"}[image.dtype.kind]
    facts = {"kind": kind, "bits": 8 * image.itemsize, "skip": skip, "resolution": resolution}
    sizes = dict(zip("zyx", image.shape, strict=True))
    path.write_text(VGI.format(name=name or path.stem + ".vol", **sizes, **facts), "utf-8")


SKYSCAN_LOG = """[System]
Scanner=SkyScan1272
Camera Pixel Size (um)=7.4
[User]
User Name={user}
[Acquisition]
Filename Prefix=bone_
Image Pixel Size (um)=4.25
[Reconstruction]
Output Directory=D:\\Results\\bone
Section to Section Step={step}
Sections Count={z}
Result Image Width (pixels)={x}
Result Image Height (pixels)={y}
Pixel Size (um)=8.5
[File name convention]
Filename Prefix=bone_rec
"""
ENCODERS = {
    "bmp": imagecodecs.bmp_encode,
    "jpg": lambda plane: imagecodecs.jpeg8_encode(plane, level=95),
    "png": imagecodecs.png_encode,
}


def skyscan(folder, image, suffix="bmp", step=1):
    folder.mkdir(exist_ok=True)
    for z, plane in enumerate(image):
        (folder / f"bone_rec{95 + z * step:08}.{suffix}").write_bytes(ENCODERS[suffix](plane))
    (folder / f"bone_rec_spr.{suffix}").write_bytes(ENCODERS[suffix](image[:, 0].copy()))
    sizes = dict(zip("zyx", image.shape, strict=True))
    (folder / "bone_rec.log").write_text(SKYSCAN_LOG.format(user=PATIENT, step=step, **sizes))


def txm(path, image, pixel_size=2.5, **options):
    facts = dict(zip(("NoOfImages", "ImageHeight", "ImageWidth"), image.shape, strict=True))
    facts["DataType"] = {"uint8": 3, "uint16": 5, "float32": 10}[image.dtype.name]
    info = {name: struct.pack("<I", value) for name, value in facts.items()}
    folders = {"ImageInfo": info | {"PixelSize": struct.pack("<f", pixel_size)}}
    for z, plane in enumerate(image):
        folders.setdefault(f"ImageData{z // 100 + 1}", {})[f"Image{z + 1}"] = plane.tobytes()
    compound_file(path, folders, **options)


END, FREE, TABLE = 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFD
ENTRY = struct.Struct("<64sHBBIII36xIQ")
SMALL_STREAM = 4096


class Sectors:
    """Chains of sectors of one size, with the table that links them."""

    def __init__(self, size, is_scattered=False):
        self.size, self.is_scattered, self.data, self.table = size, is_scattered, [], []

    def add(self, content):
        pieces = [content[at : at + self.size] for at in range(0, len(content), self.size)]
        order = list(range(len(self.data), len(self.data) + len(pieces)))
        if self.is_scattered:
            order = order[len(order) // 2 :] + order[: len(order) // 2]
        self.data += pieces
        self.table += order
        for at, piece, following in zip(order, pieces, [*order[1:], END], strict=True):
            self.data[at], self.table[at] = piece.ljust(self.size, b"\0"), following
        return order[0]

    def table_bytes(self, size):
        packed = np.array(self.table, "<u4").tobytes()
        return packed + b"\xff" * (-len(packed) % size)


def compound_file(path, folders, size=512, is_scattered=True):
    """Microsoft's compound file, which olefile reads but cannot make. Siblings form a chain."""
    large, small, entries = Sectors(size, is_scattered), Sectors(64), []

    def entry(name, kind, sibling=FREE, child=FREE, start=END, length=0):
        name = name.encode("utf-16-le")
        return ENTRY.pack(name, len(name) + 2, kind, 1, FREE, sibling, child, start, length)

    last_folder = FREE
    for folder, streams in folders.items():
        last = FREE
        for name, content in streams.items():
            start = (small if len(content) < SMALL_STREAM else large).add(content)
            entries.append(entry(name, 2, last, start=start, length=len(content)))
            last = len(entries)
        entries.append(entry(folder, 1, last_folder, last, start=0))
        last_folder = len(entries)
    packed, small_table = b"".join(small.data), small.table_bytes(size)
    root = entry("Root Entry", 5, child=last_folder, start=large.add(packed), length=len(packed))
    directory, small_start = large.add(b"".join([root, *entries])), large.add(small_table)
    first, count = len(large.data), -(-len(large.data) // (size // 4 - 1))
    large.table += [TABLE] * count
    header = struct.pack(
        "<8s16x5H6x9I109I",
        *(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", 62, 3 + (size > 512), 0xFFFE, size.bit_length() - 1),
        *(6, 0, count, directory, 0, SMALL_STREAM, small_start, len(small_table) // size, END, 0),
        *range(first, first + count),
        *[FREE] * (109 - count),
    )
    with path.open("wb") as file:
        file.writelines([header.ljust(size, b"\0"), *large.data, large.table_bytes(size)])
