"""Which format a file is in, and what to do with one that is not read."""

from pathlib import Path

from smapdask.errors import InputError
from smapdask.io.readers.files import opened

# Each is read by `open_path` in the module of its name in `readers`.
SUFFIXES = {
    "tiff": (".tif", ".tiff", ".btf", ".tf8", ".tf2", ".companion.ome"),
    "pictures": (".png", ".bmp", ".jpg", ".jpeg"),
    "dicom": (".dcm", ".dicom", ".ima", ".diconde"),
    "vgi": (".vgi",),
    "txm": (".txm",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".nx", ".nx5", ".dream3d"),
    "nifti": (".nii", ".nii.gz", ".hdr"),
    "mrc": (".mrc", ".mrc.gz", ".mrcs", ".map", ".map.gz", ".rec", ".ccp4"),
    "nrrd": (".nrrd", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
    "npy": (".npy", ".npz"),
    "raw": (".raw", ".raw.gz", ".vol", ".bin", ".img"),
}
# How a file with any other name starts.
MARKS = {
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "pictures": (b"\x89PNG", b"\xff\xd8\xff"),
    "hdf5": (b"\x89HDF",),
    "nrrd": (b"NRRD",),
}
DICOM_MARK, DICOM_MARK_AT = b"DICM", 128

BIO_FORMATS = "convert it to OME-TIFF with Bio-Formats, in Fiji or with bfconvert"
EXPORT = "export the volume as TIFF slices from the program that wrote it"
# Suffixes -> what such a file is, and the way forward.
NOT_READ = {
    (".txrm", ".xrm"): ("Zeiss projections, not a volume", "reconstruct them, and open the .txm"),
    (".xtekct",): ("Nikon's description of projections", "reconstruct them, and open the .vgi"),
    (".pca", ".pcr", ".pcj"): (
        "the settings of a phoenix CT scan",
        "open the .vgi beside its .vol",
    ),
    (".vgl",): ("a VGStudio project", "open the .vgi of its volume, or export TIFF slices"),
    (".log",): ("a log", "if it is SkyScan's, give the folder of its slices"),
    (".isq", ".aim"): ("Scanco's format", "export it as DICOM or TIFF slices"),
    (".rek",): ("Fraunhofer's REK format", EXPORT),
    (".edf",): ("the ESRF's data format", "convert it to TIFF or HDF5 with FabIO"),
    (".am", ".amiramesh"): ("AmiraMesh", "export it as 3D TIFF from Amira or Avizo"),
    (".orsobject", ".orssession"): ("Dragonfly's format", EXPORT),
    (".czi",): ("Zeiss CZI", BIO_FORMATS),
    (".lsm",): ("Zeiss LSM", BIO_FORMATS),
    (".lif",): ("Leica LIF", BIO_FORMATS),
    (".nd2",): ("Nikon ND2", BIO_FORMATS),
    (".oib", ".oif", ".oir", ".vsi"): ("an Olympus format", BIO_FORMATS),
    (".ims",): ("an Imaris file", BIO_FORMATS),
    (".dv",): ("a DeltaVision file", BIO_FORMATS),
    (".dm3", ".dm4"): ("Gatan's DigitalMicrograph format", BIO_FORMATS),
    (".ser", ".emi"): ("FEI's TIA format", "convert it to TIFF with HyperSpy"),
    (".vtk", ".vti"): ("a VTK file", "save it as MetaImage (.mhd) from ParaView"),
    (".mnc",): ("MINC", "convert it to NIfTI with nibabel"),
    (".mgh", ".mgz"): ("FreeSurfer's format", "convert it to NIfTI with nibabel"),
    (".mat",): ("a MATLAB file", "save the array with niftiwrite or h5write"),
    (".n5",): ("N5", "save it as OME-Zarr or TIFF from Fiji"),
    (".jp2", ".j2k"): ("JPEG 2000", "convert it to TIFF or PNG"),
    (".gif", ".webp"): ("a GIF or WebP picture", "convert it to TIFF or PNG"),
    (".avi", ".mp4", ".mov"): ("a video", EXPORT),
    (".stl", ".ply", ".obj"): ("a surface mesh, without voxels", "open the scan that it came from"),
    (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar"): ("an archive", "unpack it"),
}


def format_by_suffix(name: str) -> str | None:
    return next((kind for kind, ends in SUFFIXES.items() if name.lower().endswith(ends)), None)


def format_of(path: Path, is_shape_given: bool) -> str:
    """By its suffix, or else by its first bytes."""
    kind = format_by_suffix(path.name)
    if kind not in (None, "raw") or is_shape_given:
        return kind or "raw"
    if is_dicom(path):
        return "dicom"
    if kind:
        return kind
    refuse_known(path)
    with opened(path) as file:
        head = file.read(4)
    if kind := next((kind for kind, marks in MARKS.items() if head.startswith(marks)), None):
        return kind
    raise InputError(
        f"{path} is in no format that smapdask knows: {EXPORT}, or name bare voxels .raw"
    )


def is_dicom(path: Path) -> bool:
    with opened(path) as file:
        return bool(file.read(DICOM_MARK_AT + len(DICOM_MARK))[DICOM_MARK_AT:] == DICOM_MARK)


def refuse_known(path: Path) -> None:
    for suffixes, (what, advice) in NOT_READ.items():
        if path.name.lower().endswith(suffixes):
            raise InputError(f"{path} is {what}, which smapdask does not read: {advice}")
