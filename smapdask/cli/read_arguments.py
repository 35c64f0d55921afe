"""The arguments that say how to read an image. `ReadOptions` parses their text."""

import argparse

INPUT_HELP = (
    "TIFF, Zarr, OME-Zarr, HDF5, DICOM, .vgi, .txm, NIfTI, MRC, NRRD, MetaImage, .npy or raw; "
    "or a folder or quoted glob of TIFF, PNG, BMP, JPEG or DICOM slices"
)


def add_read_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=INPUT_HELP)
    add = parser.add_argument_group("image (numbers count from 0)").add_argument
    add("--spacing", metavar="Z,Y,X", help="voxel size, in place of the file's")
    add("--unit", metavar="U", help="its unit, such as um")
    add("--crop", metavar="Z0:Z1,Y0:Y1,X0:X1", help="read only this part, as for a quick preview")
    add(
        "--time",
        metavar="N|all|slices",
        help="a time point; all, with one model; or they are slices",
    )
    add("--channel", metavar="N", help="one channel; default: all")
    add("--channel-axis", metavar="N", help="where the file does not name it; 0: each file is one")
    add("--dataset", metavar="NAME", help="an HDF5 dataset, a Zarr member, a TIFF or DICOM series")
    add("--shape", metavar="Z,Y,X", help="of a raw file")
    add("--dtype", metavar="TYPE", help="of a raw file, such as uint16; big-endian: uint16be")
