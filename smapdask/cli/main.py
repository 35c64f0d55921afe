"""The commands and the exit status. Heavy imports wait until a command runs."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from smapdask import __version__
from smapdask.cli.process import tune_process
from smapdask.errors import InputError

# Each has its arguments in `arguments/NAME.py`, and is run by `main` in `NAME.py`.
COMMANDS = {
    "demo": "make a volume, segment it out of core, and print the error",
    "inspect": "say what a file holds, and the memory and disk that a run needs",
    "preview": "fit as segment would, and label a few planes",
    "segment": "label each voxel with its phase",
    "view": "open the image, its labels and a layer to paint on, in napari",
    "measure": "objects, connectivity and thickness of one phase",
    "verify": "exit 0 only if a result is complete and undamaged",
    "run": "segment every new scan; safe to start again at any time",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser() -> Parser:
    parser = Parser(prog="smapdask", description="Split 3D images larger than RAM into phases.")
    parser.add_argument("--version", action="version", version=f"smapdask {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        import_module(f"smapdask.cli.arguments.{name}").add_arguments(command)
    return parser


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
