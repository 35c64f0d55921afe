"""Paths with wildcards, which find scans, and with fields, which name what belongs to one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from smapdask.config.settings import Setting
from smapdask.io.places import is_remote, place

WILDCARD = re.compile(r"[*?\[]")
FIELD = re.compile(r"\{(name|folder)\}")
FILE_SUFFIX = re.compile(r"(\.companion)?(\.ome)?\.[a-z][a-z0-9]*(\.gz)?$", re.IGNORECASE)
FOLDER_SUFFIX = re.compile(r"(\.ome)?\.zarr$", re.IGNORECASE)


class Fields(NamedTuple):
    """A scan's name without its suffix, and that of the folder that it is in."""

    name: str
    folder: str

    @classmethod
    def of(cls, scan: Path) -> Fields:
        suffix = FOLDER_SUFFIX if scan.is_dir() else FILE_SUFFIX
        return cls(suffix.sub("", scan.name) or scan.name, scan.parent.name)


def path_of(setting: Setting, text: str | None = None) -> Path:
    """Relative to the pipeline file."""
    text = os.path.expandvars(setting.text() if text is None else text).replace("\\", "/")
    if unset := re.match(r"\$\{?\w+\}?", text):
        setting.refuse(f"starts with {unset[0]}, which is not set")
    path = place(text)
    if is_remote(path):
        return path
    return Path(os.path.normpath(setting.file.parent.resolve() / path))


def _split(setting: Setting, special: re.Pattern[str]) -> tuple[Path, str]:
    """The folder that is the same for all scans, and the rest."""
    text = setting.text().replace("\\", "/")
    found = special.search(text)
    cut = text.rfind("/", 0, found.start() if found else len(text.rstrip("/"))) + 1
    return path_of(setting, text[:cut] or "."), text[cut:]


@dataclass(frozen=True)
class Glob:
    root: Path
    rest: str

    @classmethod
    def parse(cls, setting: Setting) -> Glob:
        if FIELD.search(setting.text()):
            setting.refuse("takes wildcards such as *, not {name}")
        if WILDCARD.search(setting.text()) and (literal := path_of(setting)).exists():
            return cls(literal.parent, WILDCARD.sub(r"[\g<0>]", literal.name))
        root, rest = _split(setting, WILDCARD)
        if any("**" in part and part != "**" for part in rest.split("/")):
            setting.refuse("may have ** only between slashes, as in scans/**/*.tif")
        if rest.strip("/") in ("", ".", ".."):
            setting.refuse("must name scans, as scans/*.tif does")
        return cls(root, rest)

    def matches(self) -> list[Path]:
        """As in a shell, a wildcard does not match what is hidden."""
        found = self.root.glob(self.rest.rstrip("/"))
        hidden = [p for p in self.rest.split("/") if p.startswith(".")]
        depth = len(self.root.parts)
        return [
            path
            for path in found
            if sum(part.startswith(".") for part in path.parts[depth:]) <= len(hidden)
            and (path.is_dir() or not self.rest.endswith("/"))
        ]


@dataclass(frozen=True)
class Template:
    root: Path
    rest: str

    @classmethod
    def parse(cls, setting: Setting) -> Template:
        root, rest = _split(setting, FIELD)
        if unknown := re.search(r"(?<!\$)\{[^/]*?\}|\*", FIELD.sub("", setting.text())):
            setting.refuse(f"may hold {{name}} and {{folder}}, not {unknown[0]}")
        if {".", "..", ""} & set(rest.rstrip("/").split("/")):
            setting.refuse("must end in a name")
        return cls(root, rest.rstrip("/"))

    @property
    def used(self) -> set[str]:
        return set(FIELD.findall(self.rest))

    def at(self, fields: Fields) -> Path:
        return self.root / FIELD.sub(lambda found: getattr(fields, found[1]), self.rest)

    def covers(self, path: Path) -> bool:
        """Whether it could give `path`, or a folder that holds it or that a run makes beside it."""
        fixed = "[^/]+".join(map(re.escape, FIELD.split(self.rest)[::2]))
        root = re.escape(self.root.as_posix().rstrip("/"))
        beside = r"(\.smapdask|\.measured)?(\.partial)?"
        return bool(re.fullmatch(rf"{root}/{fixed}{beside}(/.*)?", path.as_posix()))
