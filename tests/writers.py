"""One volume in every format, written by the format's own library where there is one."""

import gzip
import zlib

import h5py
import hdf5plugin
import imagecodecs
import mrcfile
import nibabel
import nrrd
import numpy as np
import tifffile
import zarr
from scanner_files import dicom_series, enhanced_dicom, txm, vgi


def tiff_slices(folder, image, **options):
    folder.mkdir(exist_ok=True)
    for number, plane in enumerate(image, start=1):
        tifffile.imwrite(folder / f"s{number}.tif", plane, **options)


def png_slices(folder, image):
    folder.mkdir(exist_ok=True)
    for number, plane in enumerate(image):
        (folder / f"s{number}.png").write_bytes(imagecodecs.png_encode(plane, level=1))


def hdf5(path, image, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan/volume", data=image, **options)


def nifti(path, image, affine=None, kind=nibabel.Nifti1Image):
    nibabel.save(kind(image.T, np.eye(4) if affine is None else affine, dtype=image.dtype), path)


def metaimage(path, image, compressed=False, **fields):
    voxels = zlib.compress(image.tobytes()) if compressed else image.tobytes()
    data = path.with_name(path.stem + " é.raw") if path.suffix == ".mhd" else None
    fields = {
        "NDims": image.ndim,
        "DimSize": " ".join(map(str, image.shape[::-1])),
        "CompressedData": compressed,
        "BinaryDataByteOrderMSB": image.dtype.byteorder == ">",
        "ElementType": {"u1": "MET_UCHAR", "u2": "MET_USHORT"}[image.dtype.str[1:]],
        **fields,
        "ElementDataFile": data.name if data else "LOCAL",
    }
    header = "".join(f"{name} = {value}\r\n" for name, value in fields.items()).encode()
    path.write_bytes(header if data else header + voxels)
    if data:
        data.write_bytes(voxels)


def ome_zarr(path, image, scale=(1, 1, 1), translation=(0, 0, 0), unit=None, zarr_format=3):
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    axes = [{"name": name, "type": "space"} | ({"unit": unit} if unit else {}) for name in "zyx"]
    datasets = []
    for level, step in enumerate((1, 2)):
        group.create_array(str(level), data=image[::step, ::step, ::step], chunks=(8, 16, 16))
        steps = [
            {"type": "scale", "scale": [step * each for each in scale]},
            {"type": "translation", "translation": list(translation)},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    image = {"multiscales": [{"axes": axes, "datasets": datasets, "version": "0.4"}]}
    group.attrs.update({"ome": image | {"version": "0.5"}} if zarr_format == 3 else image)


def in_gzip_members(path, image):
    path.write_bytes(b"".join(gzip.compress(plane.tobytes()) for plane in image))


# Each takes a path and a uint16 image.
WRITERS = {
    "plain.tif": tifffile.imwrite,
    "strips.tif": lambda p, a: tifffile.imwrite(p, a, compression="lzw", rowsperstrip=7),
    "tiles.tif": lambda p, a: tifffile.imwrite(p, a, compression="zstd", tile=(16, 16)),
    "imagej.tif": lambda p, a: tifffile.imwrite(p, a, imagej=True, metadata={"axes": "ZYX"}),
    "a.ome.tif": lambda p, a: tifffile.imwrite(p, a, metadata={"axes": "ZYX"}),
    "slices": tiff_slices,
    "packed slices": lambda p, a: tiff_slices(p, a, compression="zlib", predictor=True),
    "png slices": png_slices,
    "2.zarr": lambda p, a: zarr.create_array(p, data=a, chunks=(1, 40, 44), zarr_format=2),
    "3.zarr": lambda p, a: zarr.create_array(p, data=a.T.copy(), dimension_names=tuple("xyz")),
    "4.ome.zarr": lambda p, a: ome_zarr(p, a, zarr_format=2),
    "5.ome.zarr": ome_zarr,
    "plain.h5": hdf5,
    "chunks.h5": lambda p, a: hdf5(p, a.astype(">u2"), chunks=(4, 16, 16)),
    "bitshuffle.nxs": lambda p, a: hdf5(p, a, chunks=(1, 40, 44), **hdf5plugin.Bitshuffle()),
    "a.nii": nifti,
    "a.nii.gz": nifti,
    "2.nii": lambda p, a: nifti(p, a, kind=nibabel.Nifti2Image),
    "pair.hdr": lambda p, a: nifti(p, a, kind=nibabel.Nifti1Pair),
    "a.mrc": mrcfile.write,
    "a.map.gz": lambda p, a: mrcfile.new(p, a.astype(">u2"), compression="gzip").close(),
    "a.nrrd": lambda p, a: nrrd.write(str(p), a, index_order="C"),
    "detached.nhdr": lambda p, a: nrrd.write(str(p), a, {"encoding": "raw"}, index_order="C"),
    "a.mha": lambda p, a: metaimage(p, a, compressed=True),
    "meta.mhd": lambda p, a: metaimage(p, a.astype(">u2")),
    "dicom series": dicom_series,
    "frames.dcm": enhanced_dicom,
    "a.vgi": vgi,
    "a.txm": txm,
    "a.npy": np.save,
    "fortran.npy": lambda p, a: np.save(p, np.asfortranarray(a)),
    "plain.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "bare.raw": lambda p, a: a.tofile(p),
    "bare.raw.gz": in_gzip_members,
}


def written(folder, name, image):
    """The path, and the options that open it."""
    WRITERS[name](folder / name, image)
    return folder / name, {"shape": image.shape, "dtype": "uint16"} if "bare" in name else {}
