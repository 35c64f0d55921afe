"""The arguments that say how to read an image."""

import argparse

INPUT_HELP = "a TIFF stack, a folder of TIFF slices, or a Zarr or OME-Zarr folder"


def voxel_size(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(step) for step in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not Z,Y,X, such as 2,0.5,0.5") from None


def add_read_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help=INPUT_HELP)
    add = parser.add_argument_group("image").add_argument
    add("--spacing", type=voxel_size, metavar="Z,Y,X", help="voxel size, in place of the file's")
    add("--unit", metavar="U", help="its unit, such as um")
    add("--channel-axis", type=int, metavar="N", help="where the file does not name its axes")
