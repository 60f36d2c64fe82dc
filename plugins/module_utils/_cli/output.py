"""Reports go to standard output, and remarks on them to standard error."""

from __future__ import annotations

import json
import sys
import time

from .._base.display import printable


def say(text: str) -> None:
    sys.stdout.write(text + "\n")


def say_json(value: object, indent: int | None = 2) -> None:
    # All ASCII, so no byte of a sandbox's can steer a terminal.
    say(json.dumps(value, indent=indent).replace("\x7f", "\\u007f"))


def remark(text: str) -> None:
    sys.stdout.flush()
    sys.stderr.write(f"keyless: {text}\n")


def remark_safely(text: str) -> None:
    """For lines that may hold a user's or a sandbox's text."""
    remark(printable(text, keep="\n\\"))


def timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
