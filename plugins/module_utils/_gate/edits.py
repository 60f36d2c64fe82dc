"""Whether squid.conf was changed by hand since it was loaded, even if the change was taken back.

The digest that Squid reports is a line of the file, so it outlasts an edit. The file's change time does not.
"""

from __future__ import annotations

from collections.abc import Mapping

from .._base import files, state, system
from . import squid, store

_RECORD = store.STATE / "loaded.json"
FORMAT = state.of_keys("changed", "written")
# UFS with soft updates finishes a rename a minute or so later, and sets the file's change time again.
_SETTLING_NANOSECONDS = 300 * 10**9 if system.NAME == "freebsd" else 0


def _times() -> dict[str, int]:
    file, directory = squid.CONFIG_FILE.stat(), squid.CONFIG_FILE.parent.stat()
    return {"changed": file.st_ctime_ns, "written": max(file.st_mtime_ns, directory.st_mtime_ns)}


def note_loaded() -> None:
    files.write(FORMAT.entry(_RECORD, _times()))


def forget() -> None:
    files.remove(_RECORD)


def is_untouched(then: Mapping[str, int], now: Mapping[str, int], settling: int) -> bool:
    drift = now["changed"] - then["changed"]
    return drift == 0 or (0 < drift <= settling and now["written"] == then["written"])


def was_edited() -> bool:
    if not squid.CONFIG_FILE.exists():
        return False
    then = FORMAT.load(_RECORD)
    return then is None or not is_untouched(then, _times(), _SETTLING_NANOSECONDS)
