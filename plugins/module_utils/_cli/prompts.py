"""Read a task's prompt: from the command line, a file or standard input."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence

from .._base import readers
from .._base.errors import KeylessError

MOST_BYTES = 1 << 20
STDIN = "-"
_OF_NO_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a]")


def read(words: Sequence[str], file: str | None, uid: int) -> str:
    if words and list(words) != [STDIN]:
        return as_text(os.fsencode(" ".join(words)), "The prompt")
    if file not in (None, STDIN):
        return as_text(_content(str(file), uid), f"The prompt in {file!r}")
    if sys.stdin is None or (sys.stdin.isatty() and not (words or file)):
        raise KeylessError("There is no prompt. Give it as an argument, with --file, or on standard input.")
    return as_text(sys.stdin.buffer.read(MOST_BYTES + 1), "The prompt on standard input")


def _content(path: str, uid: int) -> bytes:
    try:
        with readers.of(uid).acting(), open(path, "rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        # The shell's <(...) names a descriptor, which sudo closes.
        hint = " Pipe it to standard input instead." * path.startswith(("/dev/fd/", "/proc/self/"))
        raise KeylessError(f"The prompt's file {path!r} cannot be read: {error.strerror}.{hint}") from error


def as_text(data: bytes, title: str) -> str:
    if len(data) > MOST_BYTES:
        raise KeylessError(f"{title} is larger than {MOST_BYTES >> 20} MB. Put the material in the workspace instead.")
    try:
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise KeylessError(f"{title} is not text in UTF-8: byte {error.start} does not fit.") from error
    if found := _OF_NO_TEXT.search(text):
        raise KeylessError(f"{title} is not text: it has the control character \\x{ord(found[0]):02x}.")
    if not text.strip():
        raise KeylessError(f"{title} is empty.")
    return text
