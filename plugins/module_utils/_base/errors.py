"""The one exception that users are meant to read."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class KeylessError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


@contextlib.contextmanager
def prefixed(start: str) -> Iterator[None]:
    """Say what a failure in the block is about."""
    try:
        yield
    except KeylessError as error:
        raise KeylessError(f"{start} {error}") from error
