"""The command, and the Python, that repeat a run."""

import shlex
from pathlib import Path
from typing import Any

from smapdask.config.options import mask_keyword

INPUTS = ("input", "mask", "scribbles", "model")


class InMemory(str):
    """In a recipe, the type of an input that is not a file."""


def located(recipe: dict[str, Any], folder: str) -> dict[str, Any]:
    """The inputs, by paths that hold in any folder, of a run that was started in `folder`."""

    def absolute(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(absolute, name))
        is_local = not (isinstance(name, InMemory) or "://" in name)
        return str(Path(folder, Path(name).expanduser())) if is_local else name

    files = [
        key for key in INPUTS if key in recipe and (key != "mask" or not mask_keyword(recipe[key]))
    ]
    return {key: absolute(recipe[key]) for key in files}


def title(recipe: dict[str, Any]) -> str:
    if isinstance(source := recipe["input"], InMemory):
        return ""
    return ", ".join(Path(name).name for name in (source if isinstance(source, list) else [source]))


def command(recipe: dict[str, Any], output: str, verb: str = "segment") -> str | None:
    """For a POSIX shell, if it can name the inputs. None of them can be taken for an option."""
    if any(isinstance(recipe.get(key), InMemory | list) for key in INPUTS):
        return None
    source = str(recipe["input"])
    words = ["smapdask", verb, "./" * source.startswith("-") + source, output]
    for name, value in recipe.items():
        if name == "input" or value is None or value is False:
            continue
        option = "--" + name.replace("_", "-")
        text = ",".join(map(_item, value)) if isinstance(value, list | tuple) else str(value)
        words += [option] if value is True else _with_value(option, text)
    return shlex.join(words)


def python(recipe: dict[str, Any]) -> str:
    """What was in memory is a variable with the name of its argument."""
    arguments = [
        ("" if name == "input" else f"{name}=")
        + (name.replace("input", "image") if isinstance(value, InMemory) else repr(value))
        for name, value in recipe.items()
    ]
    return f"import smapdask\nresult = smapdask.segment({', '.join(arguments)})"


def _item(value: Any) -> str:
    """A pair is a range of the crop."""
    if isinstance(value, list | tuple):
        return ":".join("" if end is None else str(end) for end in value)
    return str(value)


def _with_value(option: str, text: str) -> list[str]:
    return [f"{option}={text}"] if text.startswith("-") else [option, text]
