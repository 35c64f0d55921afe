"""The arguments that say how to read an image. `ReadOptions` parses their text."""

import argparse

INPUT_HELP = (
    "TIFF, Zarr, OME-Zarr, HDF5, NIfTI, MRC, NRRD, MetaImage, .npy or raw; "
    "or a folder or quoted glob of TIFF or PNG slices"
)


def add_read_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=INPUT_HELP)
    add = parser.add_argument_group("image (numbers count from 0)").add_argument
    add("--spacing", metavar="Z,Y,X", help="voxel size, in place of the file's")
    add("--unit", metavar="U", help="its unit, such as um")
    add("--crop", metavar="Z0:Z1,Y0:Y1,X0:X1", help="read only this part, as for a quick preview")
    add("--time", metavar="N|slices", help="the time point; slices: they are really slices")
    add("--channel", metavar="N", help="one channel; default: all")
    add("--channel-axis", metavar="N", help="where the file does not name its axes")
    add("--dataset", metavar="NAME", help="an HDF5 dataset, a Zarr member or a TIFF series")
    add("--shape", metavar="Z,Y,X", help="of a raw file")
    add("--dtype", metavar="TYPE", help="of a raw file, such as uint16; big-endian: uint16be")
