"""Errors that the user can put right, and one that a run can."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Wrong usage or input. The message is one line that names the cause."""


class LostWork(OSError):
    """What this run, or the one that it resumes, had stored cannot be used."""


class Damaged(LostWork):
    """A file is not as it was written, and can be made again."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Name the file when a library fails on it. Decoders raise every kind of exception."""
    try:
        yield
    except InputError, LostWork, MemoryError:
        raise
    except Exception as error:
        first = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        cause = getattr(first, "strerror", None) or str(first) or type(first).__name__
        raise InputError(f"cannot read {path}: {cause.splitlines()[0]}") from error


def size_text(count: float) -> str:
    power = min(max(len(f"{count * 1.0005:.0f}") - 1, 3) // 3, 4)
    return f"{count / 1000**power:.3g} {' kMGT'[power]}B"
