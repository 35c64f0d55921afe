"""The arguments of `smapdask segment`."""

from argparse import ArgumentParser

from smapdask.cli.arguments.groups import add_overwrite, add_segmenting


def add_arguments(parser: ArgumentParser) -> None:
    add_segmenting(parser, "OUTPUT")
    parser.add_argument("output", metavar="OUTPUT", help="an OME-Zarr folder, *.tif or *.nii.gz")
    add_overwrite(parser)
