"""Arguments and exit status. Heavy imports wait until a command runs."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from smapdask import __version__
from smapdask.cli.process import tune_process
from smapdask.cli.read_arguments import add_read_arguments
from smapdask.config.options import MASK_KEYWORDS, METHODS, PRESETS, Options
from smapdask.errors import InputError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser() -> Parser:
    parser = Parser(prog="smapdask", description="Split 3D images larger than RAM into phases.")
    parser.add_argument("--version", action="version", version=f"smapdask {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> Parser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = command("demo", "make a volume, segment it out of core, and print the error")
    demo.add_argument("folder", nargs="?", default="smapdask-demo", metavar="DIR")

    inspect = command("inspect", "say what a file holds, and the memory and disk that a run needs")
    segment = command("segment", "label each voxel with its phase")
    for reader in (inspect, segment):
        add_read_arguments(reader)
        reader.add_argument("--json", action="store_true", help="print one JSON object")
        _add_job_arguments(reader)
    segment.add_argument("output", metavar="OUTPUT", help="an OME-Zarr folder, *.tif or *.nii.gz")
    segment.add_argument("--overwrite", action="store_true", help="replace an earlier result")

    verify = command("verify", "exit 0 only if a result is complete and undamaged")
    verify.add_argument("output", metavar="OUTPUT")
    verify.add_argument("--json", action="store_true", help="print one JSON object")

    run = command("run", "segment every new scan; safe to start again at any time")
    run.add_argument("pipeline", metavar="PIPELINE.yaml")
    run.add_argument("--dry-run", action="store_true", help="say what would be done")
    run.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _add_job_arguments(parser: Parser) -> None:
    add = parser.add_argument_group("phases").add_argument
    add("--classes", type=int, metavar="K", help="number of phases; default: inferred")
    add(
        "--mask",
        metavar="|".join(["FILE", *MASK_KEYWORDS]),
        help="voxels to segment; non-zero includes",
    )
    add("--margin", type=int, metavar="N", help="voxels to stay inside a fitted outline")
    add("--scribbles", metavar="FILE", help="sparse labels 1..K that fix what each class is")
    add("--names", metavar="A,B", help="a name for each class, from dark to bright")
    add("--model", metavar="FILE", help="apply a saved model instead of fitting one")
    add("--method", choices=METHODS, default=Options.method, help="the engine that labels")
    add("--preset", choices=PRESETS, default=Options.preset, help="paper: the method as published")
    add("--whole-chain", action="store_true", help="rjmcmc: split and merge on the whole volume")
    add("--probabilities", action="store_true", help="also write the probability of each class")
    add("--seed", type=int, default=Options.seed, metavar="N", help="default: %(default)s")
    add = parser.add_argument_group("running (the labels do not depend on these)").add_argument
    add("--chunks", type=int, metavar="N", help="longest edge of a block, in voxels")
    add("--workers", type=int, metavar="N", help="threads; default: one a core")
    add("--memory", metavar="2GB", help="cap on the whole local run; default: what is allowed")
    add("--scratch", metavar="DIR", help="for temporary arrays; default: beside the output")
    add("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    add("--cluster", metavar="FILE", help="start the Dask cluster that this file describes")


def main(argv: Sequence[str] | None = None) -> int:
    # A batch system's polite kill should clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments = vars(build_parser().parse_args(argv))
        command = import_module(f"smapdask.cli.{arguments.pop('command')}")
        return command.main(**arguments) or 0
    except InputError as error:
        return _fail(error, 2)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except (OSError, MemoryError) as error:
        return _fail(str(error) or "out of memory", 1)


def entry() -> NoReturn:
    """The command as a process of its own."""
    tune_process()
    status = main()
    gc.freeze()  # or exit would walk every object of Dask and numba once more
    sys.exit(status)


def _fail(cause: object, status: int) -> int:
    print("smapdask:", *str(cause).splitlines(), file=sys.stderr)
    return status
