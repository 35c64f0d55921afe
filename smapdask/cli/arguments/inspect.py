"""The arguments of `smapdask inspect`."""

from argparse import ArgumentParser

from smapdask.cli.arguments.groups import add_segmenting


def add_arguments(parser: ArgumentParser) -> None:
    add_segmenting(parser)
