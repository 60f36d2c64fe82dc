"""The logs of deleted copies. The newest stay for bills, reports and inquiries, and the rest go."""

from __future__ import annotations

from collections.abc import Collection

from .._base import files, state
from .._base.errors import KeylessError
from . import decisions, opening_log, queries, store
from .journal.layout import logs_in

COPIES_KEPT = 100
FORMAT = state.of_keys("names")
_FILE = store.STATE / "deleted-copies.json"


def names_with_logs() -> list[str]:
    return [log.name for log in logs_in(store.DECISIONS)]


def note_deleted(name: str, declared: Collection[str]) -> None:
    """The gate is closed to it. It can be run again, but not by two processes at once."""
    try:
        earlier = (FORMAT.load(_FILE) or {}).get("names", [])
    except KeylessError:
        # Some logs then stay for good, which is better than a copy that cannot be deleted.
        earlier = []
    names = [each for each in dict.fromkeys([*earlier, name]) if each not in declared]
    for expired in names[:-COPIES_KEPT]:
        for log in (*queries.logs_of(expired), opening_log.of(expired)):
            for path in (*log.paths(), log.history, log.index_file):
                files.remove(path)
        decisions.forget_probe_runs(expired)
    files.write(FORMAT.entry(_FILE, {"names": names[-COPIES_KEPT:]}))
