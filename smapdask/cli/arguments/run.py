"""The arguments of `smapdask run`."""

from argparse import ArgumentParser

from smapdask.cli.arguments.groups import add_json


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pipeline", metavar="PIPELINE.yaml")
    parser.add_argument("--dry-run", action="store_true", help="say what would be done")
    add_json(parser)
