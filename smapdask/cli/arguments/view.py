"""The arguments of `smapdask view`."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="the output of segment")
    parser.add_argument("--image", metavar="INPUT", help="the scan, if it has moved since")
    parser.add_argument(
        "--marks", metavar="FILE.csv", help="where paint is kept; default: RESULT.marks.csv"
    )
