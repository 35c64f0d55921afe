"""The arguments of `smapdask measure`."""

from argparse import ArgumentParser

from smapdask.cli.arguments.groups import add_json, add_overwrite, add_running
from smapdask.cli.read_arguments import add_read_arguments
from smapdask.config.measure_options import MAPS, PARTS, MeasureOptions
from smapdask.config.options import OME_VERSIONS


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT FOLDER --phase P [options]"
    parser.epilog = "INPUT is a result of segment, or any other image of labels."
    add = parser.add_argument
    add("--phase", required=True, metavar="P", help="its name or label; A,B measures two as one")
    add(
        "--connectivity",
        default=MeasureOptions.connectivity,
        metavar="6|26",
        help="join voxels by faces (the default), or also by edges and corners",
    )
    add("--outside", metavar="N|none", help="the label around the specimen; default: 0")
    add("--only", default=PARTS, metavar=",".join(PARTS), help="measure only some of these")
    add("--maps", default=(), metavar=",".join(MAPS), help="also write these for each voxel")
    add("--ome-version", choices=OME_VERSIONS, default=OME_VERSIONS[0], help="of the maps")
    add_overwrite(parser)
    add_json(parser)
    add_read_arguments(parser)
    add("output", metavar="FOLDER", help="for the tables and the report")
    add_running(parser)
