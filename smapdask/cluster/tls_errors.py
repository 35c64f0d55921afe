"""Keeps one broken TLS connection from breaking all the others of its thread.

Python can leave an error in OpenSSL's queue, which then passes for that of each later read
(python/cpython#148594). A scheduler that lost one worker would drop every connection.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

WAITING = ssl.SSLWantReadError, ssl.SSLWantWriteError, TimeoutError


@cache
def keep_tls_errors_apart() -> None:
    """For the rest of this process."""
    for name in ("read", "send"):
        setattr(ssl.SSLSocket, name, _asked_again(getattr(ssl.SSLSocket, name)))


def _asked_again(method: Callable[..., Any]) -> Callable[..., Any]:
    """A connection that is really broken fails the second time too."""

    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except WAITING:
            raise
        except OSError:
            # The ssl module has no other way to empty the queue than to fail at something.
            with suppress(ssl.SSLError):
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none such")
            return method(*arguments, **options)

    return call
