"""The one exception that users are meant to read."""

from __future__ import annotations


class KeylessError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""
