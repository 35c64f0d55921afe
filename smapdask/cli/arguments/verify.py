"""The arguments of `smapdask verify`."""

from argparse import ArgumentParser

from smapdask.cli.arguments.groups import add_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUTPUT")
    add_json(parser)
