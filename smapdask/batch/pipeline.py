"""Reads and checks a pipeline file."""

import math
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from dask.utils import parse_timedelta

from smapdask.batch.measuring import MEASURE_KEYS, Measuring
from smapdask.batch.patterns import FIELD, WILDCARD, Fields, Glob, Template, path_of
from smapdask.config.options import Options, mask_keyword
from smapdask.config.settings import Setting
from smapdask.errors import InputError
from smapdask.io.destination import check_destination
from smapdask.io.units import SYMBOLS, unit_name
from smapdask.model import Model

PIPELINE_VERSION = 1
SETTLE_SECONDS = 3.0
KEYS = (
    "inputs",
    "exclude",
    "output",
    "table",
    "series-model",
    "settle",
    "segment",
    "measure",
    "version",
)
GUIDES = ("mask", "scribbles", "model")
OPTIONS = {each.name.replace("_", "-"): each for each in fields(Options)}
LISTS = ("names", "spacing", "crop", "shape")


@dataclass(frozen=True)
class Pipeline:
    """What a pipeline file asks for.

    Attributes:
        exclude: Wildcard patterns for the ends of paths that are not scans.
        series_model: Where the one model of all scans is kept, if they share one.
        settle: For how many seconds a scan must be unchanged.
        guides: The mask, scribbles and model that are files.
        mask_keyword: The mask, if it is a word rather than a file.
    """

    file: Path
    inputs: list[Glob]
    exclude: list[str]
    output: Template
    table: Path | None
    series_model: Path | None
    settle: float
    options: Options
    guides: dict[str, Template]
    mask_keyword: str | None
    measuring: Measuring | None

    @classmethod
    def load(cls, file: Path) -> Pipeline:
        top = Setting.load(file).section(
            KEYS, {"segment": (*OPTIONS, *GUIDES), "measure": MEASURE_KEYS}
        )
        for key in ("inputs", "output"):
            if key not in top:
                raise InputError(f"{file} needs the key {key}")
        if "version" in top and top["version"].whole(1) > PIPELINE_VERSION:
            top["version"].refuse("needs a newer smapdask")
        given = top["segment"].section((*OPTIONS, *GUIDES)) if "segment" in top else {}
        keyword = mask_keyword(given["mask"].text()) if "mask" in given else None
        files = [key for key in GUIDES if key in given and not (key == "mask" and keyword)]
        if "series-model" in top and "model" in given:
            top["series-model"].refuse("fits a model, and segment.model gives one: keep one")
        inputs = _inputs(top["inputs"])
        return cls(
            file.parent.resolve() / file.name,
            inputs,
            top["exclude"].texts() if "exclude" in top else [],
            _output(top["output"], inputs),
            _one_file(top.get("table"), ".csv"),
            _one_file(top.get("series-model"), ".json"),
            _seconds(top["settle"]) if "settle" in top else SETTLE_SECONDS,
            options := _options(given, file),
            {key: _guide(key, given[key]) for key in files},
            keyword,
            Measuring.parse(top["measure"], options) if "measure" in top else None,
        )

    def label(self, scan: Fields) -> str:
        """What the table calls a scan: the fields that tell its output from the others."""
        used = self.output.used or {"name"}
        return "/".join(getattr(scan, field) for field in ("folder", "name") if field in used)


def _inputs(setting: Setting) -> list[Glob]:
    globs = []
    for item in setting.items() or setting.refuse("is empty"):
        globs.append(glob := Glob.parse(item))
        needed = glob.root if WILDCARD.search(glob.rest) else glob.root / glob.rest
        if not needed.exists():
            item.refuse(f"names {needed}, which does not exist")
    return globs


def _output(setting: Setting, inputs: list[Glob]) -> Template:
    output = Template.parse(setting)
    if not output.used and (len(inputs) > 1 or "*" in inputs[0].rest):
        setting.refuse("needs {name}, or every scan would go to the same place")
    try:
        if output.used:  # no output has braces in its name, so only its format is checked
            check_destination(output.root / output.rest, (), overwrite=False)
    except InputError as error:
        setting.refuse(f"is wrong: {error}")
    return output


def _one_file(setting: Setting | None, suffix: str) -> Path | None:
    if setting is None:
        return None
    if FIELD.search(setting.text()) or not setting.text().lower().endswith(suffix):
        setting.refuse(f"must name one {suffix} file for all scans, not {setting.text()!r}")
    return path_of(setting)


def _seconds(setting: Setting) -> float:
    text = setting.text()
    try:
        seconds = float(parse_timedelta(re.sub(r"min\w*$", "m", text)))
    except ValueError, KeyError, IndexError:
        seconds = math.nan
    if not (text[0].isdigit() and 0 <= seconds < math.inf):
        setting.refuse(f"must be a time, such as 30s, 10m or 2h, not {text!r}")
    return seconds


def _guide(key: str, setting: Setting) -> Template:
    guide = Template.parse(setting)
    if not guide.used:
        if not (path := guide.root / guide.rest).exists():
            setting.refuse(f"names {path}, which does not exist")
        if key == "model":
            Model.load(path)
    return guide


def _options(given: dict[str, Setting], file: Path) -> Options:
    values = {OPTIONS[key].name: _value(key, given[key]) for key in given if key in OPTIONS}
    if {"scheduler", "cluster"} <= set(values):
        given["cluster"].refuse("starts a cluster, and segment.scheduler names one: keep one")
    if "unit" in values and not unit_name(values["unit"]):
        given["unit"].refuse(f"must be one of {', '.join(SYMBOLS)}, not {values['unit']!r}")
    if "cluster" in values:
        from smapdask.cluster.file import ClusterFile

        ClusterFile.load(values["cluster"])
    try:
        return Options(**values)
    except InputError as error:
        raise InputError(f"{file}, under segment: {str(error).replace('--', '')}") from error


def _value(key: str, setting: Setting) -> Any:
    """Text as on the command line, which `Options` parses."""
    kind = OPTIONS[key].type
    if kind is bool:
        return setting.flag()
    if kind in (int, int | None):
        return setting.whole()
    if key in ("cluster", "scratch"):
        if FIELD.search(setting.text()):
            setting.refuse("is the same for all scans, so it cannot hold {name}")
        return str(path_of(setting))
    if key in LISTS and setting.items() != [setting]:
        parts = [part.texts() for part in setting.items()]
        return [":".join(part) for part in parts]  # a crop may be pairs of start and stop
    return setting.text()
