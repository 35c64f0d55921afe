"""The arguments of `smapdask demo`."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default="smapdask-demo", metavar="DIR")
