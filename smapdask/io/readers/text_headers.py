"""Headers of `key = value` lines in sections, as Windows programs and their users save them."""

import re
from dataclasses import dataclass
from pathlib import Path

from smapdask.errors import InputError
from smapdask.io.readers.files import MOST_HEADER_BYTES, opened
from smapdask.io.units import LONGEST

TITLE = re.compile(r"([\[{])(.*)[\]}]")
FIELD = re.compile(r"([^=:]*)[=:](.*)")


@dataclass(frozen=True)
class Section:
    """The fields under one [title], in one {group}. Case and spaces in names do not count."""

    path: Path
    group: str
    title: str
    fields: dict[str, list[str]]

    def text(self, key: str, default: str | None = None) -> str:
        values = list(dict.fromkeys(self.fields.get(_plain(key), ())))
        if len(values) > 1:
            raise InputError(f"{self.path} gives {key} as both {values[0]!r} and {values[1]!r}")
        if values and values[0]:
            return values[0]
        if default is None:
            raise InputError(f"{self.path} gives no {key} under [{self.title}]")
        return default

    def lengths(self, key: str, count: int) -> list[float]:
        """A comma is a decimal one, unless the numbers have nothing else between them."""
        words = re.split(r"\s*;\s*|,?\s+", text := self.text(key))
        words = words if len(words) == count else text.split(",")
        try:
            numbers = [float(word.replace(",", ".")) for word in words]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(1 / LONGEST < each < LONGEST for each in numbers):
            raise self._refusal(key, f"{count} positive numbers" if count > 1 else "positive")
        return numbers

    def wholes(self, key: str, count: int, default: str | None = None) -> list[int]:
        words = re.split(r"[\s,;x]+", self.text(key, default))
        if len(words) != count or not all(re.fullmatch("[0-9]{1,15}", word) for word in words):
            raise self._refusal(key, f"{count} whole numbers" if count > 1 else "a whole number")
        return list(map(int, words))

    def _refusal(self, key: str, expected: str) -> InputError:
        return InputError(f"in {self.path}, {key} must be {expected}, not {self.text(key)[:60]!r}")


def sections_of(path: Path) -> list[Section]:
    """In their order. A title that comes again in its group goes on with the same section."""
    with opened(path) as file:
        text = file.read(MOST_HEADER_BYTES).decode("utf-8-sig", "replace")
    if "\0" in text.rstrip("\0"):
        raise InputError(f"{path} is not plain text: if it was saved as UTF-16, save it as UTF-8")
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    group, fields = "", found.setdefault(("", ""), {})
    for line in map(str.strip, text.rstrip("\0").splitlines()):
        if title := TITLE.fullmatch(line):
            group, name = (_plain(title[2]), "") if title[1] == "{" else (group, _plain(title[2]))
            fields = found.setdefault((group, name), {})
        elif field := FIELD.fullmatch(line):
            fields.setdefault(_plain(field[1]), []).append(field[2].strip().strip('"'))
    return [Section(path, *names, fields) for names, fields in found.items()]


def _plain(name: str) -> str:
    return "".join(name.lower().split())
