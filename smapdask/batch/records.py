"""Remembers what each result was made from, in a hidden folder beside the results."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from smapdask.batch.fingerprints import Fingerprint, digest
from smapdask.batch.patterns import Fields, Template
from smapdask.errors import InputError, reading
from smapdask.io.layout import SUMMARY, folder_of
from smapdask.io.places import write_whole

RECORDS_VERSION = 1
FOLDER = ".smapdask-run"
NO_RESULT = "none"


@dataclass
class Record:
    """It is written before a scan is segmented, so that a kill cannot part it from its result.

    Attributes:
        inputs: Of the scan, and of each of its guides.
        result: The identity of the result; None while it is being made.
        replaces: The identity of the result that was there before, until it is gone.
        premature: Whether that one was made from part of the scan, and so is worthless.
        tries: How many runs in a row have died on this scan without a word, as for lack of memory.
        renamed: Whether the scan is now listed under another name.
    """

    fields: Fields
    options: dict[str, Any]
    inputs: dict[str, Fingerprint] = field(default_factory=dict)
    result: str | None = None
    replaces: str | None = None
    premature: bool = False
    tries: int = 0
    renamed: bool = False


def identity(output: Path) -> str:
    return digest((folder_of(output) / SUMMARY).read_bytes())


class Records:
    def __init__(self, output: Template, read_only: bool) -> None:
        # Pipelines that name their outputs differently may share a folder of results.
        self.folder = output.root / FOLDER / digest(output.rest)[:12]
        self.read_only = read_only

    def scans(self) -> Iterator[Record]:
        for file in self.folder.iterdir() if self.folder.exists() else ():
            if not file.match("scan-*.json"):
                continue
            stored = self.read(file.name)
            with reading(file):
                inputs = {key: Fingerprint(**each) for key, each in stored.pop("inputs").items()}
                yield Record(Fields(*stored.pop("fields")), inputs=inputs, **stored)

    def save(self, label: str, record: Record) -> None:
        self.write(f"scan-{digest(label)}.json", asdict(record))

    def read(self, name: str) -> dict[str, Any]:
        if not (file := self.folder / name).exists():
            return {}
        with reading(file):
            stored: dict[str, Any] = json.loads(file.read_bytes())
            if stored.pop("version") > RECORDS_VERSION:
                raise InputError(f"{file} needs a newer smapdask")
        return stored

    def write(self, name: str, values: dict[str, Any]) -> None:
        if not self.read_only:
            text = json.dumps({"version": RECORDS_VERSION, **values}, indent=1)
            write_whole(self.folder / name, text.encode())
