"""Where a run reports what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Reports nothing. The command replaces it with bars."""

    def note(self, message: str) -> None:
        pass

    @contextmanager
    def step(self, description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Yield a function to call as each of `total` parts finishes."""
        yield lambda: None
