"""Splits 3D images larger than RAM into phases, without training labels."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from smapdask.errors import InputError

if TYPE_CHECKING:
    from smapdask.api import fit, preview, segment
    from smapdask.io.formats import open_volume
    from smapdask.measurement import Measurement, measure
    from smapdask.model import Model
    from smapdask.result import Result
    from smapdask.series import Series
    from smapdask.volume import Volume

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "Measurement",
    "Model",
    "Result",
    "Series",
    "Volume",
    "fit",
    "measure",
    "open_volume",
    "preview",
    "segment",
]

# Imported on first use, so that `smapdask --help` does not wait for Dask and numba.
_HOMES = {
    "fit": "api",
    "preview": "api",
    "segment": "api",
    "measure": "measurement",
    "Measurement": "measurement",
    "open_volume": "io.formats",
    "Model": "model",
    "Result": "result",
    "Series": "series",
    "Volume": "volume",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'smapdask' has no attribute {name!r}")
    return getattr(import_module(f"smapdask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the folder `fit` must not hide the function of that name."""
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
