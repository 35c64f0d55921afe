"""The one model of a series: fitted on its first scan, then kept in a file of its own."""

import json
from pathlib import Path
from typing import Any

from smapdask.batch.fingerprints import digest
from smapdask.batch.records import Records
from smapdask.errors import InputError
from smapdask.io.layout import MODEL, folder_of
from smapdask.io.places import write_whole
from smapdask.model import Model

RECORD = "series-model.json"
NOT_FITTED_BY = ("names", "ome_version", "probabilities", "unit")


class SeriesModel:
    def __init__(self, path: Path, options: dict[str, Any], records: Records) -> None:
        self.path, self.records = path, records
        self.options = {key: value for key, value in options.items() if key not in NOT_FITTED_BY}
        self.identity = _identity(path) if path.exists() else None
        fitted = records.read(RECORD)
        if fitted and fitted["identity"] == self.identity and fitted["options"] != self.options:
            raise InputError(
                f"{path} was fitted with another {differences(fitted['options'], self.options)}: "
                "delete it to fit a new model, or put the option back"
            )

    def gave(self, output: Path) -> bool:
        return _identity(folder_of(output) / MODEL) == self.identity

    def take_from(self, output: Path) -> None:
        fitted = folder_of(output) / MODEL
        self.identity = _identity(fitted)
        self.records.write(RECORD, {"identity": self.identity, "options": self.options})
        if not self.records.read_only:
            write_whole(self.path, fitted.read_bytes())


def differences(before: dict[str, Any], now: dict[str, Any]) -> str:
    changed = sorted(key for key in before | now if before.get(key) != now.get(key))
    return ", ".join(changed).replace("_", "-")


def _identity(path: Path) -> str:
    return digest(json.loads(Model.load(path).to_json()) | {"names": None})
