"""Errors that the user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Wrong usage or input. The message is one line that names the cause."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Name the file when a library fails on it. Decoders raise every kind of exception."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"cannot read {path}: {cause.splitlines()[0]}") from error
