"""The arguments of `smapdask preview`."""

from argparse import ArgumentParser

from smapdask.cli.arguments.groups import add_overwrite, add_segmenting


def add_arguments(parser: ArgumentParser) -> None:
    add_segmenting(parser, "FOLDER")
    parser.add_argument("folder", metavar="FOLDER", help="for the report, the model and the planes")
    add_overwrite(parser)
