"""What all of a workstation's sandboxes share: the `keyless` command, and the programs that it starts."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .._backends.workstation import store
from .._base import files
from .._base.commands import SYSTEM_PYTHON
from .._base.errors import KeylessError
from .._base.files import Entry
from .._systems.services.spec import HEADER

COMMAND = Path("/usr/local/bin/keyless")
_COMMAND_TEXT = f"""#!{SYSTEM_PYTHON} -IS
{HEADER}import sys

sys.path.insert(0, "{store.LIBRARY.parent}")
from keyless._cli.main import main

sys.exit(main(sys.argv[1:]))
"""


def _command_is_ours() -> bool:
    return HEADER in (files.read_text(COMMAND) or "")


def entries(library: Mapping[str, str]) -> list[Entry]:
    if COMMAND.exists() and not _command_is_ours():
        raise KeylessError(f"{COMMAND} exists and was not made by this collection. Move it away.")
    wanted = [Entry(store.LIBRARY / name, text, secret=True) for name, text in library.items()]
    return [*wanted, Entry(COMMAND, _COMMAND_TEXT, 0o755)]


def surplus(library: Mapping[str, str]) -> list[Path]:
    return files.stale_sources(store.LIBRARY, library)


def installed_paths() -> list[Path]:
    paths = [path for path in (store.TOOLS, store.LIBRARY.parent) if path.exists()]
    return [COMMAND, *paths] if _command_is_ours() else paths


def uninstall() -> None:
    for path in installed_paths():
        files.remove(path)
