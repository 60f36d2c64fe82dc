"""The files that keep anchors across a reboot, and the receipts that reveal drift."""

from __future__ import annotations

import hashlib
import shlex
from pathlib import Path
from typing import NamedTuple

from ..._base import files, roots, state
from ..._base.errors import KeylessError
from ..._base.files import Entry
from .kernel import Ruleset

FORMAT = 1
RECEIPT_FORMAT = state.of_keys("digest", "translation", "filter", "tables")
RC_SCRIPT = Path("/usr/local/etc/rc.d/keyless_pf")
_RC_TEXT = """\
#!/bin/sh
# Written by keyless.sandbox.pf_anchor.

# PROVIDE: keyless_pf
# REQUIRE: pf
# BEFORE: NETWORKING
# KEYWORD: nojailvnet

. /etc/rc.subr

name=keyless_pf
desc="Load the pf anchors of keyless.sandbox"
rcvar=keyless_pf_enable
required_modules=pf
start_cmd=load_anchors
stop_cmd=:

load_anchors()
{{
    local file anchor unused status=0

    for file in {directory}/*.conf; do
        [ -f "$file" ] || continue
        read -r unused unused unused anchor unused < "$file"
        pfctl -o none -a "$anchor" -f "$file" || status=1
    done
    return $status
}}

load_rc_config $name
: ${{keyless_pf_enable:=YES}}
run_rc_command "$1"
"""


class Stored(NamedTuple):
    text: str
    owner: str | None
    #: What the kernel held once this very text had been loaded. None if that load never finished.
    loaded: Ruleset | None
    #: The tables of the last finished load, whatever its text.
    tables: tuple[str, ...] = ()


def directory() -> Path:
    return roots.CONFIG / "pf"


def file_path(name: str) -> Path:
    return directory() / f"{name.replace('/', '+')}.conf"


def _receipt_path(name: str) -> Path:
    return roots.STATE / "pf" / f"{name.replace('/', '+')}.json"


def names() -> list[str]:
    return sorted(path.stem.replace("+", "/") for path in directory().glob("*.conf"))


def read(name: str) -> Stored | None:
    text = files.read_text(file_path(name))
    if text is None:
        return None
    header = text.partition("\n")[0].split()
    if len(header) != 5 or header[:2] != ["#", "keyless.sandbox"] or header[3] != name:
        raise KeylessError(f"{file_path(name)} has lost its first line. Restore it, or move the file away.")
    if header[2] != str(FORMAT):
        raise KeylessError(f"{file_path(name)} has format {header[2]}, and this release reads {FORMAT}.")
    owner = None if header[4] == "-" else header[4]
    receipt = RECEIPT_FORMAT.load(_receipt_path(name))
    if receipt is None:
        return Stored(text, owner, None)
    tables = {table: tuple(entries) for table, entries in receipt["tables"].items()}
    loaded = Ruleset(tuple(receipt["translation"]), tuple(receipt["filter"]), tables)
    return Stored(text, owner, loaded if receipt["digest"] == _digest(text) else None, tuple(tables))


def write_text(name: str, text: str | None) -> None:
    if text is None:
        file_path(name).unlink(missing_ok=True)
    else:
        files.write(Entry(file_path(name), text, 0o600))


def write_receipt(name: str, text: str, loaded: Ruleset) -> None:
    receipt = {
        "digest": _digest(text),
        "translation": loaded.translation,
        "filter": loaded.filter,
        "tables": loaded.tables,
    }
    files.write(RECEIPT_FORMAT.entry(_receipt_path(name), receipt))


def forget(name: str) -> None:
    _receipt_path(name).unlink(missing_ok=True)
    write_text(name, None)
    if not names():
        RC_SCRIPT.unlink(missing_ok=True)


def rc_script() -> Entry:
    return Entry(RC_SCRIPT, _RC_TEXT.format(directory=shlex.quote(str(directory()))), 0o555)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()
