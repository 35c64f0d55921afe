"""Groups of arguments that several commands share."""

from argparse import ArgumentParser

from smapdask.cli.read_arguments import add_read_arguments
from smapdask.config.options import MASK_KEYWORDS, METHODS, OME_VERSIONS, PRESETS, Options


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result")


def add_segmenting(parser: ArgumentParser, *after_input: str) -> None:
    """INPUT and all that `segment` takes for it, from everyday options to rare ones."""
    parser.usage = " ".join(["%(prog)s INPUT", *after_input, "[options]"])
    add = parser.add_argument
    add("--classes", type=int, metavar="K", help="number of phases; default: inferred")
    add("--names", metavar="A,A,B", help="one a class, dark to bright; a repeated name joins them")
    add(
        "--mask",
        metavar="|".join(["FILE", *MASK_KEYWORDS]),
        help="voxels to segment; default: the specimen, without the air and holder around it",
    )
    add("--margin", type=int, metavar="N", help="voxels to stay inside a fitted outline")
    add(
        "--scribbles",
        metavar="PATH",
        help="marks that say what each phase is: an image, painted slices or napari's points",
    )
    add("--model", metavar="FILE", help="apply a saved model instead of fitting one")
    add("--probabilities", action="store_true", help="also write the probability of each phase")
    add(
        "--ome-version",
        choices=OME_VERSIONS,
        default=Options.ome_version,
        help="0.4: Zarr 2, for older viewers; default: %(default)s",
    )
    add_json(parser)
    add_read_arguments(parser)
    add_running(parser)
    add = parser.add_argument_group("research").add_argument
    add("--method", choices=METHODS, default=Options.method, help="the engine that labels")
    add("--preset", choices=PRESETS, default=Options.preset, help="paper: the method as published")
    add("--whole-chain", action="store_true", help="rjmcmc: split and merge on the whole volume")
    add("--seed", type=int, default=Options.seed, metavar="N", help="default: %(default)s")


def add_running(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("memory and clusters (no result depends on these)").add_argument
    add("--memory", metavar="2GB", help="cap on the whole local run; default: what is allowed")
    add("--workers", type=int, metavar="N", help="threads; default: one a core")
    add("--chunks", type=int, metavar="N", help="longest edge of a block, in voxels")
    add("--scratch", metavar="DIR", help="for temporary arrays; default: beside the output")
    add("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    add("--cluster", metavar="FILE", help="start the Dask cluster that this file describes")
