"""YAML files that people type. A value is read as its key requires, not as YAML would guess.

YAML alone takes `10:20` for 620, `010` for 8, `no` for false and `1e-3` for text.
"""

import difflib
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from smapdask.errors import InputError, reading

MOST_BYTES = 1 << 20
QUOTES = "put a value in 'single quotes' if it starts with { or *, or holds a colon and a space"


@dataclass(frozen=True)
class Setting:
    """A value with its place, so that every error names the key."""

    file: Path
    key: str
    line: int
    node: yaml.Node

    @classmethod
    def load(cls, file: Path) -> Setting:
        with reading(file), file.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
            if len(data) > MOST_BYTES:
                raise InputError(f"{file} is too large for a settings file: the limit is 1 MB")
            try:
                node = yaml.compose(data, yaml.SafeLoader)
            except yaml.MarkedYAMLError as error:
                raise InputError(f"{file}, {_syntax_problem(error)}") from error
            except yaml.YAMLError as error:
                raise InputError(f"{file} is not text in UTF-8: save it as that") from error
        if node is None:
            raise InputError(f"{file} is empty")
        return cls(file, "", node.start_mark.line + 1, node)

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.file}, line {self.line}: {self.key or 'the file'} {problem}")

    def section(
        self, known: Collection[str] | None, inner: Mapping[str, Collection[str]] | None = None
    ) -> dict[str, Setting]:
        """The keys that have a value, spelt with hyphens.

        None allows any key. `inner` has the keys of sections in this one, to spot a lost indent.
        """
        if not isinstance(self.node, yaml.MappingNode):
            self._expect("lines of `key: value`, with a space after the colon")
        found: dict[str, Setting] = {}
        for name, setting in self._entries():
            if known is not None and name not in known:
                near = difflib.get_close_matches(name.lower(), known, 1)
                hint = f"did you mean {near[0]}?" if near else f"use {', '.join(known)}"
                for parent, keys in (inner or {}).items():
                    hint = f"indent it under {parent}" if name in keys else hint
                setting.refuse(f"is not a known key: {hint}")
            if name in found:
                setting.refuse(f"is given twice, first on line {found[name].line}")
            found[name] = setting
        return {name: setting for name, setting in found.items() if not setting._is_blank()}

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            self._expect(f"one value: {QUOTES}")
        value: str = self.node.value.strip()
        if not value or any(character < " " for character in value):
            self._expect("one line of text")
        if value[0] in "“”‘’„":  # noqa: RUF001
            self.refuse("is in curly quotes: use straight ones")
        return value

    def items(self) -> list[Setting]:
        """A list, of which one value is the shortest."""
        if not isinstance(self.node, yaml.SequenceNode):
            return [self]
        return [Setting(self.file, self.key, n.start_mark.line + 1, n) for n in self.node.value]

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def whole(self, least: float = -math.inf, most: float = math.inf) -> int:
        try:
            value = int(self.text())
        except ValueError:
            self._expect("a whole number")
        if not least <= value <= most:
            self._expect(f"from {least} to {most}")
        return value

    def flag(self) -> bool:
        value = yaml.SafeLoader.bool_values.get(self.text().lower())
        if value is None:
            self._expect("true or false")
        return value

    def plain(self) -> Any:
        """As YAML reads it, for settings that belong to another program."""
        if isinstance(self.node, yaml.MappingNode):
            self.section(None)
        with reading(f"{self.key} in {self.file}"):
            return yaml.SafeLoader("").construct_object(self.node, deep=True)

    def _entries(self) -> Iterator[tuple[str, Setting]]:
        for key, value in self.node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            path = f"{self.key}.{name}" if self.key else name
            yield name.replace("_", "-"), Setting(self.file, path, key.start_mark.line + 1, value)

    def _is_blank(self) -> bool:
        return self.node.tag.endswith(":null")

    def _expect(self, what: str) -> NoReturn:
        given = f", not {self.node.value[:60]!r}" if isinstance(self.node.value, str) else ""
        self.refuse(f"must be {what}{given}")


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    inside_value = (error.context or "").startswith("while scanning") or "flow" in str(
        error.context
    )
    mark: Any = error.context_mark if inside_value and error.context_mark else error.problem_mark
    line = [*mark.buffer.splitlines(), ""][mark.line].rstrip("\0")
    hint = f"check the indentation, and {QUOTES}"
    if "\t" in line:
        hint = "use spaces, not tabs"
    elif "\xa0" in mark.buffer:
        number = mark.buffer.partition("\xa0")[0].count("\n") + 1
        hint = f"line {number} has a no-break space, as pasted text does: type a plain one"
    return f"line {mark.line + 1}: cannot read {line.strip()[:80]!r} ({error.problem}): {hint}"
